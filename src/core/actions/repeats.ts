// Catches a model that proposes the same thing again, having lost a reply or been told no.
import type { ActionState } from '../../api/actions.ts';
import type { Draft } from '../draft.ts';
import { sha256 } from '../hashing.ts';
import type { ActionRecord } from '../records.ts';
import { type Refusable, type Refusal, refuse } from '../refusal.ts';
import { isUnclaimed, moveAction } from './transitions.ts';

type Call = Pick<ActionRecord, 'root_run_id' | 'call_hash' | 'business_key'>;

const HOLDS_KEY: ActionState[] = ['pending', 'approved', 'executing', 'submitted', 'unknown'];

const MARKS = {
  holder: (call: Call) => `holder/${call.business_key}`,
  keySuccess: (call: Call) => `succeeded/${call.business_key}`,
  callSuccess: (call: Call) => `succeeded/${call.call_hash}`,
  successInRun: (call: Call) => `succeeded/${call.root_run_id}/${call.call_hash}`,
  rejectionInRun: (call: Call) => `rejected/${call.root_run_id}/${call.call_hash}`,
};
type Mark = keyof typeof MARKS;

const SUCCESS_MARKS: Mark[] = ['keySuccess', 'callSuccess', 'successInRun'];

// A mark is never removed: it counts only while its action is in a fitting state.
function marked(draft: Draft, mark: Mark, call: Call, states: ActionState[]): ActionRecord | undefined {
  const pointer = draft.find('marks', MARKS[mark](call));
  const action = pointer && draft.get('actions', pointer.target_id);
  return action && states.includes(action.state) ? action : undefined;
}

const earlierMarkId = (mark: Mark, actionId: string): string => `${actionId}/before/${mark}`;

/** A success that was reversed gives way to the one before it. */
function lastSuccess(draft: Draft, mark: Mark, call: Call): ActionRecord | undefined {
  let id = draft.find('marks', MARKS[mark](call))?.target_id ?? null;
  while (id !== null) {
    const action = draft.get('actions', id);
    if (action.state === 'succeeded') return action;
    id = draft.find('marks', earlierMarkId(mark, id))?.target_id ?? null;
  }
  return undefined;
}

export function checkNotRejected(draft: Draft, call: Call): Refusal | undefined {
  const rejected = marked(draft, 'rejectionInRun', call, ['rejected']);
  const facts = rejected && { action_id: rejected.id, state: rejected.state };
  return (
    rejected && refuse('already_rejected', `A person rejected this same call in this run, as ${rejected.id}.`, facts)
  );
}

export interface History {
  /** The last success with the same arguments, or else with the same business key. */
  previousId: string | null;
  /** These very arguments succeeded in another run, so a person must agree to a second time. */
  isRepeat: boolean;
}

/** `replacedId` is an action that this one takes the place of, and so of its key. */
export function checkRepeats(draft: Draft, call: Call, replacedId?: string): Refusable<History> {
  const marks = call.business_key === null ? [MARKS.rejectionInRun] : Object.values(MARKS);
  const markIds = marks.map((idOf) => idOf(call));
  draft.need('marks', markIds);

  const rejected = checkNotRejected(draft, call);
  if (rejected) return rejected;
  if (call.business_key === null) return { previousId: null, isRepeat: false };

  const holder = marked(draft, 'holder', call, HOLDS_KEY);
  const first = (holder?.id === replacedId ? undefined : holder) ?? lastSuccess(draft, 'successInRun', call);
  if (first) {
    const facts = { action_id: first.id, state: first.state };
    return refuse('duplicate_action', `This repeats the action ${first.id}, whose state is ${first.state}.`, facts);
  }
  const same = lastSuccess(draft, 'callSuccess', call);
  const previous = same ?? lastSuccess(draft, 'keySuccess', call);
  return { previousId: previous?.id ?? null, isRepeat: same !== undefined };
}

function leave(draft: Draft, mark: Mark, action: ActionRecord): void {
  draft.put('marks', { tenant_id: draft.tenantId, id: MARKS[mark](action), target_id: action.id });
}

/** Each mark keeps its own list, since successes can arrive in another order than their proposals. */
function leaveSuccess(draft: Draft, action: ActionRecord): void {
  const markIds = SUCCESS_MARKS.map((mark) => MARKS[mark](action));
  draft.need('marks', markIds);
  for (const mark of SUCCESS_MARKS) {
    const earlier = draft.find('marks', MARKS[mark](action));
    if (earlier) draft.put('marks', { ...earlier, id: earlierMarkId(mark, action.id) });
    leave(draft, mark, action);
  }
}

/** Records an action that was just proposed, rejected or completed. */
export function remember(draft: Draft, action: ActionRecord): void {
  if (action.state === 'rejected') leave(draft, 'rejectionInRun', action);
  else if (action.business_key === null) return;
  else if (action.state === 'succeeded') leaveSuccess(draft, action);
  else if (HOLDS_KEY.includes(action.state)) leave(draft, 'holder', action);
}

const overtakenMarkId = ({ id }: ActionRecord): string => `${id}/overtaken`;
const succeededAfterAll = (id: string): string => `The earlier action ${id} succeeded after all.`;

/** What was proposed because an action had failed must not run once that action turns out to have succeeded. */
export function stopRepeatOf(draft: Draft, action: ActionRecord): void {
  const repeat = action.business_key === null ? undefined : marked(draft, 'holder', action, HOLDS_KEY);
  if (!repeat) return;
  if (isUnclaimed(repeat)) moveAction(draft, repeat, { state: 'canceled', reason: succeededAfterAll(action.id) });
  else draft.put('marks', { tenant_id: draft.tenantId, id: overtakenMarkId(repeat), target_id: action.id });
}

/** A repeat that had been claimed by then could not be called back, but it gets no further attempt. */
export function checkNotOvertaken(draft: Draft, action: ActionRecord): Refusal | undefined {
  const id = action.attempt === 0 ? undefined : draft.find('marks', overtakenMarkId(action))?.target_id;
  return id === undefined ? undefined : refuse('duplicate_action', succeededAfterAll(id), { action_id: id });
}

export const resourceMarkPrefix = (resource: string): string => `resource/${sha256(resource).slice(0, 32)}/`;

/** So that an approver can be shown what else was done to the same things. */
export function markResources(draft: Draft, { id, resources }: ActionRecord): void {
  for (const resource of resources)
    draft.put('marks', { tenant_id: draft.tenantId, id: resourceMarkPrefix(resource) + id, target_id: id });
}
