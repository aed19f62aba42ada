// What policy and code together say about a tool.
import type { AutoApproval, CodeStage, MoneyFields, Stage, ToolPolicy } from '../../api/policy.ts';
import type { FieldError } from '../../api/problem.ts';
import type { JsonObject } from '../../api/values.ts';
import { type Admission, admit, scopeOfRun } from '../admission.ts';
import { type Amounts, statedAmounts } from '../../api/amounts.ts';
import { capsOf, checkToolCaps } from '../caps.ts';
import type { Draft } from '../draft.ts';
import { digest } from '../hashing.ts';
import { argumentErrors } from '../json-schema.ts';
import { DEFAULT_APPROVAL_SECONDS, currentPolicy } from '../policy.ts';
import type { ActionRecord, RunRecord } from '../records.ts';
import { type Refusable, isRefusal, refuse } from '../refusal.ts';
import { SECOND_MS } from '../time.ts';
import { own } from '../validation.ts';
import { checkStage, stageFor } from './stages.ts';

export const DEFAULT_CLAIM_SECONDS = 60;

/** The parts of a `defineTool` that the rules need. */
export interface ToolCode {
  /** Of its schema and version. */
  hash: string;
  stages: CodeStage[];
  uniqueBy: string[] | undefined;
  safeFields: string[] | undefined;
  money: MoneyFields | undefined;
  idempotent: boolean;
  canLookUp: boolean;
  claimSeconds: number;
}

export interface Tool {
  name: string;
  runsIn: 'bursar' | 'backend';
  stage: Stage;
  needsApproval: boolean;
  authority: Authority;
  autoApprovals: AutoApproval[];
  /** The most that one attempt can use. */
  cost: Amounts;
  schema: JsonObject | undefined;
  uniqueBy: string[] | undefined;
  safeFields: string[];
  money: MoneyFields | undefined;
  idempotent: boolean;
  /** Bursar itself can find out what an unknown attempt did. */
  reconcilable: boolean;
  claimMs: number;
  /** Changes whenever the same arguments could mean something else. */
  definitionHash: string;
}

const authorityOf = ({ role = 'admin', approvers = 1 }: ToolPolicy): Authority => ({
  role,
  approvals_needed: approvers,
});

/** Policy may add to what a tool's code demands, and never take from it. */
function combine(name: string, entry: ToolPolicy, code: ToolCode | undefined, stage: Stage): Tool {
  const meaning = {
    stage,
    schema: entry.schema,
    uniqueBy: code?.uniqueBy ?? entry.unique_by,
    money: code?.money ?? entry.money,
  };
  return {
    ...meaning,
    name,
    runsIn: code ? 'bursar' : 'backend',
    needsApproval: entry.decision === 'approve',
    authority: authorityOf(entry),
    autoApprovals: entry.auto_approve ?? [],
    cost: statedAmounts(entry),
    safeFields: code
      ? (code.safeFields ?? []).filter((field) => entry.safe_fields?.includes(field) ?? true)
      : (entry.safe_fields ?? []),
    idempotent: code ? code.idempotent && entry.idempotent !== false : entry.idempotent === true,
    reconcilable: code !== undefined && (code.canLookUp || code.idempotent),
    claimMs: (entry.claim_seconds ?? code?.claimSeconds ?? DEFAULT_CLAIM_SECONDS) * SECOND_MS,
    definitionHash: digest({ ...meaning, code: code?.hash }),
  };
}

// Hashing a definition on every call would be most of the call's cost.
const tools = new WeakMap<ToolPolicy, { code: ToolCode | undefined; tool: Tool }>();

export function permittedEntry(draft: Draft, run: RunRecord, name: string): Refusable<ToolPolicy> {
  const entry = own(currentPolicy(draft).tools, name);
  if (!entry) return refuse('tool_not_allowed', `The tool "${name}" is not listed in policy.`);
  if (entry.decision === 'deny') return refuse('tool_not_allowed', `Policy denies the tool "${name}".`);
  if (run.tools && !run.tools.includes(name)) return refuse('tool_not_allowed', `This run may not use "${name}".`);
  return entry;
}

export function resolveTool(draft: Draft, run: RunRecord, name: string, code: ToolCode | undefined): Refusable<Tool> {
  const entry = permittedEntry(draft, run, name);
  if (isRefusal(entry)) return entry;
  const stage = stageFor(draft, run, entry, code?.stages);
  const mismatch = checkStage(name, stage, code?.stages);
  if (mismatch) return mismatch;
  const known = tools.get(entry);
  if (known?.tool.name === name && known.code === code && known.tool.stage === stage) return known.tool;
  const tool = combine(name, entry, code, stage);
  tools.set(entry, { code, tool });
  return tool;
}

/** `calls` is how many tool calls to count: one for a proposal, and none for its claim. */
export function admitTool(draft: Draft, run: RunRecord, tool: Tool, calls: '0' | '1'): Refusable<Admission> {
  const scope = scopeOfRun(draft, run);
  return checkToolCaps(capsOf(draft, scope), tool.name) ?? admit(draft, scope, { ...tool.cost, tool_calls: calls });
}

export function toolArgumentErrors(tool: Tool, args: JsonObject): FieldError[] {
  // Code has already refused the fields that it does not list, so policy's schema only tightens it.
  if (tool.runsIn === 'bursar') return tool.schema ? argumentErrors(tool.schema, 'as_written', args) : [];
  return argumentErrors(tool.schema ?? {}, 'closed', args);
}

export const approvalExpiryMs = (draft: Draft): number =>
  draft.nowMs + (currentPolicy(draft).approval_seconds ?? DEFAULT_APPROVAL_SECONDS) * SECOND_MS;

export interface Authority {
  role: string;
  approvals_needed: number;
}

/** The role that answers for an action, also where a rule approved it in that role's place. */
export function overseerOf(draft: Draft, action: ActionRecord): string | undefined {
  const entry = action.auto_rule === null ? undefined : own(currentPolicy(draft).tools, action.tool);
  return (entry ? authorityOf(entry) : authorityFor(draft, action))?.role;
}

/** Who current policy wants to approve an action. Undefined for one that needs no person. */
export function authorityFor(draft: Draft, { tool, role, approvals_needed }: ActionRecord): Authority | undefined {
  if (role === null) return undefined;
  const entry = own(currentPolicy(draft).tools, tool);
  return entry ? authorityOf(entry) : { role, approvals_needed };
}
