// What time does to an action.
import type { Draft } from '../draft.ts';
import type { Principal } from '../identity.ts';
import { endHold } from '../ledger.ts';
import type { ActionRecord } from '../records.ts';
import { type Refusable, type Refusal, isRefusal, refuse } from '../refusal.ts';
import { expireIfDue } from '../run-lifecycle.ts';
import { SECOND_MS } from '../time.ts';
import { findAction } from './proposal.ts';
import { emitAction, isUnclaimed, moveAction, nextDueAtMs, saveAction } from './transitions.ts';

/** A provider can take weeks over what it has accepted, so Bursar goes on asking after it has told a person. */
const SLOW_LOOKUP_EVERY_MS = 6 * 3600 * SECOND_MS;
const SLOW_LOOKUPS_FOR_MS = 60 * 86_400 * SECOND_MS;

const NEEDS_PERSON = 'The provider has given no final answer. A person must resolve this.';

export function wrongState({ id, state, reason }: ActionRecord): Refusal {
  return refuse('wrong_state', `The action's state is ${state}.${reason ? ` ${reason}` : ''}`, {
    action_id: id,
    state,
  });
}

/** Whatever the attempts may have cost stays reserved. */
export function holdInDoubt(draft: Draft, action: ActionRecord): void {
  for (const hold of draft.getAll('reservations', action.reservation_ids)) {
    if (hold.state === 'reserved') endHold(draft, hold, { state: 'unknown' });
  }
}

export function becomeUnknown(draft: Draft, action: ActionRecord, change: Partial<ActionRecord>): ActionRecord {
  holdInDoubt(draft, action);
  return moveAction(draft, action, { ...change, state: 'unknown' }, { attempt: action.attempt });
}

function lapse(draft: Draft, action: ActionRecord): ActionRecord {
  if (isUnclaimed(action) && draft.nowMs >= action.expires_at_ms) {
    const reason =
      action.state === 'pending' ? 'Nobody decided in time.' : 'It was not run before its approval lapsed.';
    return moveAction(draft, action, { state: 'expired', reason });
  }
  if (action.state === 'executing' && draft.nowMs >= (action.due_at_ms ?? Infinity)) {
    return becomeUnknown(draft, action, { reason: 'No outcome was reported in time.' });
  }
  return action;
}

/** Finds an action as it stands now, without waiting for the sweeper to notice. */
export function findCurrentAction(draft: Draft, principal: Principal, id: string): Refusable<ActionRecord> {
  const action = findAction(draft, principal, id);
  if (isRefusal(action)) return action;
  draft.asSystem(() => lapse(draft, action));
  expireIfDue(draft, draft.get('runs', action.run_id));
  return draft.get('actions', id);
}

export function tickAction(draft: Draft, action: ActionRecord): void {
  if (lapse(draft, action) !== action) return;
  if (action.state === 'approved') {
    draft.enqueue('execute', action.id);
    saveAction(draft, { ...action, due_at_ms: nextDueAtMs(action, draft.nowMs) });
  } else if (action.lookups_left > 0) {
    const next = { ...action, lookups_left: action.lookups_left - 1 };
    draft.enqueue('reconcile', action.id);
    emitAction(draft, 'reconciling', next, { lookups_left: next.lookups_left, reason: undefined });
    saveAction(draft, { ...next, due_at_ms: nextDueAtMs(next, draft.nowMs) });
  } else {
    const ageMs = draft.nowMs - (action.first_attempt_at_ms ?? 0);
    const goesOn = action.state === 'submitted' && ageMs < SLOW_LOOKUPS_FOR_MS;
    const due_at_ms = goesOn ? draft.nowMs + SLOW_LOOKUP_EVERY_MS : null;
    const saved = saveAction(draft, { ...action, reason: NEEDS_PERSON, due_at_ms });
    if (action.reason === NEEDS_PERSON) draft.enqueue('reconcile', action.id);
    else emitAction(draft, 'needs_attention', saved);
  }
}
