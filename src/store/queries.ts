// Filtered reads. Each follows an index and stops at a page, so none slows down as history grows.
import { DummyDriver, Kysely, PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler, sql } from 'kysely';
import type { Sql } from '../api/definitions.ts';
import type { Event } from '../api/events.ts';
import type { Page } from '../api/values.ts';
import { allowanceOf } from '../core/budgets.ts';
import type { BalanceRecord, BudgetRecord, Records, ReservationRecord, TimedTable } from '../core/records.ts';
import { idPrefixAt } from './ids.ts';
import { DATABASE_NOW_MS } from './load.ts';
import type { Snapshot } from './reader.ts';
import { TABLES } from './tables.ts';

interface Schema {
  balances: BalanceRecord;
  agent_usage: ReservationRecord;
  agent_events: Omit<Event, 'at'> & { tenant_id: string; at: Date };
  [table: string]: { tenant_id: string };
}

// Kysely only builds the statements: they run on the snapshot's own connection.
const builder = new Kysely<Schema>({
  dialect: {
    createAdapter: () => new PostgresAdapter(),
    createDriver: () => new DummyDriver(),
    createIntrospector: (database) => new PostgresIntrospector(database),
    createQueryCompiler: () => new PostgresQueryCompiler(),
  },
}).withSchema('bursar');

interface Paging {
  cursor?: string | undefined;
  limit: number;
}

/** Takes rows fetched one past the limit. */
export function toPage<Row>(rows: Row[], limit: number, cursorOf: (row: Row) => string): Page<Row> {
  const items = rows.slice(0, limit);
  const last = items.at(-1);
  return { items, next_cursor: last && rows.length > limit ? cursorOf(last) : null };
}

export async function listNewest<T extends TimedTable>(
  snapshot: Snapshot,
  table: T,
  filters: { [Column in keyof Records[T]]?: string | undefined },
  { cursor, limit }: Paging,
): Promise<Page<Records[T]>> {
  let query = builder.selectFrom(TABLES[table].name).selectAll().where('tenant_id', '=', snapshot.tenantId);
  for (const [column, value] of Object.entries(filters)) {
    if (value !== undefined) query = query.where(sql.ref(column), '=', value);
  }
  if (cursor !== undefined) query = query.where(sql.ref('id'), '<', cursor);
  const rows = await snapshot.select(query.orderBy(sql.ref('id'), 'desc').limit(limit + 1));
  return toPage(rows as Records[T][], limit, ({ id }) => id);
}

export async function listEvents(
  snapshot: Snapshot,
  input: Paging & { run_id?: string | undefined },
): Promise<Page<Event>> {
  let query = builder
    .selectFrom('agent_events')
    .select(['seq', 'at', 'type', 'actor', 'run_id', 'action_id', 'data', 'hash'])
    .where('tenant_id', '=', snapshot.tenantId)
    .where('seq', '>', Number(input.cursor ?? 0));
  if (input.run_id !== undefined) query = query.where('run_id', '=', input.run_id);
  const rows = await snapshot.select(query.orderBy('seq').limit(input.limit + 1));
  const events = rows.map((row) => ({ ...row, at: row.at.toISOString() }));
  return toPage(events, input.limit, ({ seq }) => String(seq));
}

/** The values of a budget's `each` label that have a balance in this window, in order. */
export async function listAllowanceValues(
  snapshot: Snapshot,
  budget: BudgetRecord,
  after: string | undefined,
  limit: number,
): Promise<string[]> {
  if (budget.each_label === null) return after === undefined ? [''] : [];
  const prefix = await snapshot.view((draft) => allowanceOf(draft, budget, '').balanceId);
  const query = builder
    .selectFrom('balances')
    .select('id')
    .where('tenant_id', '=', snapshot.tenantId)
    .where('id', after === undefined ? '>=' : '>', prefix + (after ?? ''))
    // The prefix ends in "/", and "0" is the next character.
    .where('id', '<', `${prefix.slice(0, -1)}0`);
  return (await snapshot.select(query.orderBy('id').limit(limit))).map(({ id }) => id.slice(prefix.length));
}

export interface Scan {
  cursor?: string | undefined;
  sort_dir: 'asc' | 'desc';
  from?: number | undefined;
  to?: number | undefined;
  unsettledOnly: boolean;
}

/** Reservations in the order that they were made. An id holds its time, so a span of time is a range of ids. */
export function scanReservations(snapshot: Snapshot, scan: Scan, limit: number): Promise<ReservationRecord[]> {
  let query = builder.selectFrom('agent_usage').selectAll().where('tenant_id', '=', snapshot.tenantId);
  if (scan.unsettledOnly) query = query.where('state', '<>', 'settled');
  if (scan.cursor !== undefined) query = query.where('id', scan.sort_dir === 'asc' ? '>' : '<', scan.cursor);
  if (scan.from !== undefined) query = query.where('id', '>=', idPrefixAt('res', scan.from));
  if (scan.to !== undefined) query = query.where('id', '<', idPrefixAt('res', scan.to + 1));
  return snapshot.select(query.orderBy('id', scan.sort_dir).limit(limit));
}

export interface Due {
  table: TimedTable;
  tenant_id: string;
  id: string;
}

/** Across all tenants, so only for the sweeper. */
export function listDue(run: Sql, nowMs: number | undefined, limit: number, exceptTenants: string[]): Promise<Due[]> {
  const lists = (['runs', 'actions', 'reservations'] as const).map(
    (table) => `(
      select '${table}' as "table", tenant_id, id from bursar.${TABLES[table].name}
      where due_at_ms <= (select coalesce($1, ${DATABASE_NOW_MS})) and tenant_id <> all($3)
      order by due_at_ms limit $2)`,
  );
  return run(lists.join(' union all '), [nowMs ?? null, limit, exceptTenants]);
}
