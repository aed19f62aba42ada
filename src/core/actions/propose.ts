import type { ActionSecrets } from '../../api/actions.ts';
import type { ToolDescription } from '../../api/definitions.ts';
import type { Input, Output } from '../../api/operations.ts';
import type { FieldError } from '../../api/problem.ts';
import type { JsonObject } from '../../api/values.ts';
import type { Draft } from '../draft.ts';
import { digest } from '../hashing.ts';
import type { Principal } from '../identity.ts';
import { noteObserved, recordSpend } from '../ledger.ts';
import { policyVersions } from '../policy.ts';
import type { ActionRecord, RunRecord } from '../records.ts';
import { type Refusable, type Refusal, invalid, invalidFields, isRefusal, refuse } from '../refusal.ts';
import { checkDispatch, findRun } from '../run-lifecycle.ts';
import { DAY_MS } from '../time.ts';
import { UNKNOWN_FIELD, own } from '../validation.ts';
import { approveAutomatically } from './auto-approval.ts';
import { replayClaim, startAttempt } from './claim.ts';
import { actionView, proposalHash, providerKey, putSecrets } from './proposal.ts';
import { type History, checkRepeats, remember } from './repeats.ts';
import { type Tool, type ToolCode, admitTool, approvalExpiryMs, resolveTool, toolArgumentErrors } from './tools.ts';
import { MAX_LOOKUPS, emitAction, nextDueAtMs, saveAction } from './transitions.ts';

const MAX_PENDING_MS = DAY_MS;
export const MAX_WAITING_ACTIONS = 1000;

/** What a tool's own code made of the arguments, outside the lock. */
export interface Prepared extends ToolDescription {
  code: ToolCode;
  arguments: JsonObject;
  errors?: FieldError[];
  ineligible?: string;
}

type Propose = Input<'propose'> & { prepared?: Prepared };
type Call = Omit<Prepared, 'code'>;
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

function checkArguments(tool: Tool, call: Call): Refusal | undefined {
  const errors = call.errors ?? toolArgumentErrors(tool, call.arguments);
  if (errors.length === 0) return undefined;
  // Any name that the schema does not list at its top level is the model's own text.
  const safe = errors.map(({ field, message }) => {
    const name = field.split('.')[1] ?? '';
    const isListed =
      tool.runsIn === 'bursar' || own(tool.schema?.properties as JsonObject | undefined, name) !== undefined;
    if (message === UNKNOWN_FIELD) return 'it has an unknown field';
    return isListed && name ? `${name}: ${message}` : message;
  });
  return invalidFields(errors, {
    reason: `The arguments are not valid: ${[...new Set(safe)].slice(0, 10).join('; ')}`,
  });
}

function moneyOf({ money }: Tool, args: JsonObject): ActionSecrets['money'] {
  const [amount_minor, currency] = money ? [args[money.amount], args[money.currency]] : [];
  const isMoney = typeof amount_minor === 'number' && Number.isInteger(amount_minor) && typeof currency === 'string';
  return isMoney ? { amount_minor, currency } : undefined;
}

const pick = (args: JsonObject, fields: string[]): JsonObject =>
  Object.fromEntries(fields.map((field) => [field, own(args, field) ?? null]));

type Identity = Pick<ActionRecord, 'root_run_id' | 'call_hash' | 'business_key'>;

function identify(run: RunRecord, { name, stage, uniqueBy }: Tool, args: JsonObject): Identity {
  return {
    root_run_id: run.ancestor_ids[0] ?? run.id,
    call_hash: digest({ name, stage, args }),
    business_key: uniqueBy ? digest({ name, stage, key: pick(args, uniqueBy) }) : null,
  };
}

