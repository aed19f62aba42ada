// The Cycles protocol's commands: reservations that belong to no run, on the same ledger as the rest.
import { type Amount, type CyclesInput, MAX_TTL_MS } from '../../api/cycles.ts';
import { admit } from '../admission.ts';
import { toQuantities } from '../../api/amounts.ts';
import { capsOf } from '../caps.ts';
import type { Draft } from '../draft.ts';
import { openHold, recordSpend } from '../ledger.ts';
import { policyVersions } from '../policy.ts';
import { type Refusable, isRefusal, refuse } from '../refusal.ts';
import { endReservation, expireReservation } from '../reservations.ts';
import { decisionOf } from '../reserve.ts';
import { scopeOfSubject, scopePaths, toAmounts } from './scopes.ts';
import {
  type CyclesHold,
  type MetadataPart,
  amountIn,
  capsView,
  denialCode,
  expired,
  findHold,
  metadataId,
  statusOf,
} from './views.ts';

export interface TimeLeft {
  reservation_id?: string;
  expires_at_ms?: number;
  remaining_ttl_ms?: number;
}

type Reported = Pick<CyclesInput<'cyclesCommit'>, 'metrics' | 'metadata'>;

/** Metadata may hold personal data, so it is private. */
function keepMetadata(draft: Draft, id: string, part: MetadataPart, { metadata, metrics }: Reported): void {
  if (metadata ?? metrics?.custom) draft.putPayload(metadataId(id, part), { metadata, metrics: metrics?.custom });
}

const safeMetrics = ({ metrics }: Reported): object | undefined => metrics && { ...metrics, custom: undefined };

export function cyclesDecide(
  draft: Draft,
  { subject, action, estimate }: CyclesInput<'cyclesDecide'>,
): Refusable<object> {
  const scope = scopeOfSubject(draft, subject, estimate);
  if (isRefusal(scope) && scope.problem.code !== 'not_found') return scope;
  const admission = isRefusal(scope) ? scope : admit(draft, scope, toAmounts(estimate));
  const denial = isRefusal(admission) ? admission.problem : undefined;
  const caps = isRefusal(admission) ? undefined : capsOf(draft, admission.scope);
  const decision = denial ? 'DENY' : decisionOf(caps);
  const evidence = {
    decision,
    action,
    estimate: toQuantities(toAmounts(estimate)),
    caps,
    code: denial?.code,
    reason: denial?.detail,
  };
  draft.emit('request.dry_run', {}, { ...evidence, ...policyVersions(draft) });
  return {
    decision,
    caps: caps && capsView(caps),
    reason_code: denial && (denialCode(denial) ?? 'BUDGET_NOT_FOUND'),
    affected_scopes: scopePaths(subject),
  };
}

export function cyclesReserve(
  draft: Draft,
  input: CyclesInput<'cyclesReserve'>,
): Refusable<TimeLeft & { scope_path?: string }> {
  if (input.dry_run) {
    const decided = cyclesDecide(draft, input);
    return isRefusal(decided) ? decided : { ...decided, scope_path: scopePaths(input.subject).at(-1) };
  }
  const { idempotency_key, subject, action, estimate, ttl_ms, overage_policy } = input;
  const scope = scopeOfSubject(draft, subject, estimate);
  const admission = isRefusal(scope) ? scope : admit(draft, scope, toAmounts(estimate));
  if (isRefusal(admission)) return admission;

  const caps = capsOf(draft, admission.scope);
  const expires_at_ms = draft.nowMs + ttl_ms;
  const cycles = { idempotency_key, subject, action, unit: estimate.unit, overage_policy, expires_at_ms };
  // A commit is still in time in the last millisecond of the grace period.
  const { id: reservation_id } = openHold(draft, admission, {
    cycles,
    due_at_ms: expires_at_ms + input.grace_period_ms + 1,
  });
  keepMetadata(draft, reservation_id, 'metadata', input);
  draft.emit(
    'reservation.reserved',
    {},
    { reservation_id, action, estimate: toQuantities(admission.amounts), caps, ...policyVersions(draft) },
  );
  const affected_scopes = scopePaths(subject);
  const answer = {
    decision: decisionOf(caps),
    reservation_id,
    reserved: estimate,
    expires_at_ms,
    remaining_ttl_ms: ttl_ms,
    scope_path: affected_scopes.at(-1),
    affected_scopes,
    caps: caps && capsView(caps),
  };
  return answer;
}

