import { z } from 'zod';
import { CodeStage, Stage } from './policy.ts';
import {
  ExactObject,
  Flag,
  Id,
  JsonValue,
  Name,
  Timestamp,
  Usd,
  idempotent,
  keyed,
  pageOf,
  paged,
  text,
} from './values.ts';

const ActionState = z.enum([
  'pending',
  'approved',
  'rejected',
  'expired',
  'canceled',
  'executing',
  'submitted',
  'unknown',
  'succeeded',
  'failed',
]);
export type ActionState = z.infer<typeof ActionState>;

const Outcome = z.enum(['succeeded', 'failed', 'submitted', 'unknown', 'not_executed']);
export type Outcome = z.infer<typeof Outcome>;

/** Stored encrypted, and shown only to those who need it. */
const ActionSecrets = z
  .object({
    arguments: ExactObject,
    summary: z.string().describe('What will happen, in a sentence written by the tool.'),
    facts: ExactObject.describe('Loaded by the tool or the backend, never written by the model.'),
    money: z.object({ amount_minor: z.int(), currency: z.string() }),
    note: z.string(),
    result: JsonValue,
    error: JsonValue,
  })
  .partial();
export type ActionSecrets = z.infer<typeof ActionSecrets>;

const Action = ActionSecrets.extend({
  id: Id,
  run_id: Id,
  tool: Name,
  runs_in: z.enum(['bursar', 'backend']),
  stage: Stage,
  hash: z.string(),
  state: ActionState,
  reason: z.string().nullable().describe('Why it is in this state, or why it cannot run yet.'),
  waiting: z.boolean().describe('Its agent has nothing to do until a person or Bursar moves it on.'),
  role: Name.nullable().describe('Who must approve. Null when nobody must.'),
  approvals_needed: z.int(),
  auto_rule: Name.nullable().describe('The rule in policy that approved it without a person.'),
  initiator: Id.nullable(),
  decided_by: z.array(Id),
  previous_action_id: Id.nullable().describe('An earlier success with the same business key.'),
  edited_from: Id.nullable().describe('The action that a person edited into this one.'),
  editors: z.array(Id).describe('They cannot approve it.'),
  replaced_by: Id.nullable(),
  resources: z.array(Id),
  attempt: z.int(),
  created_at: Timestamp,
  changed_at: Timestamp.describe('When it entered its state.'),
  expires_at: Timestamp.nullable(),
  details_deleted: z.literal(true).optional().describe('Its private parts have been deleted on schedule.'),
});
export type Action = z.infer<typeof Action>;

const Claim = z.object({ attempt: z.int(), provider_key: z.string(), stage: Stage, arguments: ExactObject });
export type Claim = z.infer<typeof Claim>;

const action = { action_id: Id };
const ineligible = text(500).optional().describe("Why the backend's own check refuses it. Recorded in the event log.");
const Resources = z.array(Id).max(100);

export const actionOperations = {
  propose: {
    summary: 'Propose a tool call',
    input: z.strictObject({
      run_id: Id,
      ...keyed,
      tool: Name,
      arguments: ExactObject,
      resources: Resources.optional(),
      facts: ExactObject.optional(),
      ineligible,
      stage: CodeStage.optional().describe('The stage that the backend will run. A mismatch is refused.'),
      claim: z.boolean().optional().describe('Also claim it, if it needs no approval and runs in the backend.'),
    }),
    output: Action.extend({ provider_key: z.string().optional().describe('Present when it was claimed.') }),
  },
  getAction: { summary: 'Read an action', input: z.strictObject(action), output: Action },
  listActions: {
    summary: 'List actions, newest first',
    input: z.strictObject({
      state: ActionState.optional(),
      run_id: Id.optional(),
      resource: Id.optional(),
      needs_person: Flag.describe('Only those that needed approval by a person.'),
      blocked: Flag.describe('Only approved ones that could not run.'),
      ...paged,
    }),
    output: pageOf(Action),
  },
  decide: {
    summary: 'Approve or reject the action with this hash',
    input: z.strictObject({
      ...action,
      ...idempotent,
      decision: z.enum(['approve', 'reject']),
      hash: Id,
      note: z.string().max(2000).optional(),
    }),
    output: Action,
  },
  editAction: {
    summary: 'Replace a pending action with a new proposal, which someone else must approve',
    input: z.strictObject({ ...action, ...idempotent, hash: Id, arguments: ExactObject }),
    output: Action,
  },
  cancelAction: {
    summary: 'Withdraw an action that has not been claimed',
    input: z.strictObject({ ...action, ...idempotent, reason: text(500).describe('Recorded in the event log.') }),
    output: Action,
  },
  claim: {
    summary: 'Recheck everything and take the right to execute once',
    input: z.strictObject({
      ...action,
      ...keyed,
      stage: CodeStage.optional().describe('The stage that the backend will run. A mismatch is refused.'),
      ineligible,
    }),
    output: Claim,
  },
  reportOutcome: {
    summary: 'Report what an attempt did',
    input: z.strictObject({
      ...action,
      ...idempotent,
      attempt: z.int().min(1),
      outcome: Outcome,
      result: JsonValue.optional(),
      error: JsonValue.optional(),
      usd: Usd.optional().describe("The call's cost. The default is the tool's `usd`."),
      provider_request_id: Id.optional(),
    }),
    output: Action,
  },
  resolveAction: {
    summary: 'As an admin member, say what became of an unknown or submitted action',
    input: z.strictObject({
      ...action,
      ...idempotent,
      outcome: z.enum(['succeeded', 'failed']),
      reason: text(500).describe('Recorded in the event log.'),
    }),
    output: Action,
  },
};
