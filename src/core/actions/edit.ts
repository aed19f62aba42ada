// What a person can do to an action besides deciding it: replace it with another, or withdraw it.
import type { Action } from '../../api/actions.ts';
import type { Input } from '../../api/operations.ts';
import type { Draft } from '../draft.ts';
import { type Principal, hasRole } from '../identity.ts';
import type { ActionRecord, RunRecord } from '../records.ts';
import { type Refusable, invalid, isRefusal, refuse } from '../refusal.ts';
import { checkDispatch } from '../run-lifecycle.ts';
import { findCurrentAction, wrongState } from './lapse.ts';
import { type Call, type Prepared, announce, checkCall, newAction } from './new-action.ts';
import { actionView, maySeeSecrets, secretsOf } from './proposal.ts';
import { type Tool, type ToolCode, admitTool, resolveTool } from './tools.ts';
import { isUnclaimed, moveAction, saveAction } from './transitions.ts';

type Edit = Input<'editAction'> & { prepared?: Prepared | undefined };

export interface Editable {
  action: ActionRecord;
  run: RunRecord;
  tool: Tool;
}

/** Whether this member may edit this action at all, whatever the new arguments. */
export function findEditable(
  draft: Draft,
  input: Edit,
  principal: Principal,
  code: ToolCode | undefined,
): Refusable<Editable> {
  const action = findCurrentAction(draft, principal, input.action_id);
  if (isRefusal(action)) return action;
  if (!maySeeSecrets(draft, principal, action))
    return refuse('forbidden', 'Editing an action needs the right to see it.');
  if (input.hash !== action.hash) return refuse('hash_mismatch', 'The hash is not that of this action.');
  if (action.state !== 'pending') return wrongState(action);
  const run = checkDispatch(draft, principal, draft.get('runs', action.run_id));
  if (isRefusal(run)) return run;
  const tool = resolveTool(draft, run, action.tool, code);
  if (isRefusal(tool)) return tool;
  return tool.runsIn === action.runs_in
    ? { action, run, tool }
    : refuse('tool_changed', "The tool's definition has changed.");
}

const hasContext = ({ facts, resources }: Call): boolean =>
  Object.keys(facts ?? {}).length + (resources?.length ?? 0) > 0;

export function editAction(draft: Draft, input: Edit, principal: Principal): Refusable<Action> {
  const found = findEditable(draft, input, principal, input.prepared?.code);
  if (isRefusal(found)) return found;
  const { action: old, run, tool } = found;
  // A backend's facts cannot be loaded again from here, so they are kept, and must stay about the same thing.
  const call: Call = input.prepared ?? {
    arguments: input.arguments,
    facts: secretsOf(draft, old).facts,
    resources: old.resources,
  };
  const known = checkCall(draft, run, tool, call, old.id);
  if (isRefusal(known)) return known;
  if (known.call_hash === old.call_hash) return invalid('arguments', 'are the same as before');
  if (tool.runsIn === 'backend' && known.business_key !== old.business_key) {
    return invalid('arguments', `cannot change ${tool.uniqueBy?.join(' or ')}: reject this action instead`);
  }
  if (tool.runsIn === 'backend' && old.business_key === null && hasContext(call)) {
    return invalid(
      'arguments',
      'cannot be edited, since the facts shown would no longer fit them: reject this action instead',
    );
  }
  const admission = admitTool(draft, run, tool, '0');
  if (isRefusal(admission)) return admission;

  const editor = principal.kind === 'member' ? [principal.member.id] : [];
  const origin = { edited_from: old.id, editors: [...new Set([...old.editors, ...editor])] };
  const action = newAction(draft, { run, tool, call }, { ...known, ...origin, autoRule: null });
  moveAction(draft, old, {
    state: 'canceled',
    reason: 'A person edited it into a new proposal.',
    replaced_by: action.id,
  });
  announce(draft, action, tool, call);
  return actionView(draft, principal, saveAction(draft, action));
}

export function cancelAction(draft: Draft, input: Input<'cancelAction'>, principal: Principal): Refusable<Action> {
  const action = findCurrentAction(draft, principal, input.action_id);
  if (isRefusal(action)) return action;
  if (!maySeeSecrets(draft, principal, action) && !hasRole(principal, 'operator')) {
    return refuse('forbidden', 'Canceling an action needs its approving role, or the role "operator" or "admin".');
  }
  if (!isUnclaimed(action)) return wrongState(action);
  return actionView(draft, principal, moveAction(draft, action, { state: 'canceled', reason: input.reason }));
}
