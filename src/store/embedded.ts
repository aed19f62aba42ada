// PGlite, made durable and safe from a second process.
import fs from 'node:fs';
import path from 'node:path';
import { type Extension, PGlite } from '@electric-sql/pglite';
import { tryLock } from 'fs-native-extensions';
import type { Sql } from '../api/definitions.ts';
import { MINUTE_MS } from '../core/time.ts';
import { type Database, sqlOn } from './database.ts';
import { createOnce, syncPath } from './durable-files.ts';
import { type Secrets, databaseIn, keepSecrets, refuseMoved } from './embedded-folder.ts';

const MAINTENANCE_INTERVAL_MS = 5 * MINUTE_MS;

/** The parts of Emscripten's file system that are patched. They are internal, so PGlite's version is pinned. */
interface NodeFileSystem {
  stream_ops: { fsync?: (stream: { nfd?: number; node: unknown }) => number };
  realPath(node: unknown): string;
}

// As shipped, PGlite's fsync does nothing. This runs before start-up, so that crash recovery is durable too.
const realFsync: Extension = {
  name: 'real-fsync',
  setup(_database, options) {
    const patch = ({ NODEFS: files }: { NODEFS: NodeFileSystem }): void => {
      files.stream_ops.fsync = ({ nfd, node }) => {
        if (nfd === undefined) syncPath(files.realPath(node));
        else fs.fsyncSync(nfd);
        return 0;
      };
    };
    return Promise.resolve({ emscriptenOpts: { ...options, preRun: [...(options.preRun ?? []), patch] } });
  },
};

// PostgreSQL sets an alarm after a statement, to flush its statistics, and PGlite's timer for it keeps the process alive.
// No alarm is needed: the next statement flushes them, and a timer cannot interrupt a statement on this thread.
const noAlarms: Extension = {
  name: 'no-alarms',
  setup(_database, options) {
    const instantiateWasm = (imports: { env: object }, receive: unknown): unknown => {
      Object.assign(imports.env, { _setitimer_js: () => 0 });
      return options.instantiateWasm(imports, receive);
    };
    return Promise.resolve({ emscriptenOpts: { ...options, instantiateWasm } });
  },
};

const DURABLE_PARAMETERS = [
  ...PGlite.defaultStartParams.filter((parameter) => parameter !== '-F'),
  ...['fsync=on', 'wal_sync_method=fsync'].flatMap((setting) => ['-c', setting]),
];

export class FolderInUse extends Error {
  override readonly name = 'FolderInUse';
}

/** The operating system drops this lock when the process dies, so it is never stale. */
function lockFolder(folder: string): number {
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const descriptor = fs.openSync(path.join(folder, 'lock'), 'a', 0o600);
  if (tryLock(descriptor)) return descriptor;
  fs.closeSync(descriptor);
  throw new FolderInUse(
    `Another process is using the embedded database in ${folder}. Stop it, or set DATABASE_URL to share one.`,
  );
}

async function start(folder: string, movingTo: string | undefined): Promise<PGlite> {
  refuseMoved(folder, movingTo);
  const dataDir = databaseIn(folder);
  await createOnce(dataDir, async (scratch) => {
    fs.mkdirSync(scratch, { mode: 0o700 });
    await (await PGlite.create(scratch, { extensions: { noAlarms } })).close();
  });
  return PGlite.create(dataDir, { startParams: DURABLE_PARAMETERS, extensions: { realFsync, noAlarms } });
}

/**
 * The part of `close` that needs no waiting, for a process that is exiting. Every commit is on disk already: this only
 * spares the next start a crash recovery, which flushes each of the database's thousand files.
 */
function shutDownNow({ Module: postgres }: PGlite): void {
  const { exitCode } = process;
  try {
    postgres._pgl_setPGliteActive(0);
    postgres._pgl_run_atexit_funcs();
  } catch {
    // The next start recovers.
  }
  process.exitCode = exitCode;
}

function share(pglite: PGlite): Database['connect'] {
  const sql: Sql = async <Row>(statement: string, values?: unknown[]) => {
    if (values?.length) return (await pglite.query<Row>(statement, values)).rows;
    return (await pglite.exec(statement)).flatMap(({ rows }) => rows as Row[]);
  };
  // There is one connection, so borrowers take turns.
  let turn: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = turn.then(() => work(sql));
    turn = result.catch(() => pglite.exec('rollback').catch(() => {}));
    return result;
  };
}

/** `movingTo` lets a move that was cut short be finished. */
export async function openEmbedded(dataDir: string, movingTo?: string): Promise<Database & { keptSecrets(): Secrets }> {
  const folder = path.resolve(dataDir);
  const lock = lockFolder(folder);
  const pglite = await start(folder, movingTo).catch((error: unknown) => {
    fs.closeSync(lock);
    throw error;
  });
  const onExit = (): void => shutDownNow(pglite);
  process.once('exit', onExit);
  const database: Database = {
    kind: 'embedded',
    connect: share(pglite),
    async close() {
      clearInterval(maintenance);
      process.off('exit', onExit);
      await database.connect(() => pglite.close());
      fs.closeSync(lock);
    },
  };
  // PGlite has no background processes to do this. A failure here shows in the next real statement.
  const maintain = async (): Promise<void> => {
    for (const statement of ['vacuum (analyze)', 'checkpoint']) await sqlOn(database)(statement);
  };
  const maintenance = setInterval(() => void maintain().catch(() => {}), MAINTENANCE_INTERVAL_MS).unref();
  return { ...database, keptSecrets: () => keepSecrets(folder) };
}
