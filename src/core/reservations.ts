// The commands that reserve, settle and release.
import type { Input } from '../api/operations.ts';
import type { Reservation } from '../api/reservations.ts';
import { type Amounts, formatUsd, statedAmounts, toQuantities, unitsOf } from './amounts.ts';
import type { Draft } from './draft.ts';
import { canonical } from './hashing.ts';
import { type Principal, canReach } from './identity.ts';
import { type HoldEnding, endHold, openHold, seekAdmission } from './ledger.ts';
import { currentPolicy, policyAt } from './policy.ts';
import { priceBound, priceUsage } from './prices/index.ts';
import type { ReservationRecord, RunRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, isRefusal, notFound, refuse } from './refusal.ts';
import { checkDispatch, findRun } from './run-lifecycle.ts';
import { SECOND_MS, toTimestamp } from './time.ts';

const DEFAULT_TTL_SECONDS = 300;

export function reservationView(reservation: ReservationRecord): Reservation {
  const { id, run_id, action_id, state, estimate, actual, model, provider_request_id } = reservation;
  return {
    id,
    run_id,
    action_id,
    state,
    usd: formatUsd((actual ?? estimate).usd ?? 0n),
    estimate: toQuantities(estimate),
    actual: actual && toQuantities(actual),
    model,
    provider_request_id,
    created_at: toTimestamp(reservation.created_at_ms),
  };
}

export function findReservation(draft: Draft, principal: Principal, id: string): Refusable<ReservationRecord> {
  const reservation = draft.find('reservations', id);
  if (!reservation) return notFound('reservation');
  const { run_id, action_id } = reservation;
  if (principal.kind === 'host' && !(run_id && canReach(principal, draft.get('runs', run_id)))) {
    return notFound('reservation');
  }
  draft.subject = { run_id, action_id };
  return reservation;
}

function estimateOf(draft: Draft, input: Input<'reserve'>): Refusable<Amounts> {
  const stated = statedAmounts(input);
  const { model, input_tokens, max_output_tokens, service_tier } = input;
  if (model === undefined) {
    if ((input_tokens ?? max_output_tokens ?? service_tier) !== undefined) {
      return invalid('model', 'is required with input_tokens, max_output_tokens or service_tier');
    }
    return unitsOf(stated).length > 0 ? stated : invalid('usd', 'is required, unless a model or another unit is given');
  }
  if (stated.usd ?? stated.tokens) return invalid(stated.usd ? 'usd' : 'tokens', 'cannot be given with a model');
  if (input_tokens === undefined) return invalid('input_tokens', 'is required with a model');
  if (max_output_tokens === undefined) return invalid('max_output_tokens', 'is required with a model');
  const call = { policy: currentPolicy(draft), model, serviceTier: service_tier ?? null, atMs: draft.nowMs };
  const bound = priceBound(call, input_tokens, max_output_tokens);
  return isRefusal(bound) ? bound : { ...stated, ...bound };
}

/** Refuses an attempt past the first one and the run's retries. */
export function checkRetries(run: RunRecord, attemptsSoFar: number): Refusal | undefined {
  const { retries } = run.limits;
  if (retries === null || attemptsSoFar <= retries) return undefined;
  const facts = {
    budget: 'run.retries',
    unit: 'retries',
    limit: retries,
    remaining: 0,
    resets_at: null,
    run_id: run.id,
  };
  return refuse(
    'budget_exceeded',
    `The budget "run.retries" allows ${retries} for each operation, and none is left.`,
    facts,
  );
}

function countAttempt(draft: Draft, run: RunRecord, operationId: string): Refusable<number> {
  const id = `${run.id}/${operationId}`;
  const attempts = draft.find('operations', id)?.attempts ?? 0;
  const refusal = checkRetries(run, attempts);
  return refusal ?? draft.put('operations', { tenant_id: draft.tenantId, id, attempts: attempts + 1 }).attempts;
}

export function reserve(draft: Draft, input: Input<'reserve'>, principal: Principal): Refusable<Reservation> {
  const found = findRun(draft, principal, input.run_id);
  const run = isRefusal(found) ? found : checkDispatch(draft, principal, found);
  if (isRefusal(run)) return run;
  const estimate = estimateOf(draft, input);
  if (isRefusal(estimate)) return estimate;
  const admission = seekAdmission(draft, run, estimate);
  if (isRefusal(admission)) return admission;
  const attempt = input.operation_id === undefined ? undefined : countAttempt(draft, run, input.operation_id);
  if (isRefusal(attempt)) return attempt;

  const { model, service_tier, ttl_seconds = DEFAULT_TTL_SECONDS } = input;
  const hold = openHold(draft, admission, { model, service_tier, due_at_ms: draft.nowMs + ttl_seconds * SECOND_MS });
  const view = reservationView(hold);
  const { id: reservation_id, policy_version } = hold;
  draft.emit('reservation.reserved', hold, { reservation_id, model, estimate: view.estimate, attempt, policy_version });
  return view;
}

