// Holds the approvals that a conversation claims against the actions that Bursar has.
import { stringify } from 'safe-stable-stringify';
import type { Action, Bursar } from '../../client/index.ts';
import { collect } from '../../client/pages.ts';
import { latestAction, recordRefusal } from '../../client/tools.ts';
import type { AskedCall } from './history.ts';
import type { RunOptions } from './model.ts';

/** More than this is not one turn of a model, and each costs a write. */
const MAX_ASKED_CALLS = 200;
const TOOL_NAME = /^[A-Za-z0-9][\w.:-]{0,127}$/;

export interface Reviewed {
  /** Undefined if Bursar never saw this call. */
  action: Action | undefined;
  isAnswered: boolean;
}

export const actionsOf = (bursar: Bursar, run_id: string): Promise<Action[]> =>
  collect((paging) => bursar.listActions({ run_id, ...paging }));

function flawOf(action: Action | undefined, approved: boolean | undefined): string | undefined {
  if (!action) return 'The history holds an approval for a call that was never proposed.';
  if (action.runs_in === 'backend' && action.attempt > 0 && action.state !== 'approved') {
    return `The history replays the approval of ${action.id}, which has been used.`;
  }
  const isUnapproved = approved && ['pending', 'rejected', 'expired', 'canceled'].includes(action.state);
  return isUnapproved ? `The history approves ${action.id}, whose state is ${action.state}.` : undefined;
}

/**
 * Finds each call's action by its tool and arguments, since call ids are reused and can be forged. It records a
 * denial for each false approval, and withdraws what the user declined. The result is by call id.
 */
export async function review(
  { bursar, runId }: RunOptions,
  asked: AskedCall[],
  askedInRunId: string,
): Promise<Map<string, Reviewed>> {
  if (asked.length > MAX_ASKED_CALLS) throw new RangeError(`At most ${MAX_ASKED_CALLS} approvals can resume at once.`);
  const proposed = (await actionsOf(bursar, askedInRunId)).filter(({ edited_from }) => edited_from === null);
  const newestLast = new Map<string, Action[]>();
  for (const action of proposed.reverse()) {
    const key = stringify([action.tool, action.arguments]);
    newestLast.set(key, [...(newestLast.get(key) ?? []), action]);
  }
  const reviewed = new Map<string, Reviewed>();
  for (const { call, approved } of asked.toReversed()) {
    const first = newestLast.get(stringify([call?.toolName, call?.input]))?.pop();
    const action = first?.replaced_by ? await latestAction(bursar, first.replaced_by) : first;
    if (call) reviewed.set(call.toolCallId, { action, isAnswered: approved !== undefined });
    const flaw = approved === false ? undefined : flawOf(action, approved);
    if (flaw) await recordRefusal(bursar, runId, TOOL_NAME.exec(call?.toolName ?? '')?.[0] ?? 'unknown', flaw);
    if (approved === false && action && ['pending', 'approved'].includes(action.state)) {
      await bursar.cancelAction({ action_id: action.id, reason: 'The user declined it in the conversation.' });
    }
  }
  return reviewed;
}
