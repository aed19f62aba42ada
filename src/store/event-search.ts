// Searches the event log. A page follows an index where one fits, and otherwise looks at a bounded stretch.
import { type RawBuilder, sql } from 'kysely';
import type { Event } from '../api/events.ts';
import type { Input } from '../api/operations.ts';
import type { Page } from '../api/values.ts';
import { MINUTE_MS } from '../core/time.ts';
import { builder, toPage } from './query-builder.ts';
import type { Snapshot } from './reader.ts';
import { selectOrdered } from './run-tree.ts';

type Search = Input<'listEvents'>;

/** How many events a page without an index looks at. It may then come back short, with a cursor. */
const MAX_SCANNED = 5000;
/** Most events are of these types, so the index on type leaves them out. */
const COMMON_TYPES = ['reservation.reserved', 'reservation.settled'];
const IS_UNCOMMON = sql<boolean>`type not in ('reservation.reserved', 'reservation.settled')`;
/** Events are in time order only as nearly as the clocks of different processes agree. */
const CLOCK_MARGIN_MS = MINUTE_MS;

/** From a number, since the two drivers write the years 0 and 10000 differently. */
const instant = (atMs: number): RawBuilder<Date> => sql`to_timestamp(${atMs}::float8 / 1000)`;

/** Bisects the log for the first event at or after a time, or one past the last. */
async function seqAt(snapshot: Snapshot, atMs: number, lastSeq: number): Promise<number> {
  const bisection = sql<{ low: number }>`
    with recursive search (low, high) as (
      select 1::bigint, ${lastSeq + 1}::bigint
      union all
      select case when is_late then low else middle + 1 end, case when is_late then middle else high end
      from search, lateral (select (low + high) / 2 as middle) halves, lateral (
        select at >= ${instant(atMs)} as is_late from bursar.agent_events
        where tenant_id = ${snapshot.tenantId} and seq >= middle order by seq limit 1
      ) probe
      where low < high
    )
    select max(low) as low from search`;
  const [row] = await snapshot.select({ compile: () => bisection.compile(builder) });
  return row?.low ?? 1;
}

async function rangeOf(snapshot: Snapshot, { from, to, cursor, order }: Search): Promise<[number, number]> {
  const ends = sql<{ anchor: number | null; head: number }>`
    select seq as anchor, event_seq as head from bursar.tenants left join bursar.anchors using (tenant_id)
    where tenant_id = ${snapshot.tenantId}`;
  const [row] = await snapshot.select({ compile: () => ends.compile(builder) });
  const lastSeq = row?.head ?? 0;
  const since = from === undefined ? 1 : await seqAt(snapshot, Date.parse(from) - CLOCK_MARGIN_MS, lastSeq);
  // Events up to the anchor count as pruned at once, though their rows go a batch at a time.
  const first = Math.max(since, (row?.anchor ?? 0) + 1);
  const last = to === undefined ? lastSeq : (await seqAt(snapshot, Date.parse(to) + CLOCK_MARGIN_MS, lastSeq)) - 1;
  if (cursor === undefined) return [first, last];
  return order === 'asc' ? [Math.max(first, Number(cursor) + 1), last] : [first, Math.min(last, Number(cursor) - 1)];
}

export async function listEvents(snapshot: Snapshot, search: Search): Promise<Page<Event>> {
  const { run_id, action_id, type, actor, text, from, to, order, limit } = search;
  const isUncommon = type !== undefined && !COMMON_TYPES.includes(type);
  const isByMember = actor?.startsWith('member:') === true;
  const isIndexed = text === undefined && ((run_id ?? action_id) !== undefined || isUncommon || isByMember);
  const [first, last] = await rangeOf(snapshot, search);
  const reach = isIndexed ? Infinity : MAX_SCANNED - 1;
  const [low, high] = order === 'asc' ? [first, Math.min(last, first + reach)] : [Math.max(first, last - reach), last];

  let query = builder
    .selectFrom('agent_events')
    .select(['seq', 'at', 'type', 'actor', 'run_id', 'action_id', 'data', 'hash'])
    .where('tenant_id', '=', snapshot.tenantId)
    .where('seq', '>=', low)
    .where('seq', '<=', high);
  for (const [column, value] of Object.entries({ action_id, type, actor })) {
    if (value !== undefined) query = query.where(sql.ref(column), '=', value);
  }
  if (isUncommon) query = query.where(IS_UNCOMMON);
  if (isByMember) query = query.where(sql<boolean>`actor like 'member:%'`);
  if (from !== undefined) query = query.where('at', '>=', instant(Date.parse(from)));
  if (to !== undefined) query = query.where('at', '<=', instant(Date.parse(to)));
  if (text !== undefined)
    query = query.where(
      sql<boolean>`strpos(lower(concat_ws(' ', type, actor, run_id, action_id, data)), lower(${text})) > 0`,
    );

  const rows = await selectOrdered(snapshot, query, run_id, { column: 'seq', direction: order, limit: limit + 1 });
  const page = toPage(
    rows.map((row) => ({ ...row, at: row.at.toISOString() })),
    limit,
    ({ seq }) => String(seq),
  );
  const stoppedAt = order === 'asc' ? high < last && high : low > first && low;
  return { ...page, next_cursor: page.next_cursor ?? (stoppedAt ? String(stoppedAt) : null) };
}