function end(
  draft: Draft,
  reservation: ReservationRecord,
  ending: HoldEnding,
  reason?: string,
): Refusable<Reservation> {
  if (reservation.action_id !== null) {
    return refuse('wrong_state', "This reservation ends with its action's outcome.", {
      action_id: reservation.action_id,
    });
  }
  const isRepeat =
    reservation.state === ending.state &&
    (ending.state !== 'settled' || canonical(ending.actual) === canonical(reservation.actual ?? {}));
  if (isRepeat) return reservationView(reservation);
  // A late bill can still settle a released reservation.
  if (reservation.state === 'settled' || (reservation.state === 'released' && ending.state !== 'settled')) {
    return refuse('wrong_state', `The reservation is already ${reservation.state}.`, { state: reservation.state });
  }
  const view = reservationView(endHold(draft, reservation, ending));
  draft.emit(`reservation.${ending.state}`, reservation, {
    reservation_id: view.id,
    model: view.model ?? undefined,
    estimate: view.estimate,
    actual: view.actual ?? undefined,
    provider_request_id: view.provider_request_id ?? undefined,
    latency_ms: draft.nowMs - reservation.created_at_ms,
    reason,
  });
  return view;
}

/** A unit that the report leaves out is charged at its estimate. */
function actualOf(draft: Draft, reservation: ReservationRecord, input: Input<'settle'>): Refusable<Amounts> {
  const stated = statedAmounts(input);
  const { estimate, model } = reservation;
  if (input.usage === undefined) {
    const lacksCost = estimate.usd !== undefined && stated.usd === undefined;
    return lacksCost ? invalid('usd', 'is required, unless usage is given') : { ...estimate, ...stated };
  }
  if (stated.usd ?? stated.tokens) return invalid(stated.usd ? 'usd' : 'tokens', 'cannot be given with usage');
  if (model === null) return invalid('usage', 'needs a reservation that names a model: give usd instead');
  const policy = policyAt(draft, reservation.policy_version);
  const serviceTier = input.usage.service_tier ?? reservation.service_tier;
  const priced = priceUsage({ policy, model, serviceTier, atMs: reservation.created_at_ms }, input.usage);
  return isRefusal(priced) ? priced : { ...estimate, ...stated, ...priced };
}

export function settle(draft: Draft, input: Input<'settle'>, principal: Principal): Refusable<Reservation> {
  const reservation = findReservation(draft, principal, input.reservation_id);
  if (isRefusal(reservation)) return reservation;
  const actual = actualOf(draft, reservation, input);
  if (isRefusal(actual)) return actual;
  return end(draft, reservation, { state: 'settled', actual, provider_request_id: input.provider_request_id ?? null });
}

const endAs =
  (state: 'released' | 'unknown') =>
  (draft: Draft, input: Input<'release'>, principal: Principal): Refusable<Reservation> => {
    const reservation = findReservation(draft, principal, input.reservation_id);
    return isRefusal(reservation) ? reservation : end(draft, reservation, { state });
  };

export const release = endAs('released');
export const markUnknown = endAs('unknown');

export function resolveReservation(
  draft: Draft,
  input: Input<'resolveReservation'>,
  principal: Principal,
): Refusable<Reservation> {
  const reservation = findReservation(draft, principal, input.reservation_id);
  if (isRefusal(reservation)) return reservation;
  const { state, estimate } = reservation;
  if (state !== 'unknown') return refuse('wrong_state', `The reservation is ${state}, not unknown.`, { state });
  if (input.state === 'settled') {
    return end(
      draft,
      reservation,
      { state: 'settled', actual: { ...estimate, ...statedAmounts(input) } },
      input.reason,
    );
  }
  if (input.usd !== undefined) return invalid('usd', 'cannot be given when releasing');
  return end(draft, reservation, { state: 'released' }, input.reason);
}

export function tickReservation(draft: Draft, reservation: ReservationRecord): void {
  end(draft, reservation, { state: 'unknown' }, 'Nobody reported back in time.');
}
