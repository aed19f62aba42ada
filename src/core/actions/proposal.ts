// A proposal's hash and its private parts, and who may see those.
import type { Action, ActionSecrets } from '../../api/actions.ts';
import type { JsonObject } from '../../api/values.ts';
import type { Draft } from '../draft.ts';
import { digest } from '../hashing.ts';
import { type Principal, canReach, hasRole } from '../identity.ts';
import type { ActionRecord } from '../records.ts';
import { type Refusable, notFound } from '../refusal.ts';
import { toTimestamp } from '../time.ts';
import { authorityFor, overseerOf } from './tools.ts';
import { isUnclaimed, isWaiting } from './transitions.ts';

type Hashed = Pick<ActionRecord, 'tenant_id' | 'run_id' | 'tool' | 'definition_hash' | 'stage' | 'resources'>;

export const proposalHash = (action: Hashed, args: JsonObject): string =>
  digest({
    tenant: action.tenant_id,
    run: action.run_id,
    tool: action.tool,
    definition: action.definition_hash,
    stage: action.stage,
    resources: action.resources,
    arguments: args,
  });

export const providerKey = (actionId: string): string => `bursar-${actionId}`;

type Part = 'proposal' | 'decision' | 'outcome';

/** Adds to a private part of an action, and returns the action's new list of them. */
export function putSecrets(
  draft: Draft,
  action: Pick<ActionRecord, 'id' | 'payload_ids'>,
  part: Part,
  secrets: ActionSecrets,
): string[] {
  const id = `${action.id}/${part}`;
  const given = Object.entries(secrets).filter(([, value]) => value !== undefined);
  if (given.length === 0) return action.payload_ids;
  const isStored = action.payload_ids.includes(id);
  draft.putPayload(id, { ...(isStored && draft.get('payloads', id).value), ...Object.fromEntries(given) });
  return isStored ? action.payload_ids : [...action.payload_ids, id];
}

export const areDetailsDeleted = ({ id, payload_ids }: ActionRecord): boolean =>
  !payload_ids.includes(`${id}/proposal`);

export const argumentsOf = (draft: Draft, action: ActionRecord): JsonObject =>
  draft.get('payloads', `${action.id}/proposal`).value.arguments as JsonObject;

export function findAction(draft: Draft, principal: Principal, id: string): Refusable<ActionRecord> {
  const action = draft.find('actions', id);
  if (!action || !canReach(principal, draft.get('runs', action.run_id))) return notFound('action');
  draft.subject = { run_id: action.run_id, action_id: id };
  return action;
}

export function maySeeSecrets(draft: Draft, principal: Principal, action: ActionRecord): boolean {
  if (principal.kind !== 'member') return true;
  const role = overseerOf(draft, action);
  return (
    (role !== undefined && hasRole(principal, role)) ||
    hasRole(principal, 'admin') ||
    principal.member.id === action.initiator
  );
}

export function secretsOf(draft: Draft, action: ActionRecord): ActionSecrets {
  const secrets: ActionSecrets = {};
  for (const { value } of draft.getAll('payloads', action.payload_ids)) Object.assign(secrets, value);
  return secrets;
}

function secretsFor(draft: Draft, principal: Principal, action: ActionRecord): ActionSecrets {
  if (!maySeeSecrets(draft, principal, action)) return {};
  const secrets = secretsOf(draft, action);
  // What a tool loads for the approver may be more than an untrusted agent should read.
  return principal.kind === 'run' ? { ...secrets, facts: undefined, summary: undefined } : secrets;
}

export function actionView(draft: Draft, principal: Principal, action: ActionRecord): Action {
  return {
    id: action.id,
    run_id: action.run_id,
    tool: action.tool,
    runs_in: action.runs_in,
    stage: action.stage,
    hash: action.hash,
    state: action.state,
    reason: action.reason,
    waiting: isWaiting(action),
    role: action.role,
    approvals_needed: action.approvals_needed,
    ...(isUnclaimed(action) && authorityFor(draft, action)),
    auto_rule: action.auto_rule,
    initiator: action.initiator,
    decided_by: action.decided_by,
    previous_action_id: action.previous_action_id,
    edited_from: action.edited_from,
    editors: action.editors,
    replaced_by: action.replaced_by,
    resources: action.resources,
    attempt: action.attempt,
    created_at: toTimestamp(action.created_at_ms),
    changed_at: toTimestamp(action.changed_at_ms),
    expires_at: isUnclaimed(action) ? toTimestamp(action.expires_at_ms) : null,
    ...(areDetailsDeleted(action) && { details_deleted: true }),
    ...secretsFor(draft, principal, action),
  };
}
