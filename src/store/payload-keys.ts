// The keys that payloads are under. The database says which one seals, so that processes can get a new secret in turn.
import type { Sql } from '../api/definitions.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import { type Database, LOCK_TIMEOUT, inTransaction, sqlOn, sqlState } from './database.ts';
import { decideWithin } from './transaction.ts';
import type { SealedPayload, Vault } from './vault.ts';

const PAGE_SIZE = 1000;
const MAX_BATCH_BYTES = 8_000_000;
const PAUSE_MS = 250;

// Writers wait behind these locks, so they are given up quickly.
const IMPATIENT = `set local lock_timeout = '1s'`;

type Listed = Pick<SealedPayload, 'tenant_id' | 'id' | 'key_id'> & { bytes: number };

export const listKeyIds = async (sql: Sql): Promise<string[]> =>
  (await sql<{ id: string }>('select id from bursar.payload_keys order by id')).map(({ id }) => id);

/** Gives a new database its first key, and throws if the vault lacks one that is in use. */
export async function checkKeys(sql: Sql, vault: Vault): Promise<void> {
  await sql(
    `insert into bursar.payload_keys select $1, true where not exists (select from bursar.payload_keys)
     on conflict do nothing`,
    [vault.keyId],
  );
  vault.require(await listKeyIds(sql));
}

const pause = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));

async function whenFree<Result>(database: Database, work: (sql: Sql) => Promise<Result>): Promise<Result> {
  for (;;) {
    try {
      return await inTransaction(database, (sql) => sql(IMPATIENT).then(() => work(sql)));
    } catch (error) {
      if (sqlState(error) !== LOCK_TIMEOUT) throw error;
      await pause();
    }
  }
}

/** Waits for the batches under way, and outdates what any process has decided or remembers. */
const fenceWriters = (sql: Sql): Promise<unknown> =>
  sql('lock table bursar.tenants in exclusive mode; update bursar.tenants set revision = gen_random_uuid()');

const isCurrent = async (sql: Sql, keyId: string): Promise<boolean> =>
  (await sql('select from bursar.payload_keys where id = $1 and is_current for share', [keyId])).length > 0;

async function stayCurrent(sql: Sql, { keyId }: Vault): Promise<void> {
  if (!(await isCurrent(sql, keyId))) throw new Error('Another `bursar rekey` has changed the key. Let it finish.');
}

const note = (sql: Sql, vault: Vault, change: 'changed' | 'retired', key_id: string): Promise<void> =>
  decideWithin(sql, vault, [{ name: 'notePayloadKey', tenantId: PLATFORM_ID, input: { change, key_id } }]);

/** Once this commits, no process seals with another key. */
async function makeCurrent(sql: Sql, vault: Vault): Promise<void> {
  await fenceWriters(sql);
  await checkKeys(sql, vault);
  if (await isCurrent(sql, vault.keyId)) return;
  await sql('update bursar.payload_keys set is_current = false');
  await sql('insert into bursar.payload_keys values ($1, true) on conflict (id) do update set is_current = true', [
    vault.keyId,
  ]);
  await note(sql, vault, 'changed', vault.keyId);
}

async function retireOthers(sql: Sql, vault: Vault): Promise<string[]> {
  await fenceWriters(sql);
  await stayCurrent(sql, vault);
  const retired = await sql<{ id: string }>('delete from bursar.payload_keys where not is_current returning id');
  for (const { id } of retired) await note(sql, vault, 'retired', id);
  return retired.map(({ id }) => id);
}

const LIST = `
  select tenant_id, id, key_id, octet_length(sealed) as bytes from bursar.payloads
  where (tenant_id, id) > ($1, $2) order by tenant_id, id limit ${PAGE_SIZE}`;

/** The payloads under other keys, a few megabytes at a time. */
async function* staleBatches(sql: Sql, keyId: string): AsyncGenerator<Listed[]> {
  for (let page = await sql<Listed>(LIST, ['', '']); page.length > 0;) {
    let [batch, bytes] = [[] as Listed[], 0];
    for (const listed of page.filter(({ key_id }) => key_id !== keyId)) {
      batch.push(listed);
      if ((bytes += listed.bytes) < MAX_BATCH_BYTES) continue;
      yield batch;
      [batch, bytes] = [[], 0];
    }
    if (batch.length > 0) yield batch;
    page = await sql<Listed>(LIST, [page.at(-1)?.tenant_id, page.at(-1)?.id]);
  }
}

// It skips what a writer holds, so that the two cannot deadlock. The next pass finds what was skipped.
const TAKE = `
  select found.* from json_to_recordset($1) as wanted (tenant_id text, id text), lateral (
    select * from bursar.payloads where tenant_id = wanted.tenant_id and id = wanted.id and key_id <> $2
    for update skip locked
  ) found`;

const REPLACE = `
  insert into bursar.payloads select * from json_populate_recordset(null::bursar.payloads, $1)
  on conflict (tenant_id, id) do update set key_id = excluded.key_id, sealed = excluded.sealed`;

async function resealBatch(sql: Sql, vault: Vault, batch: Listed[], damaged: Set<string>): Promise<number> {
  await stayCurrent(sql, vault);
  const taken = await sql<SealedPayload>(TAKE, [JSON.stringify(batch), vault.keyId]);
  const resealed = taken.flatMap((payload) => {
    try {
      return vault.reseal(payload);
    } catch {
      damaged.add(`${payload.tenant_id}/${payload.id}`);
      return [];
    }
  });
  await sql(REPLACE, [JSON.stringify(resealed)]);
  return resealed.length;
}

export interface Rekeyed {
  keyId: string;
  resealed: number;
  retiredKeyIds: string[];
}

/** Moves every payload to the vault's own key, beside running processes. Each step commits, so it can be run again. */
export async function rekey(database: Database, vault: Vault): Promise<Rekeyed> {
  await whenFree(database, (sql) => makeCurrent(sql, vault));
  const damaged = new Set<string>();
  let resealed = 0;
  for (let isDone = false; !isDone;) {
    const resealedBefore = resealed;
    isDone = true;
    for await (const stale of staleBatches(sqlOn(database), vault.keyId)) {
      const batch = stale.filter(({ tenant_id, id }) => !damaged.has(`${tenant_id}/${id}`));
      if (batch.length === 0) continue;
      isDone = false;
      resealed += await whenFree(database, (sql) => resealBatch(sql, vault, batch, damaged));
    }
    if (!isDone && resealed === resealedBefore) await pause();
  }
  if (damaged.size > 0) {
    throw new Error(
      `The old key stays in use, since these payloads cannot be decrypted (${damaged.size} in all): ${[...damaged].slice(0, 10).join(', ')}. The rest have the new key. Repair or delete those rows of bursar.payloads, and run this again.`,
    );
  }
  return { keyId: vault.keyId, resealed, retiredKeyIds: await whenFree(database, (sql) => retireOthers(sql, vault)) };
}
