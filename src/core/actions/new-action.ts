// Checks a call's arguments and makes an action of it, whether a model proposed it or a person edited it.
import type { ActionSecrets } from '../../api/actions.ts';
import type { ToolDescription } from '../../api/definitions.ts';
import type { CodeStage } from '../../api/policy.ts';
import type { FieldError } from '../../api/problem.ts';
import type { JsonObject } from '../../api/values.ts';
import type { Draft } from '../draft.ts';
import { digest } from '../hashing.ts';
import { policyVersions } from '../policy.ts';
import type { ActionRecord, RunRecord } from '../records.ts';
import { type Refusable, type Refusal, invalidFields, isRefusal, refuse } from '../refusal.ts';
import { DAY_MS } from '../time.ts';
import { UNKNOWN_FIELD, own } from '../validation.ts';
import { proposalHash, putSecrets } from './proposal.ts';
import { type History, checkRepeats, markResources, remember } from './repeats.ts';
import { checkStage, codeStageOf } from './stages.ts';
import { type Tool, type ToolCode, approvalExpiryMs, toolArgumentErrors } from './tools.ts';
import { MAX_LOOKUPS, emitAction, nextDueAtMs } from './transitions.ts';

const MAX_PENDING_MS = DAY_MS;

/** What a tool's own code made of the arguments, outside the lock. */
export interface Prepared extends ToolDescription {
  code: ToolCode;
  arguments: JsonObject;
  /** What the code that looked at the call reaches. Policy may have changed since. */
  stage?: CodeStage | undefined;
  errors?: FieldError[];
  ineligible?: string;
}

export type Call = Omit<Prepared, 'code'>;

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

export type Identity = Pick<ActionRecord, 'root_run_id' | 'call_hash' | 'business_key'>;

function identify(run: RunRecord, tool: Tool, args: JsonObject): Identity {
  const { name, uniqueBy } = tool;
  // What is only proposed is about the same real things as what is live.
  const stage = codeStageOf(tool.stage);
  return {
    root_run_id: run.root_id ?? run.id,
    call_hash: digest({ name, stage, args }),
    business_key: uniqueBy ? digest({ name, stage, key: pick(args, uniqueBy) }) : null,
  };
}

export function checkCall(
  draft: Draft,
  run: RunRecord,
  tool: Tool,
  call: Call,
  replacedId?: string,
): Refusable<Identity & History> {
  const flaw = checkStage(tool.name, tool.stage, call.stage && [call.stage]) ?? checkArguments(tool, call);
  if (flaw) return flaw;
  const identity = identify(run, tool, call.arguments);
  // Before eligibility, so that a model which lost a reply is pointed to its first action.
  const history = checkRepeats(draft, identity, replacedId);
  if (isRefusal(history)) return history;
  return call.ineligible === undefined ? { ...identity, ...history } : refuse('ineligible', call.ineligible);
}

type Origin = Identity & History & { autoRule: string | null; edited_from?: string; editors?: string[] };

export function newAction(
  draft: Draft,
  { run, tool, call }: { run: RunRecord; tool: Tool; call: Call },
  known: Origin,
): ActionRecord {
  const id = draft.environment.newId('act');
  const needsPerson =
    (tool.needsApproval && known.autoRule === null) || known.isRepeat || known.edited_from !== undefined;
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
    edited_from: known.edited_from ?? null,
    editors: known.editors ?? [],
    replaced_by: null,
    changed_at_ms: draft.nowMs,
    previous_action_id: known.previousId,
    state: needsPerson ? 'pending' : 'approved',
    reason: known.isRepeat ? 'The same call has already succeeded in another run.' : null,
    decided_by: [],
    expires_at_ms: needsPerson ? draft.nowMs + MAX_PENDING_MS : approvalExpiryMs(draft),
    attempt: 0,
    first_attempt_at_ms: null,
    reservation_ids: [],
    reported_usd: null,
    in_doubt: false,
    lookups_left: tool.reconcilable ? MAX_LOOKUPS : 0,
    payload_ids: putSecrets(draft, { id, payload_ids: [] }, 'proposal', secrets),
    traceparent: draft.traceparent ?? run.traceparent,
    created_at_ms: draft.nowMs,
    due_at_ms: null,
  };
  action.due_at_ms = nextDueAtMs(action, draft.nowMs);
  return action;
}

export function announce(draft: Draft, action: ActionRecord, tool: Tool, call: Call): void {
  remember(draft, action);
  markResources(draft, action);
  emitAction(draft, 'proposed', action, {
    decision: action.role === null && action.auto_rule === null ? 'allow' : 'approve',
    role: action.role ?? undefined,
    hash: action.hash,
    arguments: pick(call.arguments, tool.safeFields),
    edited_from: action.edited_from ?? undefined,
    ...policyVersions(draft),
  });
}
