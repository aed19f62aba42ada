// A tool call from an agent that has no idempotency keys, and that asks for an approved result by calling again.
import type { Action, ActionState, Claim } from '../../api/actions.ts';
import type { JsonObject } from '../../api/values.ts';
import type { Draft } from '../draft.ts';
import { digest } from '../hashing.ts';
import type { Principal } from '../identity.ts';
import type { ActionRecord } from '../records.ts';
import { type Refusable, isRefusal, refuse } from '../refusal.ts';
import { checkDispatch, findRun } from '../run-lifecycle.ts';
import { claim } from './claim.ts';
import { findCurrentAction } from './lapse.ts';
import type { Prepared } from './new-action.ts';
import { actionView } from './proposal.ts';
import { propose } from './propose.ts';
import { permittedEntry } from './tools.ts';

export interface GatewayCall {
  run_id: string;
  tool: string;
  arguments: JsonObject;
  /** The ended action that this call means to do once more. */
  again?: string | undefined;
  /** Absent if the tool does not run in Bursar, or may not be used. */
  prepared?: Prepared | undefined;
  /** Why the tool's code could not look at the call. An earlier action can still answer it. */
  outage?: string | undefined;
}

export interface GatewayAnswer {
  action: Action;
  /** Present when the call needs no person. Only the runtime sees it. */
  claim?: Claim;
}

export const REPEATABLE: ActionState[] = ['succeeded', 'failed', 'expired', 'canceled'];

/** The last action that this call put before a person, or what it was edited into. */
function lastAsked(draft: Draft, principal: Principal, markId: string): Refusable<ActionRecord> | undefined {
  let id = draft.find('marks', markId)?.target_id ?? null;
  while (id !== null) {
    const action = findCurrentAction(draft, principal, id);
    if (isRefusal(action) || action.replaced_by === null) return action;
    id = action.replaced_by;
  }
  return undefined;
}

export function callTool(draft: Draft, input: GatewayCall, principal: Principal): Refusable<GatewayAnswer> {
  const { run_id, tool, arguments: args, prepared } = input;
  const markId = `asked/${run_id}/${digest({ tool, args })}`;
  const asked = lastAsked(draft, principal, markId);
  if (isRefusal(asked)) return asked;
  if (asked && !(input.again === asked.id && REPEATABLE.includes(asked.state))) {
    return { action: actionView(draft, principal, asked) };
  }

  if (!prepared) {
    const found = findRun(draft, principal, run_id);
    const run = isRefusal(found) ? found : checkDispatch(draft, principal, found);
    const entry = isRefusal(run) ? run : permittedEntry(draft, run, tool);
    if (isRefusal(entry)) return entry;
    if (input.outage !== undefined) return refuse('unavailable', input.outage);
    return refuse('tool_not_allowed', `The tool "${tool}" does not run in Bursar.`);
  }
  const action = propose(draft, { run_id, tool, arguments: args, prepared }, principal);
  if (isRefusal(action)) return action;
  if (action.state === 'pending') {
    draft.put('marks', { tenant_id: draft.tenantId, id: markId, target_id: action.id });
    return { action };
  }
  if (action.state !== 'approved') return { action };
  // The tool's code has only just checked the call, so the claim can share the proposal's write.
  const claimed = draft.asSystem(() => claim(draft, { action_id: action.id, code: prepared.code }, { kind: 'system' }));
  return isRefusal(claimed) ? { action } : { action, claim: claimed };
}
