// A filter by run takes in its descendants, as the run's totals do.
import { type SelectQueryBuilder, sql } from 'kysely';
import { builder } from './query-builder.ts';
import type { Snapshot } from './reader.ts';

interface Order {
  column: string;
  direction: 'asc' | 'desc';
  limit: number;
}

/** The first rows of `query`. With a run, each run of its tree follows the index by itself. */
export function selectOrdered<Database, Table extends keyof Database, Row>(
  snapshot: Snapshot,
  query: SelectQueryBuilder<Database, Table, Row>,
  runId: string | undefined,
  { column, direction, limit }: Order,
): Promise<Row[]> {
  const first = query.orderBy(sql.ref(column), direction).limit(limit);
  if (runId === undefined) return snapshot.select(first) as Promise<Row[]>;
  const runs = sql`bursar.agent_runs where tenant_id = ${snapshot.tenantId}`;
  const merged = sql<Row>`
    select found.* from (
      select ${runId}::text collate "C" as id
      union all
      select id from ${runs} and root_id = (select coalesce(root_id, id) from ${runs} and id = ${runId})
        and jsonb_exists(ancestor_ids::jsonb, ${runId})
    ) tree, lateral ${first.where(sql<boolean>`run_id = tree.id`)} found
    order by found.${sql.ref(column)} ${sql.raw(direction)} limit ${limit}`;
  return snapshot.select({ compile: () => merged.compile(builder) });
}
