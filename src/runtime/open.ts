// Opens the database that the options name, and brings its schemas up to date.
import type { Logger } from 'pino';
import type { Config, Definitions, Sql } from '../api/definitions.ts';
import { type Database, UNIQUE_VIOLATION, inTransaction, sqlOn, sqlState } from '../store/database.ts';
import type { Secrets } from '../store/embedded-folder.ts';
import type { JobQueue } from '../store/job-queue.ts';
import { migrate } from '../store/migrate.ts';
import { BURSAR_SCHEMA } from '../store/migrations/index.ts';
import { openPostgres } from '../store/postgres.ts';
import { refuseLoadedDump } from '../store/restored.ts';
import { createWriteFunction } from '../store/write.ts';
import { DEFAULT_DATA_DIR } from './data-folder.ts';
import { createLogger } from './log.ts';

export interface DatabaseOptions {
  /** PostgreSQL 15 or newer. Without it, Bursar uses the embedded database. */
  databaseUrl?: string | undefined;
  /** The embedded database's folder. The default is `.bursar`. */
  dataDir?: string | undefined;
  /** Tools and agents that run in Bursar. */
  config?: Config | undefined;
}

export type OpenDatabase = Database & { keptSecrets?(): Secrets };

export async function openDatabase({
  databaseUrl,
  dataDir = DEFAULT_DATA_DIR,
}: DatabaseOptions): Promise<OpenDatabase> {
  if (databaseUrl !== undefined) return openPostgres(databaseUrl);
  const { openEmbedded } = await import('../store/embedded.ts');
  return openEmbedded(dataDir);
}

async function startJobs(database: Database, log: Logger): Promise<JobQueue> {
  const { BossQueue } = await import('../store/boss-queue.ts');
  const start = async (): Promise<JobQueue> => {
    const jobs = new BossQueue(database, log);
    await jobs.start().catch(async (error: unknown) => {
      await jobs.stop();
      throw error;
    });
    return jobs;
  };
  // Processes that start together can both try to create pg-boss's schema. The loser finds it there the next time.
  return start().catch((error: unknown) => (sqlState(error) === UNIQUE_VIOLATION ? start() : Promise.reject(error)));
}

export const definitionsOf = async (config: Config | undefined, sql: Sql): Promise<Definitions> =>
  typeof config === 'function' ? config({ sql }) : (config ?? {});

export async function prepareDatabase(
  database: Database,
  config: Config | undefined,
  log: Logger,
  jobs?: JobQueue,
): Promise<{ definitions: Definitions; jobs: JobQueue; applied: number }> {
  let applied = await migrate(database, BURSAR_SCHEMA);
  await refuseLoadedDump(sqlOn(database));
  await inTransaction(database, createWriteFunction);
  const definitions = await definitionsOf(config, sqlOn(database));
  for (const schema of definitions.schemas ?? []) applied += await migrate(database, schema);
  return { definitions, jobs: jobs ?? (await startJobs(database, log)), applied };
}

/** Returns how many migrations it applied. */
export async function migrateDatabase(options: DatabaseOptions): Promise<number> {
  const database = await openDatabase(options);
  try {
    const { jobs, applied } = await prepareDatabase(database, options.config, createLogger('warn'));
    await jobs.stop();
    return applied;
  } finally {
    await database.close();
  }
}
