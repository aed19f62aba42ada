// What every remote command starts from: a client, a tenant and a way to answer.
import fs from 'node:fs';
import type { Command } from 'commander';
import { type Bursar, BursarError, createClient } from '../../client/index.ts';
import { FIRST_TENANT, firstTenantFileIn, secretsFileIn } from '../../runtime/data-folder.ts';
import { isLoopback } from '../../server/requests.ts';
import type { Secrets } from '../../store/embedded-folder.ts';
import { reportFailure } from './failure.ts';
import { write } from './streams.ts';
import { type Columns, table, toJsonLine } from './text.ts';

export const DEFAULT_URL = 'http://127.0.0.1:8787';

interface SharedFlags {
  url?: string;
  tenant?: string;
  json?: boolean;
  default?: boolean;
  platform?: boolean;
}

const fromEnvironment = (name: string): string | undefined => process.env[name] || undefined;

function checkUrl(url: string): string {
  if (/^https?:\/\/[^@?#]+$/i.test(url) && URL.canParse(url)) return url.replace(/\/+$/, '');
  throw new Error(`--url and BURSAR_URL take an address such as ${DEFAULT_URL}.`);
}

function readCredential(url: string): { token: string; tenant?: string | undefined } {
  const token = fromEnvironment('BURSAR_TOKEN') ?? fromEnvironment('BURSAR_ADMIN_TOKEN');
  if (token !== undefined) return { token: token.trim() };
  // Nobody chose to send the embedded database's token, so it never leaves this machine.
  const dataDir = fromEnvironment('BURSAR_DATA_DIR');
  if (isLoopback(new URL(url).hostname) && fs.existsSync(secretsFileIn(dataDir))) {
    const { adminToken } = JSON.parse(fs.readFileSync(secretsFileIn(dataDir), 'utf8')) as Secrets;
    return { token: adminToken, tenant: fs.existsSync(firstTenantFileIn(dataDir)) ? FIRST_TENANT : undefined };
  }
  throw new Error('Set BURSAR_TOKEN to a key, or BURSAR_ADMIN_TOKEN to the admin token.');
}

export class Session {
  readonly url: string;
  readonly wantsJson: boolean;
  /** The command is about what the platform sets for every tenant. */
  readonly isForPlatform: boolean;
  readonly bursar: Bursar;
  readonly #token: string;
  #tenant: string | undefined;

  constructor(flags: SharedFlags) {
    this.url = checkUrl(flags.url ?? fromEnvironment('BURSAR_URL') ?? DEFAULT_URL);
    this.wantsJson = flags.json === true;
    this.isForPlatform = flags.default === true || flags.platform === true;
    if (this.isForPlatform && flags.tenant !== undefined) {
      throw new Error(
        `--${flags.default ? 'default' : 'platform'} is for every tenant, so it cannot go with --tenant.`,
      );
    }
    const credential = readCredential(this.url);
    this.#token = credential.token;
    this.#tenant = flags.tenant ?? fromEnvironment('BURSAR_TENANT') ?? credential.tenant;
    this.bursar = this.clientFor(this.#tenant);
  }

  clientFor(tenant: string | undefined): Bursar {
    return createClient({ url: this.url, token: this.#token, tenant });
  }

  /** The tenant that was named, or else the credential's own. */
  async inTenant(): Promise<{ bursar: Bursar; tenant: string }> {
    try {
      this.#tenant ||= (await this.bursar.whoAmI()).tenant;
    } catch (error) {
      const hasNoTenant = error instanceof BursarError && ['forbidden', 'invalid_request'].includes(error.code);
      throw hasNoTenant ? new Error('This credential needs a tenant. Name one with --tenant or BURSAR_TENANT.') : error;
    }
    return { bursar: this.bursar, tenant: this.#tenant };
  }

  /** `forPeople` is printed as it is, so outside text in it must have passed through `inline`. */
  async print(value: unknown, forPeople: string): Promise<void> {
    await write(this.wantsJson ? toJsonLine(value) : `${forPeople}\n`);
  }

  async printList<Item>(items: Item[], columns: Columns<Item>, whenEmpty: string): Promise<void> {
    if (this.wantsJson) await write(toJsonLine(items));
    else await write(`${items.length === 0 ? whenEmpty : table(items, columns)}\n`);
  }
}

/** Makes a command's action. `run` gets the session, then the command's arguments and its flags. */
export const remote = <Args extends unknown[]>(run: (session: Session, ...args: Args) => Promise<void>) =>
  async function (this: Command, ...args: unknown[]): Promise<void> {
    const flags = this.optsWithGlobals<SharedFlags>();
    try {
      await run(new Session(flags), ...(args as Args));
    } catch (error) {
      reportFailure(error, flags.json === true);
    }
  };
