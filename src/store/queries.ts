// Filtered reads. Each follows an index and stops at a page, so none slows down as history grows.
import { type RawBuilder, sql } from 'kysely';
import type { Sql } from '../api/definitions.ts';
import type { Input } from '../api/operations.ts';
import type { Page } from '../api/values.ts';
import { resourceMarkPrefix } from '../core/actions/repeats.ts';
import { allowanceOf } from '../core/budgets.ts';
import type {
  ActionRecord,
  BudgetRecord,
  CredentialRecord,
  MemberRecord,
  Records,
  ReservationRecord,
  TimedTable,
} from '../core/records.ts';
import { idPrefixAt } from './ids.ts';
import { DATABASE_NOW_MS } from './load.ts';
import { type Paging, builder, toPage } from './query-builder.ts';
import type { Snapshot } from './reader.ts';
import { selectOrdered } from './run-tree.ts';
import { TABLES } from './tables.ts';

export async function listNewest<T extends TimedTable>(
  snapshot: Snapshot,
  table: T,
  { run_id, ...filters }: { [Column in keyof Records[T]]?: string | undefined } & { run_id?: string | undefined },
  { cursor, limit }: Paging,
  conditions: RawBuilder<boolean>[] = [],
): Promise<Page<Records[T]>> {
  let query = builder.selectFrom(TABLES[table].name).selectAll().where('tenant_id', '=', snapshot.tenantId);
  for (const [column, value] of Object.entries(filters)) {
    if (value !== undefined) query = query.where(sql.ref(column), '=', value);
  }
  for (const condition of conditions) query = query.where(condition);
  if (cursor !== undefined) query = query.where(sql.ref('id'), '<', cursor);
  const rows = await selectOrdered(snapshot, query, run_id, { column: 'id', direction: 'desc', limit: limit + 1 });
  return toPage(rows as Records[T][], limit, ({ id }) => id);
}

export async function listActionRecords(snapshot: Snapshot, input: Input<'listActions'>): Promise<Page<ActionRecord>> {
  const { state, run_id, resource, needs_person, blocked, cursor, limit } = input;
  const conditions: RawBuilder<boolean>[] = [];
  if (needs_person) conditions.push(sql`role is not null`);
  if (blocked) conditions.push(sql`state = 'approved' and reason is not null`);
  if (resource === undefined) return listNewest(snapshot, 'actions', { state, run_id }, input, conditions);

  // Row-level security keeps an index on the JSON list from being used, so resources have marks instead.
  const prefix = resourceMarkPrefix(resource);
  const marks = builder
    .selectFrom('marks')
    .select('target_id')
    .where('tenant_id', '=', snapshot.tenantId)
    .where('id', '>', prefix)
    .where('id', '<', prefix + (cursor ?? '~'));
  const marked = toPage(
    await snapshot.select(marks.orderBy('id', 'desc').limit(limit + 1)),
    limit,
    (mark) => mark.target_id,
  );
  conditions.push(sql`id = any(${marked.items.map((mark) => mark.target_id)})`);
  return {
    ...(await listNewest(snapshot, 'actions', { state, run_id }, { limit }, conditions)),
    next_cursor: marked.next_cursor,
  };
}

export async function listMemberRecords(
  snapshot: Snapshot,
  { cursor = '', limit }: Paging,
): Promise<Page<MemberRecord>> {
  const query = builder
    .selectFrom('members')
    .selectAll()
    .where('tenant_id', '=', snapshot.tenantId)
    .where('removed', '=', false)
    .where('id', '>', cursor);
  return toPage(await snapshot.select(query.orderBy('id').limit(limit + 1)), limit, ({ id }) => id);
}

export async function listKeyRecords(
  snapshot: Snapshot,
  { cursor = '', limit }: Paging,
): Promise<Page<CredentialRecord>> {
  const query = builder
    .selectFrom('credentials')
    .selectAll()
    .where('tenant_id', '=', snapshot.tenantId)
    .where(sql<boolean>`kind in ('service', 'member') and not revoked`)
    .where('id', '>', cursor);
  return toPage(await snapshot.select(query.orderBy('id').limit(limit + 1)), limit, ({ id }) => id);
}

const MAX_RECIPIENTS = 50;

export async function listAddressesWithRole(
  snapshot: Snapshot,
  role: string,
  exceptMember: string | null,
): Promise<string[]> {
  const query = builder
    .selectFrom('members')
    .select('email')
    .where('tenant_id', '=', snapshot.tenantId)
    .where('email', 'is not', null)
    .where('id', 'is distinct from', exceptMember)
    .where(sql<boolean>`jsonb_exists(roles::jsonb, ${role})`);
  return (await snapshot.select(query.orderBy('id').limit(MAX_RECIPIENTS))).flatMap(({ email }) => email ?? []);
}

export interface Membership {
  tenant: string;
  member: string;
  email: string;
}

/** Across all tenants, so only for signing in. */
export const listMemberships = (run: Sql, email: string): Promise<Membership[]> =>
  run('select tenant_id as tenant, id as member, email from bursar.members where email = $1 order by 1 limit 1000', [
    email,
  ]);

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
  const lists = (['runs', 'actions', 'reservations', 'deliveries'] as const).map(
    (table) => `(
      select '${table}' as "table", tenant_id, id from bursar.${TABLES[table].name}
      where due_at_ms <= (select coalesce($1, ${DATABASE_NOW_MS})) and tenant_id <> all($3)
      order by due_at_ms limit $2)`,
  );
  return run(lists.join(' union all '), [nowMs ?? null, limit, exceptTenants]);
}
