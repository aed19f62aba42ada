// Filtered reads. Each follows an index and stops at a page, so none slows down as history grows.
import { DummyDriver, Kysely, PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler, sql } from 'kysely';
import type { Sql } from '../api/definitions.ts';
import type { Event } from '../api/events.ts';
import type { Page, Unit } from '../api/values.ts';
import type { Used } from '../core/budgets.ts';
import type { BalanceRecord, Records, TimedTable } from '../core/records.ts';
import { DATABASE_NOW_MS } from './load.ts';
import type { Snapshot } from './reader.ts';
import { TABLES } from './tables.ts';

interface Schema {
  balances: BalanceRecord;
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

// A prefix ends in "/", and "0" is the next character.
// oxlint-disable-next-line typescript/explicit-function-return-type
const balancesUnder = (snapshot: Snapshot, prefix: string) =>
  builder
    .selectFrom('balances')
    .where('tenant_id', '=', snapshot.tenantId)
    .where('id', '>=', prefix)
    .where('id', '<', `${prefix.slice(0, -1)}0`);

export async function sumBalances(snapshot: Snapshot, prefix: string, unit: Unit): Promise<Used> {
  const sums = (['settled', 'reserved'] as const).map((column) =>
    sql<string>`coalesce(sum((${sql.ref(column)} ->> ${unit}::text)::numeric), 0)::text`.as(column),
  );
  const [row] = await snapshot.select(balancesUnder(snapshot, prefix).select(sums));
  return { settled: { [unit]: row?.settled }, reserved: { [unit]: row?.reserved } };
}

export async function listBalances(
  snapshot: Snapshot,
  prefix: string,
  { cursor, limit }: Paging,
): Promise<Page<BalanceRecord>> {
  let query = balancesUnder(snapshot, prefix).selectAll();
  if (cursor !== undefined) query = query.where('id', '>', cursor);
  return toPage(await snapshot.select(query.orderBy('id').limit(limit + 1)), limit, ({ id }) => id);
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
