// Holds and their endings. Every change to a balance is made here, together with its reservation.
import type { ReservationState } from '../api/reservations.ts';
import type { Admission, Scope } from './admission.ts';
import { type Amounts, addAmounts, amountOf, toQuantity } from '../api/amounts.ts';
import { budgetOfBalance, limitOf } from './budgets.ts';
import type { Draft } from './draft.ts';
import type { BalanceRecord, ReservationRecord } from './records.ts';
import type { Refusal } from './refusal.ts';

export const emptyBalance = (draft: Draft, id: string): BalanceRecord => ({
  tenant_id: draft.tenantId,
  id,
  settled: {},
  reserved: {},
  in_flight: 0,
});

const isHeld = (state: ReservationState | undefined): boolean => state === 'reserved' || state === 'unknown';

// On settled amounts, which only grow, so each threshold is crossed once in a window.
function noteThresholds(draft: Draft, before: BalanceRecord, after: BalanceRecord): void {
  const { budget, value = '' } = budgetOfBalance(draft, after.id) ?? {};
  if (!budget) return;
  const { id: name, unit } = budget;
  const limit = limitOf(draft, budget, value);
  const [was, settled] = [amountOf(before.settled, unit), amountOf(after.settled, unit)];
  for (const percent of budget.thresholds) {
    const threshold = limit * BigInt(percent);
    if (settled * 100n < threshold) return;
    if (was * 100n >= threshold) continue;
    const amounts = { limit: toQuantity(unit, limit), settled: toQuantity(unit, settled) };
    draft.emit('budget.threshold_crossed', {}, { budget: name, value: value || undefined, percent, unit, ...amounts });
  }
}

/** Saves a reservation and moves its balances by the difference, so that the two cannot disagree. */
function post(draft: Draft, before: ReservationState | undefined, reservation: ReservationRecord): ReservationRecord {
  const { state, estimate, actual, balance_ids, run_id } = reservation;
  draft.need('balances', balance_ids);
  const heldChange = isHeld(state) ? 1n : -1n;
  const inFlightChange = Number(state === 'reserved') - Number(before === 'reserved');
  for (const id of balance_ids) {
    const was = draft.find('balances', id) ?? emptyBalance(draft, id);
    const balance = draft.put('balances', {
      tenant_id: was.tenant_id,
      id,
      settled: actual ? addAmounts(was.settled, actual) : was.settled,
      reserved: isHeld(state) === isHeld(before) ? was.reserved : addAmounts(was.reserved, estimate, heldChange),
      in_flight: was.in_flight + inFlightChange,
    });
    if (actual) noteThresholds(draft, was, balance);
  }
  if (run_id !== null) draft.stirredRunIds.add(run_id);
  return draft.put('reservations', reservation);
}

type Terms = Partial<
  Pick<ReservationRecord, 'action_id' | 'model' | 'service_tier' | 'prices' | 'hosted' | 'cycles' | 'due_at_ms'>
>;

function newReservation(draft: Draft, scope: Scope, estimate: Amounts, terms: Terms): ReservationRecord {
  return {
    tenant_id: draft.tenantId,
    id: draft.environment.newId('res'),
    run_id: scope.runId,
    action_id: terms.action_id ?? null,
    labels: scope.labels,
    state: 'reserved',
    estimate,
    actual: null,
    balance_ids: scope.balanceIds,
    model: terms.model ?? null,
    service_tier: terms.service_tier ?? null,
    prices: terms.prices ?? null,
    hosted: terms.hosted ?? null,
    cycles: terms.cycles ?? null,
    provider_request_id: null,
    created_at_ms: draft.nowMs,
    finalized_at_ms: null,
    due_at_ms: terms.due_at_ms ?? null,
  };
}

/** Records what observed budgets would have denied. */
export function noteObserved(draft: Draft, observed: Refusal[], reservation: ReservationRecord): void {
  for (const { evidence } of observed) {
    draft.emit('budget.would_deny', reservation, { ...evidence, reservation_id: reservation.id });
  }
}

export function openHold(draft: Draft, admission: Admission, terms: Terms): ReservationRecord {
  const hold = post(draft, undefined, newReservation(draft, admission.scope, admission.amounts, terms));
  // A claim counts no further call, so an observed count of calls has already had its say.
  noteObserved(
    draft,
    admission.observed.filter(({ problem }) => problem.unit !== 'tool_calls' || hold.action_id === null),
    hold,
  );
  return hold;
}

/** Records what has already been used, whether or not it fits. */
export function recordSpend(draft: Draft, scope: Scope, actual: Amounts, terms: Terms): ReservationRecord {
  const reservation = newReservation(draft, scope, actual, terms);
  return post(draft, undefined, { ...reservation, state: 'settled', actual, finalized_at_ms: draft.nowMs });
}

export type HoldEnding =
  | { state: 'unknown' }
  /** A hold that only ran out of time was finalized by nobody. */
  | { state: 'released'; finalized_at_ms?: null }
  | { state: 'settled'; actual: Amounts; provider_request_id?: string | null };

export function endHold(draft: Draft, reservation: ReservationRecord, ending: HoldEnding): ReservationRecord {
  if (reservation.state === 'settled') throw new Error(`${reservation.id} is already settled`);
  const finalized_at_ms = ending.state === 'unknown' ? null : draft.nowMs;
  return post(draft, reservation.state, { ...reservation, finalized_at_ms, due_at_ms: null, ...ending });
}
