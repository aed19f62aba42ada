// The claim is the only way to execution, so it checks everything again.
import type { Claim } from '../../api/actions.ts';
import type { Input } from '../../api/operations.ts';
import type { AutoApproval } from '../../api/policy.ts';
import { scopeOfRun } from '../admission.ts';
import { toQuantities } from '../../api/amounts.ts';
import type { Draft } from '../draft.ts';
import type { Principal } from '../identity.ts';
import { openHold } from '../ledger.ts';
import { policyVersions } from '../policy.ts';
import type { ActionRecord, RunRecord } from '../records.ts';
import { type Refusable, type Refusal, isRefusal, refuse } from '../refusal.ts';
import { checkRetries } from '../run-limits.ts';
import { isOpen } from '../run-clock.ts';
import { checkDispatch, runEnded } from '../run-lifecycle.ts';
import { covers } from './auto-approval.ts';
import { standingApprovals } from './decision.ts';
import { findCurrentAction, wrongState } from './lapse.ts';
import { argumentsOf, proposalHash, providerKey } from './proposal.ts';
import { checkNotOvertaken, checkNotRejected } from './repeats.ts';
import { type Tool, type ToolCode, admitTool, resolveTool } from './tools.ts';
import { moveAction, saveAction } from './transitions.ts';

type ClaimAction = Omit<Input<'claim'>, 'idempotency_key'> & {
  code?: ToolCode;
  /** The attempt that the claimant last saw, so that two workers cannot both resubmit it. */
  after_attempt?: number;
};

function checkApproval(draft: Draft, action: ActionRecord, tool: Tool): Refusal | undefined {
  if (action.role === null) {
    const isCovered = (rule: AutoApproval): boolean =>
      rule.name === action.auto_rule && covers(rule, argumentsOf(draft, action));
    if (!tool.needsApproval || tool.autoApprovals.some(isCovered)) return undefined;
    return refuse('approval_required', 'Policy now requires a person to approve this.');
  }
  const { role, approvals_needed } = tool.authority;
  if (action.decided_by.length < approvals_needed) {
    return refuse('approval_required', `Policy now requires ${approvals_needed} people to approve this.`);
  }
  if (standingApprovals(draft, action, role) >= approvals_needed) return undefined;
  return refuse('approver_revoked', `Someone who approved it does not hold the role "${role}".`);
}

function checkProposal(draft: Draft, action: ActionRecord, tool: Tool, input: ClaimAction): Refusal | undefined {
  if (draft.nowMs >= action.expires_at_ms) return refuse('wrong_state', 'Its approval has lapsed.');
  if (input.stage !== undefined && input.stage !== action.stage) {
    return refuse('stage_mismatch', `It was proposed as ${action.stage}, and cannot run as ${input.stage}.`);
  }
  if (tool.stage !== action.stage) {
    return refuse(
      'tool_changed',
      `It was proposed as ${action.stage}, and the tool is now ${tool.stage} for this run.`,
    );
  }
  if (tool.definitionHash !== action.definition_hash) {
    return refuse('tool_changed', "The tool's definition has changed since this was proposed.");
  }
  if (proposalHash(action, argumentsOf(draft, action)) !== action.hash) {
    return refuse('hash_mismatch', 'The stored arguments are not the ones that were proposed.');
  }
  return input.ineligible === undefined ? undefined : refuse('ineligible', input.ineligible);
}

export function startAttempt(draft: Draft, run: RunRecord, action: ActionRecord, tool: Tool): Refusable<ActionRecord> {
  // The call was counted when it was proposed. Zero more still fails if that budget has since been cut.
  const admission = checkRetries(run, action.attempt) ?? admitTool(draft, run, tool, '0');
  if (isRefusal(admission)) return admission;
  const hold = openHold(draft, admission, { action_id: action.id });
  const change = {
    state: 'executing',
    attempt: action.attempt + 1,
    first_attempt_at_ms: action.state === 'unknown' ? action.first_attempt_at_ms : draft.nowMs,
    reservation_ids: [...action.reservation_ids, hold.id],
    in_doubt: action.state === 'unknown',
    due_at_ms: draft.nowMs + tool.claimMs,
  } satisfies Partial<ActionRecord>;
  return moveAction(draft, action, change, {
    attempt: change.attempt,
    approved_by: action.decided_by,
    reservation_id: hold.id,
    estimate: toQuantities(tool.cost),
    ...policyVersions(draft),
  });
}

function recheck(
  draft: Draft,
  principal: Principal,
  action: ActionRecord,
  input: ClaimAction,
): Refusable<ActionRecord> {
  const run = checkDispatch(draft, principal, draft.get('runs', action.run_id));
  if (isRefusal(run)) return run;
  const tool = resolveTool(draft, run, action.tool, input.code);
  if (isRefusal(tool)) return tool;
  // Sending it again is safe only if the provider will recognise the key.
  if (action.state === 'unknown' && !tool.idempotent) return wrongState(action);
  const refusal =
    checkProposal(draft, action, tool, input) ??
    checkApproval(draft, action, tool) ??
    checkNotRejected(draft, action) ??
    checkNotOvertaken(draft, action);
  return refusal ?? startAttempt(draft, run, action, tool);
}

/** Refusals that no later claim can overcome. */
const FINAL_CODES = [
  'tool_changed',
  'hash_mismatch',
  'ineligible',
  'approval_required',
  'already_rejected',
  'duplicate_action',
];

function noteRefusal(draft: Draft, action: ActionRecord, { problem }: Refusal): void {
  if (action.state !== 'approved' || problem.code === 'lease_lost') return;
  const isFinal = FINAL_CODES.includes(problem.code) || problem.budget === 'run.retries';
  if (isFinal) moveAction(draft, action, { state: 'canceled', reason: problem.detail });
  else if (action.reason !== problem.detail) saveAction(draft, { ...action, reason: problem.detail });
}

export function claim(draft: Draft, input: ClaimAction, principal: Principal): Refusable<Claim> {
  const action = findCurrentAction(draft, principal, input.action_id);
  if (isRefusal(action)) return action;
  if (action.runs_in === 'bursar' && principal.kind !== 'system') {
    return refuse('forbidden', 'This tool runs in Bursar, and only Bursar can claim it.');
  }
  const isClaimable = action.state === 'approved' || action.state === 'unknown';
  if (!isClaimable || (input.after_attempt ?? action.attempt) !== action.attempt) return wrongState(action);

  const claimed = recheck(draft, principal, action, input);
  if (isRefusal(claimed)) {
    noteRefusal(draft, action, claimed);
    return claimed;
  }
  const { attempt, stage, id } = claimed;
  return { attempt, provider_key: providerKey(id), stage, arguments: argumentsOf(draft, claimed) };
}

/** A claim replays only while its attempt is live, and never for a run that has been stopped or frozen. */
export function replayClaim<First extends Pick<Claim, 'attempt'>>(
  draft: Draft,
  input: { action_id: string },
  first: First,
): Refusable<First> {
  const action = findCurrentAction(draft, { kind: 'system' }, input.action_id);
  if (isRefusal(action)) return action;
  if (action.state !== 'executing' || action.attempt !== first.attempt) {
    const facts = { action_id: action.id, state: action.state };
    return refuse(
      'stale_attempt',
      `Attempt ${first.attempt} is over, and the action's state is ${action.state}.`,
      facts,
    );
  }
  const run = draft.get('runs', action.run_id);
  return isOpen(run) ? (scopeOfRun(draft, run).frozen ?? first) : runEnded(run);
}