function newAction(
  draft: Draft,
  run: RunRecord,
  tool: Tool,
  call: Call,
  known: Identity & History & { autoRule: string | null },
): ActionRecord {
  const id = draft.environment.newId('act');
  const needsPerson = (tool.needsApproval && known.autoRule === null) || known.isRepeat;
  const hashed = {
    tenant_id: draft.tenantId,
    run_id: run.id,
    tool: tool.name,
    definition_hash: tool.definitionHash,
    stage: tool.stage,
    resources: call.resources ?? [],
  };
  const { arguments: args, summary, facts } = call;
  const secrets = { arguments: args, summary, facts, money: moneyOf(tool, args) };
  const action: ActionRecord = {
    ...hashed,
    id,
    root_run_id: known.root_run_id,
    runs_in: tool.runsIn,
    hash: proposalHash(hashed, args),
    call_hash: known.call_hash,
    business_key: known.business_key,
    initiator: run.user_id,
    ...(needsPerson ? tool.authority : { role: null, approvals_needed: 0 }),
    auto_rule: known.autoRule,
    previous_action_id: known.previousId,
    state: needsPerson ? 'pending' : 'approved',
    reason: known.isRepeat ? 'The same call has already succeeded in another run.' : null,
    decided_by: [],
    expires_at_ms: needsPerson ? draft.nowMs + MAX_PENDING_MS : approvalExpiryMs(draft),
    attempt: 0,
    reservation_ids: [],
    reported_usd: null,
    in_doubt: false,
    lookups_left: tool.reconcilable ? MAX_LOOKUPS : 0,
    payload_ids: putSecrets(draft, { id, payload_ids: [] }, 'proposal', secrets),
    created_at_ms: draft.nowMs,
    due_at_ms: null,
  };
  action.due_at_ms = nextDueAtMs(action, draft.nowMs);
  return action;
}

function admitCall(draft: Draft, run: RunRecord, tool: Tool, call: Call): Refusable<ActionRecord> {
  const flaw = checkArguments(tool, call);
  if (flaw) return flaw;
  const identity = identify(run, tool, call.arguments);
  // Before eligibility, so that a model which lost a reply is pointed to its first action.
  const history = checkRepeats(draft, identity);
  if (isRefusal(history)) return history;
  if (call.ineligible !== undefined) return refuse('ineligible', call.ineligible);
  if (run.waiting_ids.length >= MAX_WAITING_ACTIONS) {
    return refuse('limit_reached', `A run may have at most ${MAX_WAITING_ACTIONS} actions waiting.`);
  }
  // Nobody is asked to approve what could not be paid for now.
  const admission = admitTool(draft, run, tool, '1');
  if (isRefusal(admission)) return admission;

  // A key that has been paid before needs a person, or a large sum could pass as many small ones.
  const mayUseRule = tool.needsApproval && history.previousId === null;
  const automatic = mayUseRule ? approveAutomatically(draft, tool, call.arguments) : undefined;
  const action = newAction(draft, run, tool, call, { ...identity, ...history, autoRule: automatic?.rule ?? null });
  // The call counts at once, which bounds what an agent can put before people. Its cost is held at the claim.
  const counted = recordSpend(draft, admission.scope, { tool_calls: '1' }, { action_id: action.id });
  noteObserved(
    draft,
    admission.observed.filter(({ problem }) => problem.unit === 'tool_calls'),
    counted,
  );
  remember(draft, action);
  emitAction(draft, 'proposed', action, {
    decision: tool.needsApproval || history.isRepeat ? 'approve' : 'allow',
    role: action.role ?? undefined,
    hash: action.hash,
    arguments: pick(call.arguments, tool.safeFields),
    ...policyVersions(draft),
  });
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
  if (input.ineligible !== undefined) return refuse('ineligible', input.ineligible);
  const { run, tool } = found;
  const action = admitCall(draft, run, tool, input.prepared ?? input);
  if (isRefusal(action)) return action;

  if (input.claim && action.state === 'approved' && tool.runsIn === 'backend') {
    const claimed = startAttempt(draft, run, action, tool);
    if (!isRefusal(claimed)) return { ...actionView(draft, principal, claimed), provider_key: providerKey(action.id) };
  }
  return actionView(draft, principal, saveAction(draft, action));
}

/** A repeat that would hand out a claim again is subject to the claim's own rule. */
export const replayProposal = (draft: Draft, _input: Propose, first: Answer): Refusable<Answer> =>
  first.provider_key === undefined ? first : replayClaim(draft, { action_id: first.id }, first);
