// Deletes bypass the writer, whose role cannot delete. They still take its lock, and move the revision that it trusts.
import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import type { Sql } from '../../api/definitions.ts';
import type { JsonObject } from '../../api/values.ts';
import { type ChainHead, appendEvent } from '../../core/events.ts';
import { toTimestamp } from '../../core/time.ts';
import { inTransaction, sqlOn } from '../database.ts';
import { DATABASE_NOW_MS } from '../load.ts';
import type { Storage } from '../transaction.ts';

export type Store = Pick<Storage, 'database' | 'clock'>;

/** Adds an event to the tenant's chain, in the same transaction. */
export type Emit = (type: string, data: JsonObject) => Promise<void>;

// Without scans, a batch costs the same however the planner guesses a table's size.
const SETTINGS = 'set local enable_seqscan = off; set local jit = off';

async function nowMsOf({ clock }: Store, sql: Sql): Promise<number> {
  return clock?.() ?? ((await sql<{ ms: number }>(`select ${DATABASE_NOW_MS} as ms`))[0]?.ms as number);
}

export const currentMs = (store: Store): Promise<number> => nowMsOf(store, sqlOn(store.database));

export async function inBatch<Result>({ database }: Store, work: (sql: Sql) => Promise<Result>): Promise<Result> {
  // The embedded database never waits for anything, so batch after batch would starve this process's callers.
  await setImmediate();
  return inTransaction(database, (sql) => sql(SETTINGS).then(() => work(sql)));
}

export const select = <Row>(store: Store, statement: string, values: unknown[]): Promise<Row[]> =>
  inBatch(store, (sql) => sql<Row>(statement, values));

export const underTenantLock = <Result>(
  store: Store,
  tenantId: string,
  work: (sql: Sql, emit: Emit) => Promise<Result>,
): Promise<Result> =>
  inBatch(store, async (sql) => {
    let [head] = (await sql<ChainHead>(
      'update bursar.tenants set revision = $2 where tenant_id = $1 returning event_seq as seq, event_hash as hash',
      [tenantId, randomUUID()],
    )) as [ChainHead];
    return work(sql, async (type, data) => {
      const at = toTimestamp(await nowMsOf(store, sql));
      head = appendEvent(head, at, { type, actor: 'system', run_id: null, action_id: null, data });
      await sql(
        `with added as (
           insert into bursar.agent_events
           select * from json_populate_record(null::bursar.agent_events, $1::text::json) returning tenant_id, seq, hash)
         update bursar.tenants set event_seq = seq, event_hash = hash from added where tenants.tenant_id = added.tenant_id`,
        [JSON.stringify({ ...head, tenant_id: tenantId })],
      );
    });
  });