/** Time left is an observation, so a repeat measures it again. */
export function withTimeLeft(draft: Draft, input: object, first: TimeLeft): TimeLeft {
  const id = first.reservation_id ?? (input as TimeLeft).reservation_id;
  if (id === undefined || first.expires_at_ms === undefined) return first;
  const isActive = statusOf(draft.get('reservations', id), draft.nowMs) === 'ACTIVE';
  return { ...first, remaining_ttl_ms: isActive ? Math.max(0, first.expires_at_ms - draft.nowMs) : 0 };
}

/** An expired hold is still open while its money is reserved, so that a late report can end it. */
function findOpenHold(draft: Draft, id: string): Refusable<CyclesHold> {
  const found = findHold(draft, id);
  if (isRefusal(found)) return found;
  const status = statusOf(found, draft.nowMs);
  if (status === 'ACTIVE') return found;
  if (status !== 'EXPIRED')
    return refuse('wrong_state', `The reservation is already ${status}.`, { state: found.state });
  if (found.state === 'reserved') draft.asSystem(() => expireReservation(draft, found));
  const hold = draft.get('reservations', id) as CyclesHold;
  return hold.state === 'released' ? expired() : hold;
}

export function cyclesCommit(draft: Draft, input: CyclesInput<'cyclesCommit'>): Refusable<object> {
  const hold = findOpenHold(draft, input.reservation_id);
  if (isRefusal(hold)) return hold;
  const { actual } = input;
  const { unit, amount: reserved } = amountIn(hold.cycles.unit, hold.estimate);
  if (actual.unit !== unit) {
    return refuse('unit_mismatch', `The reservation is in ${unit}.`, {
      requested_unit: actual.unit,
      expected_units: [unit],
    });
  }
  if (actual.amount > reserved && hold.cycles.overage_policy === 'REJECT') {
    const detail = `The commit of ${actual.amount} is above the ${reserved} reserved, and its overage policy is REJECT.`;
    return refuse('budget_exceeded', detail, { requested: actual.amount, remaining: reserved });
  }
  endReservation(draft, hold, { state: 'settled', actual: toAmounts(actual) }, { metrics: safeMetrics(input) });
  keepMetadata(draft, hold.id, 'committed_metadata', input);
  const released: Amount | undefined =
    reserved > actual.amount ? { unit, amount: reserved - actual.amount } : undefined;
  return { status: 'COMMITTED', charged: actual, released };
}

export function cyclesRelease(
  draft: Draft,
  { reservation_id, reason }: CyclesInput<'cyclesRelease'>,
): Refusable<object> {
  const hold = findOpenHold(draft, reservation_id);
  if (isRefusal(hold)) return hold;
  endReservation(draft, hold, { state: 'released' }, { reason });
  return { status: 'RELEASED', released: amountIn(hold.cycles.unit, hold.estimate) };
}

export function cyclesExtend(
  draft: Draft,
  { reservation_id, extend_by_ms }: CyclesInput<'cyclesExtend'>,
): Refusable<TimeLeft & object> {
  const hold = findOpenHold(draft, reservation_id);
  if (isRefusal(hold)) return hold;
  const { cycles, due_at_ms } = hold;
  if (due_at_ms === null || draft.nowMs > cycles.expires_at_ms) return expired();
  const expires_at_ms = Math.min(cycles.expires_at_ms + extend_by_ms, draft.nowMs + MAX_TTL_MS);
  draft.put('reservations', {
    ...hold,
    cycles: { ...cycles, expires_at_ms },
    due_at_ms: due_at_ms + expires_at_ms - cycles.expires_at_ms,
  });
  draft.emit('reservation.extended', {}, { reservation_id, expires_at_ms });
  const answer = { status: 'ACTIVE', expires_at_ms, remaining_ttl_ms: expires_at_ms - draft.nowMs };
  return answer;
}

/** Spend that has happened is recorded in full, unless the caller asks to be refused. */
export function cyclesRecord(draft: Draft, input: CyclesInput<'cyclesRecord'>): Refusable<object> {
  const { subject, action, actual } = input;
  const scope = scopeOfSubject(draft, subject, actual);
  if (isRefusal(scope)) return scope;
  const amounts = toAmounts(actual);
  const admission = input.overage_policy === 'REJECT' && admit(draft, { ...scope, frozen: undefined }, amounts);
  if (isRefusal(admission)) return admission;
  const { id } = recordSpend(draft, scope, amounts, {});
  keepMetadata(draft, id, 'metadata', input);
  draft.emit(
    'reservation.settled',
    {},
    { reservation_id: id, agent: subject.agent, action, actual: toQuantities(amounts), metrics: safeMetrics(input) },
  );
  return { status: 'APPLIED', event_id: id, charged: actual };
}
