// Work on a database as a whole: backing it up, restoring it, moving it and changing its key.
import fs from 'node:fs';
import type { Sql } from '../api/definitions.ts';
import { type Dump, withDump } from '../store/backup/dump.ts';
import { encodeBackup, openBackup } from '../store/backup/file.ts';
import { listSchemas } from '../store/backup/catalog.ts';
import { loadDump } from '../store/backup/load.ts';
import { inTransaction, sqlOn } from '../store/database.ts';
import { hasDatabase, markMove, readMove, readSecrets, renewSecret } from '../store/embedded-folder.ts';
import { applyMigrations } from '../store/migrate.ts';
import { BURSAR_SCHEMA } from '../store/migrations/index.ts';
import { type Rekeyed, checkKeys, listKeyIds, rekey } from '../store/payload-keys.ts';
import { addressOf } from '../store/postgres.ts';
import { type Halted, acceptAsHome, haltEverything, refuseLoadedDump } from '../store/restored.ts';
import type { Vault } from '../store/vault.ts';
import { createWriteFunction } from '../store/write.ts';
import { DEFAULT_DATA_DIR, secretsFileIn } from './data-folder.ts';
import { type DatabaseOptions, type OpenDatabase, definitionsOf, openDatabase } from './open.ts';
import { type SecretOptions, checkSecrets, vaultOf } from './secrets.ts';

export type KeepingOptions = DatabaseOptions & SecretOptions;

async function using<Result>(
  opening: Promise<OpenDatabase>,
  work: (database: OpenDatabase) => Promise<Result>,
): Promise<Result> {
  const database = await opening;
  return work(database).finally(() => database.close());
}

/** Opening an embedded database would create it, and a mistyped folder would pass for an empty deployment. */
function refuseMissing({ databaseUrl, dataDir = DEFAULT_DATA_DIR }: DatabaseOptions): void {
  if (databaseUrl === undefined && !hasDatabase(dataDir)) {
    throw new Error(`There is no embedded database in ${dataDir}. Check BURSAR_DATA_DIR and DATABASE_URL.`);
  }
}

/** Generates no secret: a new one could read nothing. */
function existingVault(options: KeepingOptions): Vault {
  const { databaseUrl, dataDir = DEFAULT_DATA_DIR, secret } = options;
  checkSecrets(options);
  const file = secretsFileIn(dataDir);
  if (secret !== undefined) return vaultOf(options, undefined);
  if (databaseUrl === undefined && fs.existsSync(file)) return vaultOf(options, readSecrets(dataDir));
  const orFile = databaseUrl === undefined ? `, or put the secrets.json that has it at ${file}` : '';
  throw new Error(`Set BURSAR_SECRET to the secret that the data is encrypted with${orFile}.`);
}

async function bringUpToDate(sql: Sql): Promise<void> {
  if ((await listSchemas(sql)).length === 0) throw new Error('This database holds no Bursar data.');
  await applyMigrations(sql, BURSAR_SCHEMA);
  await createWriteFunction(sql);
}

/** Puts a dump into an empty database as it was stored, with its open work still open. Returns how many rows. */
export async function copyInto(sql: Sql, dump: Dump, { config }: DatabaseOptions): Promise<number> {
  const rows = await loadDump(sql, dump, async () => (await definitionsOf(config, sql)).schemas ?? []);
  await createWriteFunction(sql);
  await acceptAsHome(sql);
  return rows;
}

export async function backUp(
  options: DatabaseOptions,
  save: (bytes: AsyncIterable<Buffer>) => Promise<void>,
): Promise<Dump['header']> {
  refuseMissing(options);
  return using(openDatabase(options), (database) =>
    withDump(database, (dump) => save(encodeBackup(dump)).then(() => dump.header)),
  );
}

/** One transaction loads and halts, so that no process ever sees the restored work open. */
export async function restore(
  options: KeepingOptions,
  file: string,
): Promise<{ takenAt: string; rows: number; halted: Halted }> {
  const vault = existingVault(options);
  const dump = await openBackup(file);
  const { key_ids, taken_at: takenAt } = dump.header;
  vault.require(key_ids, "this backup's");
  return using(openDatabase(options), (database) =>
    inTransaction(database, async (sql) => {
      const rows = await copyInto(sql, dump, options);
      await checkKeys(sql, vault);
      return { takenAt, rows, halted: await haltEverything(sql, vault, takenAt) };
    }),
  );
}

const OTHER_PROCESSES = `
  select from pg_stat_activity
  where datname = current_database() and application_name = 'bursar' and pid <> pg_backend_pid()`;

/** For a database that other tools have restored. One that lost nothing is only allowed to start. */
export async function afterRestore(options: KeepingOptions, isNothingLost: boolean): Promise<Halted | undefined> {
  refuseMissing(options);
  const vault = existingVault(options);
  return using(openDatabase(options), (database) =>
    inTransaction(database, async (sql) => {
      // On a database in service, this would cancel every run.
      if ((await sql(OTHER_PROCESSES)).length > 0) {
        throw new Error('Bursar is connected to this database. Stop every process, and any pooler, first.');
      }
      await bringUpToDate(sql);
      await checkKeys(sql, vault);
      await acceptAsHome(sql);
      return isNothingLost ? undefined : haltEverything(sql, vault);
    }),
  );
}

/** The source is barred before the copy commits, so that at no moment could both run. Returns how many rows. */
export async function moveToPostgres(options: KeepingOptions): Promise<number> {
  const { databaseUrl, dataDir = DEFAULT_DATA_DIR } = options;
  if (databaseUrl === undefined) throw new Error('Set DATABASE_URL to the empty database to move to.');
  const embedded = { ...options, databaseUrl: undefined };
  refuseMissing(embedded);
  const [vault, to] = [existingVault(embedded), addressOf(databaseUrl)];
  const { openEmbedded } = await import('../store/embedded.ts');
  const copy = (dump: Dump, target: OpenDatabase): Promise<number> =>
    inTransaction(target, async (sql) => {
      vault.require(dump.header.key_ids);
      if (readMove(dataDir) && (await listSchemas(sql)).length > 0) {
        throw new Error(`${to} has data, so the earlier move may have finished. If its tenants are there, it did.`);
      }
      const rows = await copyInto(sql, dump, options);
      markMove(dataDir, { to, isDone: false });
      return rows;
    });
  return using(openEmbedded(dataDir, to), async (source) => {
    const rows = await using(openDatabase(options), (target) => withDump(source, (dump) => copy(dump, target)));
    markMove(dataDir, { to, isDone: true });
    return rows;
  });
}

/** An embedded database that keeps its own secret gets a new one, unless the last change is unfinished. */
export async function changeKey(options: KeepingOptions): Promise<Rekeyed> {
  refuseMissing(options);
  return using(openDatabase(options), async (database) => {
    const vault = existingVault(options);
    await inTransaction(database, async (sql) => {
      await bringUpToDate(sql);
      await refuseLoadedDump(sql);
      await checkKeys(sql, vault);
    });
    const isSettled = (await listKeyIds(sqlOn(database))).join() === vault.keyId;
    if (options.secret === undefined && isSettled) renewSecret(options.dataDir ?? DEFAULT_DATA_DIR);
    return rekey(database, existingVault(options));
  });
}
