// Daily totals for reports. They are summed from the event log in the background, off every call's path.
import { sql } from 'kysely';
import type { Sql } from '../api/definitions.ts';
import { APPROVAL_BUCKETS_SECONDS } from '../api/reports.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import type { SettingsRecord } from '../core/records.ts';
import { lastDays } from '../core/time.ts';
import { BEGIN, type Database } from './database.ts';
import { type DailyTotal, builder } from './query-builder.ts';
import type { Snapshot } from './reader.ts';

const EVENTS_PER_STEP = 20_000;

const BUCKET = `case ${APPROVAL_BUCKETS_SECONDS.map((seconds) => `when latency_ms <= ${seconds * 1000} then ${seconds}`).join(' ')}
  else ${APPROVAL_BUCKETS_SECONDS.at(-1)} end::text`;

// Of each action, only the first doubt counts, and only the last outcome: a provider can reverse one.
const EARLIER_OF_KIND = `
  select prior.type as earlier_type, prior.at as earlier_at from bursar.agent_events prior
  where event.type in ('action.unknown', 'action.succeeded', 'action.failed')
    and prior.tenant_id = event.tenant_id and prior.action_id = event.action_id and prior.seq < event.seq
    and prior.type || '' = any(case event.type
      when 'action.unknown' then array['action.unknown'] else array['action.succeeded', 'action.failed'] end)
  order by prior.seq desc limit 1`;

// A claim that finds the action in another state has only lost a race.
const MEASURE = `case
  when type = 'action.proposed' then case when edited_from is null then 'proposed' else 'edited' end
  when type = 'action.unknown' then case when earlier_type is null then 'ever_unknown' end
  when type in ('action.approved', 'action.auto_approved', 'action.rejected', 'action.expired', 'action.succeeded', 'action.failed')
    then split_part(type, '.', 2)
  when type = 'request.denied' and (command in ('propose', 'callTool') or command = 'claim' and code <> 'wrong_state')
    then 'denied ' || code
  end`;

/** The names of `tool_stage` are "tool stage measure". Every name that a model invents shares the empty tool. */
const TOOL_STAGE = `case when unlisted and stage is null then '' else tool end || ' ' || coalesce(stage, '') || ' '`;

// What a model's provider runs inside a call is no action, and shows only in that call's settlement.
const HOSTED_CALLS = `
  select calls > 0, 'tool_stage', key || ' live ' || measure, value::numeric * calls, calls, reserved_at
  from json_each_text(hosted_fees), lateral (select (hosted_tool_calls ->> key)::bigint as calls) used,
    (values ('succeeded'), ('usd')) as measures (measure)
  where hosted_fees is not null`;

// A cost belongs to the day on which it was reserved, as it does in a budget. Every zone's days start on a
// quarter of an hour. PostgreSQL knows other zone names than budgets do, so it is not asked for the day.
const SUM_EVENTS = `
  select floor(extract(epoch from since) / 900)::bigint * 900000 as quarter_ms,
    dimension, name, sum(amount)::text as amount, sum(count) as count
  from bursar.agent_events event left join lateral (${EARLIER_OF_KIND}) earlier on true,
    json_to_record(data) as facts (actual json, latency_ms bigint, agent text, model text, tool text, code text, budget text,
      stage text, command text, edited_from text, unlisted boolean, hosted_tool_calls json, hosted_fees json),
    lateral (select coalesce((actual ->> 'usd')::numeric, 0) as usd, at - coalesce(latency_ms, 0) * interval '1 ms' as reserved_at) cost,
    lateral (values
      (actual is not null, 'total', '', usd, 1, reserved_at),
      (actual is not null, 'agent', agent, usd, 1, reserved_at),
      (actual is not null, 'model', model, usd, 1, reserved_at),
      (actual is not null, 'tool', tool, usd, 1, reserved_at),
      (type = 'request.denied', 'denial', concat_ws(' ', code, budget), 0, 1, at),
      (type = 'action.approved', 'approval', ${BUCKET}, latency_ms, 1, at),
      (true, 'tool_stage', ${TOOL_STAGE} || ${MEASURE}, 0, 1, at),
      (earlier_type <> 'action.unknown', 'tool_stage', ${TOOL_STAGE} || split_part(earlier_type, '.', 2), 0, -1, earlier_at),
      (actual is not null and stage is not null, 'tool_stage', ${TOOL_STAGE} || 'usd', usd, 1, reserved_at)
      union all ${HOSTED_CALLS}
    ) as entry (applies, dimension, name, amount, count, since)
  where tenant_id = $1 and seq > $2 and seq <= $3 and type <> 'reservation.reserved' and applies and name is not null
  group by 1, 2, 3`;

