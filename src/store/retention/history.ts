// What is over, and which rows go with a record. In every statement $1 is the tenant.
import pg from 'pg';
import { REOPENED } from '../../core/actions/outcome.ts';
import { type Store, select } from './tenant-lock.ts';

/** How many records one transaction takes, and so how long a tenant's calls can wait for it. */
export const BATCH_SIZE = 500;

export const ACTION_IS_OPEN = `(state in ('pending', 'approved', 'executing', 'submitted', 'unknown')
  or reason is not distinct from ${pg.escapeLiteral(REOPENED)})`;

export const RESERVATION_IS_OPEN = `state in ('reserved', 'unknown')`;

/** A hold that only ran out of time was finalized by nobody. */
export const RESERVATION_ENDED_MS = `coalesce(finalized_at_ms, (cycles ->> 'expires_at_ms')::bigint, created_at_ms)`;

/** Each `run` of the trees whose roots are $2. */
export const RUNS_OF_TREES = `unnest($2::text[]) root (id), lateral (
  select id, status, since_ms, ancestor_ids from bursar.agent_runs where tenant_id = $1 and id = root.id
  union all
  select id, status, since_ms, ancestor_ids from bursar.agent_runs where tenant_id = $1 and root_id = root.id) run`;

const TREES = `
  select root.id, bool_or(is_open) as "isOpen", max(at_ms) as "lastMs",
    coalesce(max(at_ms) filter (where may_change), 0) as "lastChangeableMs"
  from ${RUNS_OF_TREES}, lateral (
    select status in ('running', 'suspended') as is_open, since_ms as at_ms, false as may_change
    union all
    select ${ACTION_IS_OPEN}, changed_at_ms, state = 'succeeded' or in_doubt
    from bursar.agent_actions where tenant_id = $1 and run_id = run.id
    union all
    select ${RESERVATION_IS_OPEN}, ${RESERVATION_ENDED_MS}, state = 'released' and action_id is null
    from bursar.agent_usage where tenant_id = $1 and run_id = run.id
  ) part group by root.id`;

/** A root run with its descendants, and all their actions and reservations. */
export interface Tree {
  id: string;
  isOpen: boolean;
  lastMs: number;
  /** The last success that a provider could reverse, or release that a late bill could settle. */
  lastChangeableMs: number;
}

export const describeTrees = (store: Store, tenantId: string, rootIds: string[]): Promise<Tree[]> =>
  select(store, TREES, [tenantId, rootIds]);

/** The rows of a table that belong to any `owner`. */
export interface Belongings {
  table: string;
  where: string;
}

/** "0" is the character after "/". */
export const under = (prefix: string): string => `id > ${prefix} || '/' and id < ${prefix} || '0'`;

export const PAYLOADS: Belongings = { table: 'payloads', where: under('owner.key') };

/** A condition on the table, for the owners whose ids are $2. The OFFSET keeps it an index lookup for each. */
export const belongsToOwners = ({ table, where }: Belongings): string => `tenant_id = $1 and id = any(array(
  select found.id from unnest($2::text[]) owner (key),
  lateral (select id from bursar.${table} where tenant_id = $1 and (${where}) offset 0) found))`;

/** The rows that meet a condition, in batches. The condition's own values start at $3. */
export async function* batchesOf<Row extends { id: string }>(
  store: Store,
  tenantId: string,
  { table, where, columns = 'id' }: Belongings & { columns?: string },
  values: unknown[],
): AsyncGenerator<Row[]> {
  const statement = `
    select ${columns} from bursar.${table} where tenant_id = $1 and id > $2 and (${where}) order by id limit ${BATCH_SIZE}`;
  for (let cursor: string | undefined = ''; cursor !== undefined;) {
    const rows: Row[] = await select(store, statement, [tenantId, cursor, ...values]);
    if (rows.length > 0) yield rows;
    cursor = rows[BATCH_SIZE - 1]?.id;
  }
}

export const idsOf = (rows: { id: string }[]): string[] => rows.map(({ id }) => id);
