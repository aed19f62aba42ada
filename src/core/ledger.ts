// Holds and their endings. Every change to a balance is made here, together with its reservation.
import type { ReservationState } from '../api/reservations.ts';
import type { Labels } from '../api/values.ts';
import { type Amounts, addAmounts } from './amounts.ts';
import { admit, budgetAllowances, runAllowances, runBalanceId } from './budgets.ts';
import type { Draft } from './draft.ts';
import { settingsOf } from './policy.ts';
import type { BalanceRecord, ReservationRecord, RunRecord } from './records.ts';
import type { Refusable } from './refusal.ts';

/** Proof that these amounts fit every allowance, and the only way to a hold. */
export interface Admission {
  amounts: Amounts;
  balanceIds: string[];
  run: RunRecord;
}

export const lineageOf = (draft: Draft, run: RunRecord): RunRecord[] => [
  run,
  ...draft.getAll('runs', run.ancestor_ids).reverse(),
];

export function seekAdmission(draft: Draft, run: RunRecord, amounts: Amounts): Refusable<Admission> {
  const lineage = lineageOf(draft, run);
  const labelSets: Labels[] = lineage.map(({ labels }) => labels);
  const budgets = budgetAllowances(draft, labelSets);
  const balanceIds = [...lineage.map(({ id }) => runBalanceId(id)), ...budgets.map(({ balanceId }) => balanceId)];
  draft.need('balances', balanceIds);
  const allowances = [...lineage.flatMap((member) => runAllowances(member, amounts)), ...budgets];
  return admit(draft, allowances, amounts) ?? { amounts, balanceIds, run };
}

export const emptyBalance = (draft: Draft, id: string): BalanceRecord => ({
  tenant_id: draft.tenantId,
  id,
  settled: {},
  reserved: {},
  in_flight: 0,
});

const NOTHING: Amounts = {};

const heldBy = (reservation: ReservationRecord | null): Amounts =>
  reservation?.state === 'reserved' || reservation?.state === 'unknown' ? reservation.estimate : NOTHING;

/** Saves a reservation and moves its balances by the difference, so that the two cannot disagree. */
function post(draft: Draft, before: ReservationRecord | null, after: ReservationRecord): ReservationRecord {
  draft.need('balances', after.balance_ids);
  const inFlightChange = Number(after.state === 'reserved') - Number(before?.state === 'reserved');
  for (const id of after.balance_ids) {
    const balance = draft.find('balances', id) ?? emptyBalance(draft, id);
    draft.put('balances', {
      ...balance,
      settled: after.actual ? addAmounts(balance.settled, after.actual) : balance.settled,
      reserved: addAmounts(addAmounts(balance.reserved, heldBy(before), -1n), heldBy(after)),
      in_flight: balance.in_flight + inFlightChange,
    });
  }
  if (after.run_id !== null) draft.stirredRunIds.add(after.run_id);
  return draft.put('reservations', after);
}

type HoldTerms = Pick<ReservationRecord, 'due_at_ms'> &
  Partial<Pick<ReservationRecord, 'action_id' | 'labels' | 'model' | 'service_tier'>>;

export function openHold(draft: Draft, admission: Admission, terms: HoldTerms): ReservationRecord {
  return post(draft, null, {
    tenant_id: draft.tenantId,
    id: draft.environment.newId('res'),
    run_id: admission.run.id,
    action_id: terms.action_id ?? null,
    labels: terms.labels ?? admission.run.labels,
    state: 'reserved',
    estimate: admission.amounts,
    actual: null,
    balance_ids: admission.balanceIds,
    model: terms.model ?? null,
    service_tier: terms.service_tier ?? null,
    policy_version: settingsOf(draft).policy_version,
    provider_request_id: null,
    created_at_ms: draft.nowMs,
    due_at_ms: terms.due_at_ms,
  });
}

export type HoldEnding =
  | { state: Exclude<ReservationState, 'reserved' | 'settled'> }
  | { state: 'settled'; actual: Amounts; provider_request_id?: string | null };

export function endHold(draft: Draft, reservation: ReservationRecord, ending: HoldEnding): ReservationRecord {
  if (reservation.state === 'settled') throw new Error(`${reservation.id} is already settled`);
  return post(draft, reservation, { ...reservation, ...ending, due_at_ms: null });
}