const ADD_SUMS = `
  insert into bursar.daily_totals as total
  select $1, day, dimension, name, sum(amount), sum(count)
  from json_to_recordset($2) as sums (day text, dimension text, name text, amount numeric, count bigint)
  group by 2, 3, 4
  on conflict (tenant_id, dimension, day, name)
  do update set amount = total.amount + excluded.amount, count = total.count + excluded.count`;

/** The upsert locks the mark, so that two processes never add the same events. */
const TAKE_MARK = `
  insert into bursar.totals_marks as mark values ($1, 0) on conflict (tenant_id) do update set seq = mark.seq
  returning seq, (select event_seq from bursar.tenants where tenant_id = $1) as last,
    (select time_zone from bursar.settings where tenant_id = $1)`;

/** The tenants whose totals are behind their log. */
export async function tenantsBehind(run: Sql, among?: string[]): Promise<string[]> {
  const rows = await run<{ tenant_id: string }>(
    `select tenant_id from bursar.tenants left join bursar.totals_marks using (tenant_id)
     where event_seq > coalesce(seq, 0) and ($1::text[] is null or tenant_id = any($1))`,
    [among ?? null],
  );
  return rows.map(({ tenant_id }) => tenant_id);
}

/** Adds the next stretch of a tenant's log. False once that was the last. */
export function addToTotals(database: Database, tenantId: string): Promise<boolean> {
  return database.connect(async (run) => {
    await run(`${BEGIN}; set local jit = off`);
    const [{ seq, last, time_zone }] = (await run(TAKE_MARK, [tenantId])) as [
      { seq: number; last: number; time_zone: string },
    ];
    const upTo = Math.max(seq, Math.min(last, seq + EVENTS_PER_STEP));
    const sums = await run<{ quarter_ms: number }>(SUM_EVENTS, [tenantId, seq, upTo]);
    const quarters = new Set(sums.map(({ quarter_ms }) => quarter_ms));
    const days = new Map([...quarters].map((atMs) => [atMs, lastDays(1, time_zone, atMs)[0]]));
    await run(ADD_SUMS, [tenantId, JSON.stringify(sums.map((sum) => ({ ...sum, day: days.get(sum.quarter_ms) })))]);
    await run('update bursar.totals_marks set seq = $2 where tenant_id = $1', [tenantId, upTo]);
    await run('commit');
    return upTo < last;
  });
}

export type Total = Pick<DailyTotal, 'name' | 'amount' | 'count'>;

/** A dimension's totals since a day, largest first. For `total`, each day's. */
export function totalsSince(
  snapshot: Snapshot,
  dimension: DailyTotal['dimension'],
  firstDay: string,
  limit: number | null,
): Promise<Total[]> {
  const name = dimension === 'total' ? 'day' : 'name';
  const query = builder
    .selectFrom('daily_totals')
    .select([
      `${name} as name`,
      sql<string>`trim_scale(sum(amount))::text`.as('amount'),
      sql<number>`sum(count)::bigint`.as('count'),
    ])
    .where('tenant_id', '=', snapshot.tenantId)
    .where('dimension', '=', dimension)
    .where('day', '>=', firstDay);
  return snapshot.select(
    query
      .groupBy(name)
      .orderBy(sql`sum(amount) desc, sum(count) desc, 1`)
      .limit(limit),
  );
}

/** The actions whose outcome is unknown now, named as the totals of `tool_stage` are. */
export const stillUnknown = (snapshot: Snapshot): Promise<Total[]> =>
  snapshot.select(
    builder
      .selectFrom('agent_actions')
      .select([
        sql<string>`tool || ' ' || stage || ' still_unknown'`.as('name'),
        sql<string>`'0'`.as('amount'),
        sql<number>`count(*)`.as('count'),
      ])
      .where('tenant_id', '=', snapshot.tenantId)
      .where(sql<boolean>`state = 'unknown'`)
      .groupBy(sql`tool, stage`),
  );

/** Across all tenants, so only for the platform's owner. */
export const listTenantSettings = (run: Sql, after: string, prefix: string, limit: number): Promise<SettingsRecord[]> =>
  run(
    `select * from bursar.settings where tenant_id > $1 and tenant_id >= $2 and tenant_id < $2 || '~'
     and tenant_id <> '${PLATFORM_ID}' order by tenant_id limit $3`,
    [after, prefix, limit],
  );

export const spendOfTenants = (
  run: Sql,
  spans: { tenant_id: string; first_day: string; today: string }[],
): Promise<{ usd_today: string; usd_30_days: string }[]> =>
  run(
    `select spend.* from rows from (json_to_recordset($1) as (tenant_id text, first_day text, today text)) with ordinality span,
     lateral (
       select trim_scale(coalesce(sum(amount) filter (where day = today), 0))::text as usd_today,
         trim_scale(coalesce(sum(amount), 0))::text as usd_30_days
       from bursar.daily_totals where tenant_id = span.tenant_id and dimension = 'total' and day >= first_day
     ) spend order by ordinality`,
    [JSON.stringify(spans)],
  );
