// What an attempt did, and what that does to its holds.
import type { Action, Outcome } from '../../api/actions.ts';
import type { Input } from '../../api/operations.ts';
import { parseUsd, toQuantities } from '../../api/amounts.ts';
import type { Draft } from '../draft.ts';
import type { Principal } from '../identity.ts';
import { endHold } from '../ledger.ts';
import type { ActionRecord } from '../records.ts';
import { type Refusable, invalid, isRefusal, refuse } from '../refusal.ts';
import { isOpen } from '../run-clock.ts';
import { becomeUnknown, holdInDoubt, wrongState } from './lapse.ts';
import { actionView, findAction, putSecrets } from './proposal.ts';
import { stopRepeatOf, remember } from './repeats.ts';
import { canMove, emitAction, moveAction, saveAction } from './transitions.ts';

/** `reason` is safe to show, and comes only from a tool's own code or from a person. */
type Report = Input<'reportOutcome'> & {
  reason?: string;
  /** A lookup speaks for every attempt, so a failure that it finds leaves no doubt. */
  is_lookup?: boolean;
  /** The lookup began after the action had succeeded, so it is the newer word. */
  is_after_success?: boolean;
};
type Ending = Extract<Outcome, 'succeeded' | 'failed' | 'submitted'>;

/** One effect is one charge, however many attempts shared the provider key. */
function charge(draft: Draft, action: ActionRecord, providerRequestId: string | undefined): object {
  const [last, ...earlier] = draft.getAll('reservations', action.reservation_ids).reverse();
  if (!last) return {};
  for (const hold of earlier) endHold(draft, hold, { state: 'released' });
  const actual = action.reported_usd === null ? last.estimate : { ...last.estimate, usd: action.reported_usd };
  endHold(draft, last, { state: 'settled', actual, provider_request_id: providerRequestId ?? null });
  return {
    agent: last.labels.agent,
    estimate: toQuantities(last.estimate),
    actual: toQuantities(actual),
    latency_ms: draft.nowMs - last.created_at_ms,
  };
}

/** A later report adds to the earlier ones: it may leave out the provider's reference or the cost. */
function withReport(draft: Draft, action: ActionRecord, { result, error, usd }: Partial<Report>): ActionRecord {
  const reported_usd = usd === undefined ? action.reported_usd : String(parseUsd(usd));
  return { ...action, reported_usd, payload_ids: putSecrets(draft, action, 'outcome', { result, error }) };
}

function conclude(draft: Draft, found: ActionRecord, state: Ending, report: Partial<Report>): Refusable<ActionRecord> {
  // Only a failure that left an attempt in doubt can turn out to have been a success.
  if (!canMove(found.state, state) || (found.state === 'failed' && !found.in_doubt)) return wrongState(found);
  const action = withReport(draft, found, report);
  const { reason = null, provider_request_id } = report;
  const evidence = { attempt: action.attempt, provider_request_id, reversed: found.state === 'succeeded' || undefined };
  if (state === 'submitted') {
    holdInDoubt(draft, action);
    return moveAction(draft, action, { state, reason }, evidence);
  }
  const in_doubt = action.in_doubt && state === 'failed' && !report.is_lookup;
  const change = { state, reason, reservation_ids: [], in_doubt };
  const concluded = moveAction(draft, action, change, { ...evidence, ...charge(draft, action, provider_request_id) });
  if (state === 'succeeded') {
    if (found.state === 'failed') stopRepeatOf(draft, concluded);
    remember(draft, concluded);
  }
  return concluded;
}

/** The claimant proves only that its own attempt did nothing. */
function takeBack(draft: Draft, action: ActionRecord, report: Report): Refusable<ActionRecord> {
  if (action.state !== 'executing' && action.state !== 'unknown') return wrongState(action);
  const holds = draft.getAll('reservations', action.reservation_ids);
  const reason = report.reason ?? null;
  if (action.in_doubt && action.state === 'unknown') return action;
  const last = holds.pop();
  if (last) endHold(draft, last, { state: 'released' });
  const reservation_ids = holds.map(({ id }) => id);
  if (action.in_doubt) return becomeUnknown(draft, { ...action, reservation_ids }, { reason });

  const retried = moveAction(
    draft,
    action,
    { state: 'approved', reason, reservation_ids, reported_usd: null },
    { attempt: action.attempt },
  );
  if (isOpen(draft.get('runs', action.run_id))) return retried;
  return moveAction(draft, retried, { state: 'canceled', reason: 'Its run ended.' });
}

