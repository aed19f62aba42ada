// The commands that end a reservation.
import type { Input } from '../api/operations.ts';
import type { Reservation } from '../api/reservations.ts';
import { type Amounts, addAmounts, formatUsd, statedAmounts, toQuantities } from '../api/amounts.ts';
import type { Draft } from './draft.ts';
import { canonical } from './hashing.ts';
import { heldFor, hostedFees } from './hosted-tools.ts';
import { type Principal, canReach } from './identity.ts';
import { type HoldEnding, endHold } from './ledger.ts';
import { currentPolicy } from './policy.ts';
import { priceUsage } from './prices/index.ts';
import type { ReservationRecord } from './records.ts';
import { type Refusable, invalid, isRefusal, notFound, refuse } from './refusal.ts';
import { toTimestamp } from './time.ts';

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
  if ('runId' in principal && !(run_id && canReach(principal, draft.get('runs', run_id)))) {
    return notFound('reservation');
  }
  draft.subject = { run_id, action_id };
  return reservation;
}

/** Ends a hold and records it. */
export function endReservation(
  draft: Draft,
  reservation: ReservationRecord,
  ending: HoldEnding,
  evidence?: object,
): ReservationRecord {
  const { id: reservation_id, model, estimate, created_at_ms } = reservation;
  const settlement = ending.state === 'settled' ? ending : undefined;
  draft.emit(`reservation.${ending.state}`, reservation, {
    reservation_id,
    agent: reservation.labels.agent,
    model: model ?? undefined,
    estimate: toQuantities(estimate),
    actual: settlement && toQuantities(settlement.actual),
    provider_request_id: settlement?.provider_request_id ?? undefined,
    latency_ms: draft.nowMs - created_at_ms,
    ...evidence,
  });
  return endHold(draft, reservation, ending);
}

function end(
  draft: Draft,
  reservation: ReservationRecord,
  ending: HoldEnding,
  evidence?: object,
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
  return reservationView(endReservation(draft, reservation, ending, evidence));
}

/** A unit that the report leaves out is charged at its estimate. */
function actualOf(draft: Draft, reservation: ReservationRecord, input: Input<'settle'>): Refusable<Amounts> {
  const stated = statedAmounts(input);
  const { estimate, model, hosted } = reservation;
  if (input.usage === undefined) {
    const lacksCost = estimate.usd !== undefined && stated.usd === undefined;
    return lacksCost ? invalid('usd', 'is required, unless usage is given') : { ...estimate, ...stated };
  }
  if (stated.usd ?? stated.tokens) return invalid(stated.usd ? 'usd' : 'tokens', 'cannot be given with usage');
  if (model === null) return invalid('usage', 'needs a reservation that names a model: give usd instead');
  const serviceTier = input.usage.service_tier ?? reservation.service_tier;
  const priced = priceUsage(
    { prices: reservation.prices ?? undefined, model, serviceTier, atMs: reservation.created_at_ms },
    input.usage,
  );
  if (isRefusal(priced)) return priced;
  const fees = hostedFees(hosted, input.usage);
  if (isRefusal(fees)) return fees;
  const withoutFees = hosted ? addAmounts(estimate, heldFor(hosted.costs, hosted.calls), -1n) : estimate;
  return addAmounts({ ...withoutFees, ...stated, ...priced }, fees);
}

export function settle(draft: Draft, input: Input<'settle'>, principal: Principal): Refusable<Reservation> {
  const reservation = findReservation(draft, principal, input.reservation_id);
  if (isRefusal(reservation)) return reservation;
  const actual = actualOf(draft, reservation, input);
  if (isRefusal(actual)) return actual;
  const ending: HoldEnding = { state: 'settled', actual, provider_request_id: input.provider_request_id ?? null };
  const hosted_tool_calls = input.usage?.hosted_tool_calls;
  const fees = Object.entries(reservation.hosted?.costs ?? {}).map(([name, { usd = '0' }]) => [name, formatUsd(usd)]);
  return end(draft, reservation, ending, {
    hosted_tool_calls,
    hosted_fees: hosted_tool_calls && Object.fromEntries(fees),
  });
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
      { reason: input.reason },
    );
  }
  if (input.usd !== undefined) return invalid('usd', 'cannot be given when releasing');
  return end(draft, reservation, { state: 'released' }, { reason: input.reason });
}

export function expireReservation(draft: Draft, reservation: ReservationRecord): void {
  const isFreed = reservation.cycles !== null && currentPolicy(draft).release_on_expiry === true;
  const ending: HoldEnding = isFreed ? { state: 'released', finalized_at_ms: null } : { state: 'unknown' };
  endReservation(draft, reservation, ending, { reason: 'Nobody reported back in time.' });
}
