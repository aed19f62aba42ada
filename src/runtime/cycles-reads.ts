// The Cycles protocol's reads.
import { type CyclesInput, type CyclesUnit, SCOPE_LEVELS } from '../api/cycles.ts';
import type { Labels } from '../api/values.ts';
import { allBudgets, allowanceOf } from '../core/budgets.ts';
import { checkTenant, cyclesUnitOf } from '../core/cycles/scopes.ts';
import {
  type CyclesHold,
  METADATA_PARTS,
  balanceView,
  expired,
  findHold,
  holdView,
  metadataId,
  statusOf,
} from '../core/cycles/views.ts';
import { receiptId } from '../core/receipts.ts';
import type { BudgetRecord, ReservationRecord } from '../core/records.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { own } from '../core/validation.ts';
import { listAllowanceValues, scanReservations } from '../store/queries.ts';
import type { Snapshot } from '../store/reader.ts';

/** How many reservations one page looks at. A page with rare filters may come back short, with a cursor. */
const MAX_SCANNED = 2000;

const NARROWER_LEVELS = SCOPE_LEVELS.filter((level) => level !== 'tenant');

const pageEnd = (cursor: string | undefined): object => ({ next_cursor: cursor, has_more: cursor !== undefined });

export const cyclesGet = (
  snapshot: Snapshot,
  { reservation_id }: CyclesInput<'cyclesGet'>,
): Promise<Refusable<object>> =>
  snapshot.view((draft) => {
    const hold = findHold(draft, reservation_id);
    if (isRefusal(hold)) return hold;
    return statusOf(hold, draft.nowMs) === 'EXPIRED' ? expired() : holdView(draft, hold, METADATA_PARTS);
  });

function isWithin(atMs: number | null, fromMs: number | undefined, toMs: number | undefined): boolean {
  if (fromMs === undefined && toMs === undefined) return true;
  return atMs !== null && atMs >= (fromMs ?? -Infinity) && atMs <= (toMs ?? Infinity);
}

function isWanted(hold: ReservationRecord, query: CyclesInput<'cyclesList'>, nowMs: number): hold is CyclesHold {
  const { cycles } = hold;
  return (
    cycles !== null &&
    (query.status === undefined || query.status === statusOf(hold, nowMs)) &&
    NARROWER_LEVELS.every((level) => query[level] === undefined || query[level] === cycles.subject[level]) &&
    isWithin(hold.created_at_ms, query.from, query.to) &&
    isWithin(cycles.expires_at_ms, query.expires_from, query.expires_to) &&
    isWithin(hold.finalized_at_ms, query.finalized_from, query.finalized_to)
  );
}

const findByKey = (snapshot: Snapshot, key: string): Promise<ReservationRecord[]> =>
  snapshot.view((draft) => {
    const { answer } = draft.find('receipts', receiptId(['cyclesReserve'], key)) ?? {};
    const id = (answer as { result: { reservation_id?: string } } | undefined)?.result.reservation_id;
    return id === undefined ? [] : [draft.get('reservations', id)];
  });

export async function cyclesList(snapshot: Snapshot, query: CyclesInput<'cyclesList'>): Promise<Refusable<object>> {
  const foreign = await snapshot.view((draft) => checkTenant(draft, query.tenant));
  if (foreign) return foreign;
  const { idempotency_key, status, limit } = query;
  const scanned = await (idempotency_key === undefined
    ? scanReservations(
        snapshot,
        { ...query, unsettledOnly: status !== undefined && status !== 'COMMITTED' },
        MAX_SCANNED,
      )
    : findByKey(snapshot, idempotency_key));
  const parts = METADATA_PARTS.filter((part) => query.include.split(',').some((name) => name.trim() === part));
  return snapshot.view((draft) => {
    const wanted = scanned.filter((hold) => isWanted(hold, query, draft.nowMs));
    const page = wanted.slice(0, limit);
    draft.need(
      'payloads',
      page.flatMap(({ id }) => parts.map((part) => metadataId(id, part))),
    );
    const last = wanted.length > limit ? page.at(-1) : scanned[MAX_SCANNED - 1];
    return { reservations: page.map((hold) => holdView(draft, hold, parts)), ...pageEnd(last?.id) };
  });
}

interface Listed {
  budget: BudgetRecord;
  unit: CyclesUnit;
  value: string;
}

/** The values of a budget's `each` label that the filter asks for, after the one that the last page ended on. */
async function valuesOf(
  snapshot: Snapshot,
  budget: BudgetRecord,
  query: CyclesInput<'cyclesBalances'>,
  after: string | undefined,
): Promise<string[]> {
  const { each_label, match_labels } = budget;
  const filter: Labels = Object.fromEntries(
    NARROWER_LEVELS.flatMap((level) => (query[level] ? [[level, query[level]]] : [])),
  );
  if (
    Object.keys(filter).some(
      (level) => (match_labels[level] ?? (level === each_label && filter[level])) !== filter[level],
    )
  )
    return [];
  const only = each_label === null ? '' : own(filter, each_label);
  if (only !== undefined) return after === undefined ? [only] : [];
  return listAllowanceValues(snapshot, budget, after, query.limit + 1);
}

export async function cyclesBalances(
  snapshot: Snapshot,
  query: CyclesInput<'cyclesBalances'>,
): Promise<Refusable<object>> {
  const budgets = await snapshot.view((draft) => checkTenant(draft, query.tenant) ?? allBudgets(draft));
  if (isRefusal(budgets)) return budgets;
  const [, afterName = '', afterValue] = /^([^/]*)\/(.*)$/s.exec(query.cursor ?? '') ?? [];
  const listed: Listed[] = [];
  for (const budget of budgets.toSorted((a, b) => (a.id < b.id ? -1 : 1))) {
    const unit = cyclesUnitOf(budget.unit);
    if (!unit || budget.id < afterName || listed.length > query.limit) continue;
    const values = await valuesOf(snapshot, budget, query, budget.id === afterName ? afterValue : undefined);
    listed.push(...values.map((value) => ({ budget, unit, value })));
  }
  const page = listed.slice(0, query.limit);
  const last = listed.length > query.limit ? page.at(-1) : undefined;
  return snapshot.view((draft) => {
    draft.need(
      'balances',
      page.map(({ budget, value }) => allowanceOf(draft, budget, value).balanceId),
    );
    const balances = page.map(({ budget, unit, value }) => {
      const labels = { ...budget.match_labels, ...(budget.each_label !== null && { [budget.each_label]: value }) };
      return balanceView(draft, allowanceOf(draft, budget, value), labels, unit);
    });
    return { balances, ...pageEnd(last && `${last.budget.id}/${last.value}`) };
  });
}
