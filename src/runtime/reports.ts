// The overview of one tenant, and the list of all.
import type { Input } from '../api/operations.ts';
import { APPROVAL_BUCKETS_SECONDS, type Overview, type TenantSummary } from '../api/reports.ts';
import type { Page } from '../api/values.ts';
import { settingsOf } from '../core/policy.ts';
import { SECOND_MS, lastDays, toTimestamp } from '../core/time.ts';
import {
  type Total,
  addToTotals,
  listTenantSettings,
  spendOfTenants,
  tenantsBehind,
  totalsSince,
} from '../store/daily-totals.ts';
import { sqlOn } from '../store/database.ts';
import { toPage } from '../store/query-builder.ts';
import type { Snapshot } from '../store/reader.ts';
import type { Storage } from '../store/transaction.ts';

const TOP = 20;

/** Brings the totals of these tenants, or of all, up to their logs. */
export async function updateTotals({ database }: Storage, tenantIds?: string[], stop?: AbortSignal): Promise<void> {
  for (const tenantId of await tenantsBehind(sqlOn(database), tenantIds)) {
    for (let hasMore = true; hasMore && !stop?.aborted;) hasMore = await addToTotals(database, tenantId);
  }
}

const asSpend = ({ name, amount, count }: Total): Overview['agents'][number] => ({ name, usd: amount, calls: count });

function approvalsOf(totals: Total[]): Overview['approvals'] {
  const count = totals.reduce((sum, total) => sum + total.count, 0);
  const waitedMs = totals.reduce((sum, total) => sum + Number(total.amount), 0);
  const countIn = (seconds: number): number => totals.find(({ name }) => name === String(seconds))?.count ?? 0;
  return {
    count,
    mean_seconds: count === 0 ? null : Math.round(waitedMs / count / SECOND_MS),
    buckets: APPROVAL_BUCKETS_SECONDS.map((seconds) => ({ up_to_seconds: seconds, count: countIn(seconds) })),
  };
}

export async function getOverview(snapshot: Snapshot, input: Input<'getOverview'>): Promise<Overview> {
  const days = await snapshot.view((draft) => lastDays(input.days, settingsOf(draft).time_zone, draft.nowMs));
  const since = (dimension: Parameters<typeof totalsSince>[1], limit = TOP): Promise<Total[]> =>
    totalsSince(snapshot, dimension, days[0] ?? '', limit);
  const [daily, agents, models, tools, denials, approvals] = await Promise.all([
    since('total', days.length + 1),
    since('agent'),
    since('model'),
    since('tool'),
    since('denial'),
    since('approval'),
  ]);
  const usdByDay = new Map(daily.map(({ name, amount }) => [name, amount]));
  return {
    days: days.map((day) => ({ day, usd: usdByDay.get(day) ?? '0' })),
    agents: agents.map(asSpend),
    models: models.map(asSpend),
    tools: tools.map(asSpend),
    denials: denials.map(({ name, count }) => {
      const [code = '', budget = null] = name.split(' ');
      return { code, budget, count };
    }),
    approvals: approvalsOf(approvals),
  };
}

export async function listTenants(
  storage: Storage,
  { cursor = '', starts_with = '', limit }: Input<'listTenants'>,
): Promise<Page<TenantSummary>> {
  const sql = sqlOn(storage.database);
  const page = toPage(
    await listTenantSettings(sql, cursor, starts_with, limit + 1),
    limit,
    ({ tenant_id }) => tenant_id,
  );
  await updateTotals(
    storage,
    page.items.map(({ tenant_id }) => tenant_id),
  );
  const nowMs = (storage.clock ?? Date.now)();
  const daysByZone = new Map(
    [...new Set(page.items.map(({ time_zone }) => time_zone))].map((zone) => [zone, lastDays(30, zone, nowMs)]),
  );
  const spans = page.items.map(({ tenant_id, time_zone }) => {
    const days = daysByZone.get(time_zone) ?? [];
    return { tenant_id, first_day: days[0] ?? '', today: days.at(-1) ?? '' };
  });
  const spend = await spendOfTenants(sql, spans);
  const items = page.items.map(({ tenant_id: id, time_zone, frozen, created_at_ms }, index) => ({
    id,
    time_zone,
    frozen,
    ...(spend[index] as (typeof spend)[number]),
    created_at: toTimestamp(created_at_ms),
  }));
  return { ...page, items };
}
