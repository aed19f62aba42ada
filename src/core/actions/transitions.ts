// The one place where an action changes state.
import type { ActionState } from '../../api/actions.ts';
import type { Draft } from '../draft.ts';
import type { ActionRecord } from '../records.ts';
import { isOpen, saveRun } from '../run-clock.ts';
import { wakeRunAwaiting } from '../run-queue.ts';
import { SECOND_MS } from '../time.ts';
import { ONLY_PROPOSED } from './stages.ts';

const NEXT_STATES: Record<ActionState, ActionState[]> = {
  // Only a restore makes these two unknown.
  pending: ['approved', 'rejected', 'expired', 'canceled', 'unknown'],
  approved: ['executing', 'expired', 'canceled', 'unknown'],
  executing: ['succeeded', 'failed', 'submitted', 'unknown', 'approved'],
  unknown: ['succeeded', 'failed', 'submitted', 'approved', 'executing'],
  submitted: ['succeeded', 'failed'],
  succeeded: ['failed'],
  failed: ['succeeded'],
  rejected: [],
  expired: [],
  canceled: [],
};

/** The waits before each time that Bursar asks the provider. After the last, only a person can end the doubt. */
const LOOKUP_DELAYS_SECONDS = [2, 10, 30, 120, 600, 3600];
export const MAX_LOOKUPS = LOOKUP_DELAYS_SECONDS.length;
/** How long the last lookup has to answer, and how often an approved action's job is sent again. */
const JOB_PATIENCE_MS = 30 * SECOND_MS;

const FIRST_RETRY_MS = 5 * SECOND_MS;

export const canMove = (from: ActionState, to: ActionState): boolean => NEXT_STATES[from].includes(to);

export const isUnclaimed = (action: ActionRecord): boolean => action.state === 'pending' || action.state === 'approved';

/** Whether the action's agent has nothing to do until a person or Bursar moves it on. */
export function isWaiting({ state, runs_in, due_at_ms }: ActionRecord): boolean {
  if (runs_in === 'backend') return state === 'pending';
  return state !== 'submitted' && due_at_ms !== null;
}

/** Whether a call that needs no person is still within its proposal, whose answer will carry the outcome. */
function isBeingAnswered(action: ActionRecord, nowMs: number): boolean {
  const { role, state, attempt, reason, created_at_ms, changed_at_ms } = action;
  if (role !== null) return false;
  if (state === 'executing') return attempt === 1 && changed_at_ms - created_at_ms < JOB_PATIENCE_MS;
  return state === 'approved' && attempt === 0 && reason === null && nowMs - created_at_ms < JOB_PATIENCE_MS;
}

/** The actions whose agents were told to wait, and that this command lets go on. An edit hands the wait on. */
export function readiedActions(draft: Draft): ActionRecord[] {
  return draft.getAll('actions', [...(draft.changes.get('actions')?.keys() ?? [])]).filter((action) => {
    const before = draft.before('actions', action.id);
    const wasAwaited = before !== null && isWaiting(before) && !isBeingAnswered(before, draft.nowMs);
    return wasAwaited && !isWaiting(action) && action.replaced_by === null;
  });
}

const stopsRunClock = (action: ActionRecord): boolean =>
  isUnclaimed(action) || (action.state === 'unknown' && (action.runs_in === 'backend' || isWaiting(action)));

/** When time next does something to an action in this state. A claim sets its own deadline. */
export function nextDueAtMs(action: ActionRecord, nowMs: number): number | null {
  const isOurs = action.runs_in === 'bursar';
  if (action.state === 'approved' && isOurs) {
    // After an attempt that sent nothing, the provider gets time to recover.
    const waitMs = action.attempt === 0 ? JOB_PATIENCE_MS : FIRST_RETRY_MS * 4 ** (action.attempt - 1);
    return Math.min(action.expires_at_ms, nowMs + waitMs);
  }
  if (isUnclaimed(action)) return action.expires_at_ms;
  if (!isOurs || (action.state !== 'unknown' && action.state !== 'submitted')) return null;
  const delaySeconds = LOOKUP_DELAYS_SECONDS[MAX_LOOKUPS - action.lookups_left];
  return nowMs + (delaySeconds === undefined ? JOB_PATIENCE_MS : delaySeconds * SECOND_MS);
}

/** Saves an action, and keeps its run's clock and its waiting agent in step. */
export function saveAction(draft: Draft, action: ActionRecord): ActionRecord {
  draft.put('actions', action);
  const run = draft.get('runs', action.run_id);
  const waits = stopsRunClock(action);
  if (isOpen(run) && waits !== run.waiting_ids.includes(action.id)) {
    const waiting_ids = waits ? [...run.waiting_ids, action.id] : run.waiting_ids.filter((id) => id !== action.id);
    saveRun(draft, { ...run, waiting_ids });
  }
  if (!isWaiting(action)) wakeRunAwaiting(draft, action);
  return action;
}

export function emitAction(draft: Draft, type: string, action: ActionRecord, data?: object): void {
  const { id, run_id, tool, stage, reason } = action;
  // For what a worker does. A command's own trace replaces it.
  const trace_id = action.traceparent?.split('-')[1];
  draft.emit(
    `action.${type}`,
    { run_id, action_id: id },
    { tool, stage, reason: reason ?? undefined, trace_id, ...data },
  );
}

export function moveAction(
  draft: Draft,
  action: ActionRecord,
  change: Partial<ActionRecord> & { state: ActionState },
  eventData?: object,
): ActionRecord {
  if (!canMove(action.state, change.state)) throw new Error(`${action.id}: ${action.state} to ${change.state}`);
  const moved = { ...action, reason: null, changed_at_ms: draft.nowMs, ...change };
  moved.due_at_ms = change.due_at_ms ?? nextDueAtMs(moved, draft.nowMs);
  const isRetry = moved.state === 'approved' && action.state !== 'pending';
  emitAction(draft, isRetry ? 'not_executed' : moved.state, moved, eventData);
  if (isNeverRun(moved)) return withhold(draft, moved);
  if (moved.state === 'approved' && moved.runs_in === 'bursar' && !isRetry) draft.enqueue('execute', moved.id);
  return saveAction(draft, moved);
}

export const isNeverRun = ({ state, stage }: ActionRecord): boolean => state === 'approved' && stage === 'propose_only';

/** Ends an action at the point where it would have run, so that no later change of stage can run it. */
export const withhold = (draft: Draft, action: ActionRecord): ActionRecord =>
  moveAction(draft, action, { state: 'canceled', reason: ONLY_PROPOSED });
