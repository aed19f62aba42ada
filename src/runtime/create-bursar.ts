import type { DestinationStream, Logger } from 'pino';
import type { Definitions, Sql } from '../api/definitions.ts';
import type { Bursar } from '../api/operations.ts';
import { DEFAULT_RETENTION_DAYS, checkDays } from '../core/retention.ts';
import { SECOND_MS } from '../core/time.ts';
import { type MailSettings, type SendMail, createMailer } from '../notify/mailer.ts';
import { type Backlog, readBacklog } from '../store/backlog.ts';
import { inTransaction, sqlOn } from '../store/database.ts';
import type { JobQueue } from '../store/job-queue.ts';
import { checkKeys, listKeyIds } from '../store/payload-keys.ts';
import { PlatformCache } from '../store/platform-cache.ts';
import { newReaders } from '../store/reader.ts';
import { type Storage, Transactor } from '../store/transaction.ts';
import { LACKS_KEY } from '../store/vault.ts';
import { Writer } from '../store/writer.ts';
import { Accounts } from './accounts.ts';
import { AgentHost } from './agent-host.ts';
import { Dispatcher } from './dispatcher.ts';
import { createLogger } from './log.ts';
import { Notifier } from './notifier.ts';
import { type DatabaseOptions, type OpenDatabase, openDatabase, prepareDatabase } from './open.ts';
import { within } from './patience.ts';
import type { Parts } from './performer.ts';
import { type SecretOptions, checkSecrets, vaultOf } from './secrets.ts';
import type { Services } from './services.ts';
import { ToolGateway } from './tool-gateway.ts';
import { ToolRunner } from './tool-runner.ts';
import { Turnstile } from './turnstile.ts';
import { type Webhooks, bindWebhooks } from './webhooks.ts';
import { Worker, type WorkerOptions } from './worker.ts';

const DEFAULT_CONCURRENCY = 16;
const DEFAULT_PUBLIC_URL = 'http://127.0.0.1:8787';
const SHUTDOWN_GRACE_MS = 10 * SECOND_MS;

export interface BursarOptions extends DatabaseOptions, SecretOptions {
  /** False leaves expiry and jobs to other processes, or to `drain()`. */
  worker?: boolean | undefined;
  /** How many agents, and how many actions, this process works on at once. The default is 16. */
  concurrency?: number | undefined;
  /** The calls that one tenant may make to this process in a second. The default is 100,000. */
  rateLimit?: number | undefined;
  /** Private payloads are deleted this long after their run is over. The default is 90. */
  retentionDays?: number | undefined;
  /** Where people reach the console, for the links in notifications and sign-in mail. */
  publicUrl?: string | undefined;
  /** For sign-in links and email notifications. */
  mail?: MailSettings | undefined;
  /** The email addresses of the platform's owners, who can see every tenant's spend and freeze any. */
  owners?: string[] | undefined;
  /** Lets tenants' webhooks reach loopback and private addresses. */
  allowPrivateWebhooks?: boolean | undefined;
  /** Replaces the database's clock, for tests. Returns milliseconds since 1970. */
  clock?: (() => number) | undefined;
  log?: { level?: string | undefined; destination?: DestinationStream };
  /** Receives what tools and agents throw. The log omits their messages, which may quote private data. */
  onError?: ((error: unknown) => void) | undefined;
}

export interface BursarRuntime {
  /** The interface as the holder of this token sees it. A platform key names the tenant to act in. */
  as(token: string, tenant?: string): Bursar;
  /** The interface as the admin token sees it. */
  admin: Bursar;
  /** Does all background work that is ready now. */
  drain(): Promise<void>;
  /** Lets work under way finish, for up to ten seconds, and closes the database. */
  close(): Promise<void>;
  /** For the servers and tools that ship with Bursar. Not a stable interface. */
  internals: {
    dispatcher: Dispatcher;
    accounts: Accounts;
    toolGateway: ToolGateway;
    webhooks: Webhooks;
    sendMail: SendMail | undefined;
    publicUrl: string;
    storage: Storage;
    sql: Sql;
    readers: Storage['readers'];
    readBacklog: () => Promise<Backlog>;
    /** Why this process cannot serve, if so. */
    whyNotReady: () => Promise<string | undefined>;
    log: Logger;
  };
}

function openStorage(database: OpenDatabase, options: BursarOptions): { storage: Storage; adminToken?: string } {
  const kept = options.secret && options.adminToken ? undefined : database.keptSecrets?.();
  const vault = vaultOf(options, kept);
  const storage = { database, vault, platform: new PlatformCache(vault), readers: newReaders(), clock: options.clock };
  return { storage, adminToken: options.adminToken ?? kept?.adminToken };
}