export const REOPENED = 'The provider had completed this, and now says that it is unfinished.';

/** It stays a success, and so is not done again, until the provider says that it has failed. */
function noteReopening(draft: Draft, action: ActionRecord, isReopened: boolean): ActionRecord {
  if (isReopened === (action.reason === REOPENED)) return action;
  const noted = saveAction(draft, { ...action, reason: isReopened ? REOPENED : null });
  emitAction(draft, isReopened ? 'reopened' : 'confirmed', noted);
  return noted;
}

const CANNOT_LOOK_UP = 'The provider says that this has changed, but its details were deleted. Check it there.';

/** A lookup needs the arguments. Without them, the provider's news must still reach a person. */
export function noteLateNews(draft: Draft, { action_id }: { action_id: string }): null {
  const action = draft.find('actions', action_id);
  if (action && action.reason !== CANNOT_LOOK_UP) {
    emitAction(draft, 'needs_attention', saveAction(draft, { ...action, reason: CANNOT_LOOK_UP }));
  }
  return null;
}

function apply(draft: Draft, action: ActionRecord, report: Report): Refusable<ActionRecord> {
  const { outcome, attempt } = report;
  // A lookup can find an attempt that a restore has lost.
  if (action.attempt === 0 && !(report.is_lookup && action.first_attempt_at_ms !== null)) return wrongState(action);
  // Attempts in doubt share one provider key, so an earlier one's success is the action's.
  const isLateSuccess = attempt < action.attempt && outcome === 'succeeded' && action.in_doubt;
  if (attempt !== action.attempt && !isLateSuccess) {
    const facts = { action_id: action.id, state: action.state };
    return refuse('stale_attempt', `The action is at attempt ${action.attempt}, not ${attempt}.`, facts);
  }
  if (report.is_after_success && action.state === 'succeeded' && outcome !== 'failed')
    return noteReopening(draft, action, outcome === 'submitted');
  if (outcome === 'not_executed') return action.state === 'approved' ? action : takeBack(draft, action, report);
  if (outcome !== action.state && outcome !== 'unknown') return conclude(draft, action, outcome, report);
  if (outcome !== 'unknown') return action;

  if (action.state !== 'executing' && action.state !== 'unknown') return wrongState(action);
  const reported = withReport(draft, action, report);
  if (action.state === 'unknown') return saveAction(draft, reported);
  return becomeUnknown(draft, reported, { reason: report.reason ?? null });
}

export function reportOutcome(draft: Draft, report: Report, principal: Principal): Refusable<Action> {
  const action = findAction(draft, principal, report.action_id);
  if (isRefusal(action)) return action;
  if (action.runs_in === 'bursar' && principal.kind !== 'system') {
    return refuse('forbidden', 'This tool runs in Bursar, and only Bursar can report on it.');
  }
  if (report.outcome === 'not_executed' && parseUsd(report.usd ?? '0') > 0n) {
    return invalid('usd', 'must be 0 for an attempt that was not executed');
  }
  const reported = apply(draft, action, report);
  return isRefusal(reported) ? reported : actionView(draft, principal, reported);
}

export function resolveAction(draft: Draft, input: Input<'resolveAction'>, principal: Principal): Refusable<Action> {
  const action = findAction(draft, principal, input.action_id);
  if (isRefusal(action)) return action;
  if (action.state !== 'unknown' && action.state !== 'submitted') return wrongState(action);
  const resolved = conclude(draft, { ...action, in_doubt: true }, input.outcome, { reason: input.reason });
  return isRefusal(resolved) ? resolved : actionView(draft, principal, resolved);
}
