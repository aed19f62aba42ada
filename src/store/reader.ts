// Reads for a caller run under a role that row-level security confines to one tenant.
import type { Compilable } from 'kysely';
import pg from 'pg';
import type { Sql } from '../api/definitions.ts';
import { Draft, NotLoaded } from '../core/draft.ts';
import type { Key } from '../core/records.ts';
import { LIMIT_STALLS } from './database.ts';
import { FairShare } from './fair-share.ts';
import { environmentAt } from './ids.ts';
import { load } from './load.ts';
import { RecordSet } from './record-set.ts';
import type { Storage } from './transaction.ts';

export const MAX_WAITING_READS = 2000;

/** Of the pool's twelve connections, this leaves four for writes and jobs, and two for other tenants' reads. */
export const newReaders = (): FairShare =>
  new FairShare({ what: 'reads', total: 8, perTenant: 6, waitingPerTenant: MAX_WAITING_READS });

/** One tenant at one moment. */
export interface Snapshot {
  tenantId: string;
  /** Runs a pure function of the state, loading the records that it asks for. */
  view<Result>(of: (draft: Draft) => Result): Promise<Result>;
  select<Row>(query: Compilable<Row>): Promise<Row[]>;
}

const begin = (tenantId: string): string => `
  begin isolation level repeatable read read only;
  ${LIMIT_STALLS};
  set local role bursar_reader;
  set local bursar.tenant = ${pg.escapeLiteral(tenantId)}`;

async function takeSnapshot(
  sql: Sql,
  { vault, clock, platform }: Storage,
  tenantId: string,
  keys: Key[],
): Promise<Snapshot> {
  const records = new RecordSet(tenantId);
  const [, first] = await Promise.all([sql(begin(tenantId)), load(sql, vault, [{ tenantId, keys }])]);
  first.addTo(records);
  const environment = environmentAt(clock?.() ?? first.nowMs, await platform.at(sql, first.platformRevision));
  return {
    tenantId,
    async view(of) {
      for (;;) {
        try {
          return of(new Draft(records, tenantId, environment));
        } catch (error) {
          if (!(error instanceof NotLoaded)) throw error;
          (await load(sql, vault, [{ tenantId, keys: error.keys }])).addTo(records);
        }
      }
    },
    select(query) {
      const compiled = query.compile();
      return sql(compiled.sql, [...compiled.parameters]);
    },
  };
}

/** `keys` are loaded at the start, in the same round trip. */
export function read<Result>(
  storage: Storage,
  tenantId: string,
  keys: Key[],
  work: (snapshot: Snapshot) => Promise<Result>,
): Promise<Result> {
  return storage.database.connect(async (sql) => {
    const result = await work(await takeSnapshot(sql, storage, tenantId, keys));
    await sql('commit');
    return result;
  });
}

/** For a caller. Bursar's own work reads at once, since the worker's concurrency bounds it. */
export const readInTurn: typeof read = (storage, tenantId, keys, work) =>
  storage.readers.inTurn(tenantId, () => read(storage, tenantId, keys, work));
