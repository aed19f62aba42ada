import type { Input, Output } from '../../api/operations.ts';
import type { Draft } from '../draft.ts';
import type { Principal } from '../identity.ts';
import { noteObserved, recordSpend } from '../ledger.ts';
import type { ActionRecord, RunRecord } from '../records.ts';
import { type Refusable, Refusal, invalid, isRefusal, refuse } from '../refusal.ts';
import { checkDispatch, findRun } from '../run-lifecycle.ts';
import { approveAutomatically } from './auto-approval.ts';
import { replayClaim, startAttempt } from './claim.ts';
import { type Call, type Prepared, announce, checkCall, newAction } from './new-action.ts';
import { actionView, providerKey } from './proposal.ts';
import { type Tool, type ToolCode, admitTool, resolveTool } from './tools.ts';
import { emitAction, isNeverRun, saveAction, withhold } from './transitions.ts';

export const MAX_WAITING_ACTIONS = 1000;

type Propose = Omit<Input<'propose'>, 'idempotency_key'> & { prepared?: Prepared };
type Answer = Output<'propose'>;

const BACKEND_FIELDS = ['resources', 'facts', 'ineligible'] as const;

function checkBackendFields(input: Propose, principal: Principal): Refusal | undefined {
  const given = BACKEND_FIELDS.find((field) => input[field] !== undefined);
  if (principal.kind === 'run' && (given || input.claim)) {
    return refuse('forbidden', `A run token cannot send "${given ?? 'claim'}".`);
  }
  const isOwnedByCode = input.prepared && given && given !== 'ineligible';
  return isOwnedByCode ? invalid(given, 'cannot be given for a tool that runs in Bursar') : undefined;
}

function admitCall(draft: Draft, run: RunRecord, tool: Tool, call: Call): Refusable<ActionRecord> {
  const known = checkCall(draft, run, tool, call);
  if (isRefusal(known)) return known;
  if (run.waiting_ids.length >= MAX_WAITING_ACTIONS) {
    return refuse('limit_reached', `A run may have at most ${MAX_WAITING_ACTIONS} actions waiting.`);
  }
  // Nobody is asked to approve what could not be paid for now.
  const admission = admitTool(draft, run, tool, '1');
  if (isRefusal(admission)) return admission;

  // A key that has been paid before needs a person, or a large sum could pass as many small ones.
  const mayUseRule = tool.needsApproval && known.previousId === null;
  const automatic = mayUseRule ? approveAutomatically(draft, tool, call.arguments) : undefined;
  const action = newAction(draft, { run, tool, call }, { ...known, autoRule: automatic?.rule ?? null });
  // The call counts at once, which bounds what an agent can put before people. Its cost is held at the claim.
  const counted = recordSpend(draft, admission.scope, { tool_calls: '1' }, { action_id: action.id });
  noteObserved(
    draft,
    admission.observed.filter(({ problem }) => problem.unit === 'tool_calls'),
    counted,
  );
  announce(draft, action, tool, call);
  if (automatic) emitAction(draft, 'auto_approved', action, automatic);
  return action;
}

/** Whether this caller may propose this tool in this run at all, whatever the arguments. */
export function findTool(
  draft: Draft,
  input: Propose,
  principal: Principal,
  code: ToolCode | undefined,
): Refusable<{ run: RunRecord; tool: Tool }> {
  const found = findRun(draft, principal, input.run_id);
  if (isRefusal(found)) return found;
  const run = checkBackendFields(input, principal) ?? checkDispatch(draft, principal, found);
  if (isRefusal(run)) return run;
  const tool = resolveTool(draft, run, input.tool, code);
  return isRefusal(tool) ? tool : { run, tool };
}

export function propose(draft: Draft, input: Propose, principal: Principal): Refusable<Answer> {
  const found = findTool(draft, input, principal, input.prepared?.code);
  if (isRefusal(found)) return found;
  const { run, tool } = found;
  const denied = ({ problem, evidence }: Refusal): Refusal =>
    new Refusal(problem, evidence && { ...evidence, stage: tool.stage });
  if (input.ineligible !== undefined) return denied(refuse('ineligible', input.ineligible));
  const action = admitCall(draft, run, tool, input.prepared ?? input);
  if (isRefusal(action)) return denied(action);
  if (isNeverRun(action)) return actionView(draft, principal, withhold(draft, action));

  if (input.claim && action.state === 'approved' && tool.runsIn === 'backend') {
    const claimed = startAttempt(draft, run, action, tool);
    if (!isRefusal(claimed)) return { ...actionView(draft, principal, claimed), provider_key: providerKey(action.id) };
  }
  return actionView(draft, principal, saveAction(draft, action));
}

/** A repeat that would hand out a claim again is subject to the claim's own rule. */
export const replayProposal = (draft: Draft, _input: Propose, first: Answer): Refusable<Answer> =>
  first.provider_key === undefined ? first : replayClaim(draft, { action_id: first.id }, first);