const whyNotReady = ({ database, vault }: Storage): Promise<string | undefined> =>
  listKeyIds(sqlOn(database)).then(
    (keyIds) => (vault.findMissing(keyIds) === undefined ? undefined : LACKS_KEY),
    () => 'The database does not answer.',
  );

/** A process with no tools or agents leaves their jobs to the processes that have them. */
function concurrencyOf(
  { tools = [], mcpServers = {}, agents = [] }: Definitions,
  { concurrency = DEFAULT_CONCURRENCY }: BursarOptions,
): WorkerOptions['concurrency'] {
  return {
    runs: agents.length > 0 ? concurrency : 0,
    actions: tools.length + Object.keys(mcpServers).length > 0 ? concurrency : 0,
    notifications: concurrency,
  };
}

const jobPerformer =
  ({ tools, agents }: Parts, dispatcher: Dispatcher, notifier: Notifier): WorkerOptions['perform'] =>
  ({ type, tenant_id, id }) => {
    if (type === 'host') return agents.host(tenant_id, id, (access, trace) => dispatcher.connect(access, trace));
    return type === 'deliver' ? notifier.deliver(tenant_id, id) : tools[type](tenant_id, id);
  };

async function startRuntime(database: OpenDatabase, options: BursarOptions, queue?: JobQueue): Promise<BursarRuntime> {
  const log = createLogger(options.log?.level ?? 'warn', options.log?.destination);
  const { storage, adminToken } = openStorage(database, options);
  const turnstile = new Turnstile(storage, options.rateLimit);
  const { definitions, jobs } = await prepareDatabase(database, options.config, log, queue);
  const stopped = new AbortController();
  const writer = new Writer(new Transactor(storage, jobs), log);
  const reportThrown: Services['reportThrown'] = (error, about) => {
    log.error({ thrown: error, ...about }, 'a tool or an agent threw');
    options.onError?.(error);
  };
  const services: Services = { storage, writer, turnstile, log, reportThrown, stopped: stopped.signal };

  try {
    await inTransaction(database, (sql) => checkKeys(sql, storage.vault));
    const { publicUrl = DEFAULT_PUBLIC_URL, allowPrivateWebhooks = false } = options;
    const sendMail = options.mail && (await createMailer(options.mail));
    const parts = {
      tools: new ToolRunner(services, definitions),
      agents: new AgentHost(services, definitions.agents ?? []),
      accounts: new Accounts(services, options.owners ?? []),
    };
    const dispatcher = new Dispatcher(services, parts, adminToken);
    const notifier = new Notifier(services, { publicUrl, sendMail, allowPrivateWebhooks });
    const worker = new Worker(services, jobs, {
      concurrency: concurrencyOf(definitions, options),
      retentionDays: checkDays('retentionDays', options.retentionDays ?? DEFAULT_RETENTION_DAYS),
      perform: jobPerformer(parts, dispatcher, notifier),
    });
    if (options.worker !== false) worker.start();

    let closing: Promise<void> | undefined;
    const close = async (): Promise<void> => {
      await within(SHUTDOWN_GRACE_MS, worker.stop());
      await parts.tools.close();
      stopped.abort();
      await writer.close();
      await jobs.stop();
      await database.close();
    };
    return {
      as: (token, tenant) => dispatcher.connect(dispatcher.identify(token, tenant)),
      admin: dispatcher.admin,
      drain: () => worker.drain(),
      close: () => (closing ??= close()),
      internals: {
        dispatcher,
        accounts: parts.accounts,
        toolGateway: new ToolGateway(services, parts.tools),
        webhooks: bindWebhooks(services, parts.tools, definitions),
        sendMail,
        publicUrl,
        storage,
        sql: sqlOn(database),
        whyNotReady: () => whyNotReady(storage),
        readers: storage.readers,
        readBacklog: () => readBacklog(sqlOn(database)),
        log,
      },
    };
  } catch (error) {
    await jobs.stop();
    throw error;
  }
}

/** Takes over an open database, and closes it if it cannot start. */
export async function startOn(
  database: OpenDatabase,
  options: BursarOptions,
  queue?: JobQueue,
): Promise<BursarRuntime> {
  try {
    return await startRuntime(database, options, queue);
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** Opens the database, applies migrations, and starts Bursar in this process. */
export async function createBursar(options: BursarOptions = {}): Promise<BursarRuntime> {
  checkSecrets(options);
  return startOn(await openDatabase(options), options);
}
