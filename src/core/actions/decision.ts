import type { Action } from '../../api/actions.ts';
import type { Input } from '../../api/operations.ts';
import type { Draft } from '../draft.ts';
import { type Principal, hasRole } from '../identity.ts';
import type { ActionRecord, MemberRecord } from '../records.ts';
import { type Refusable, isRefusal, refuse } from '../refusal.ts';
import { findCurrentAction, wrongState } from './lapse.ts';
import { actionView, putSecrets } from './proposal.ts';
import { remember } from './repeats.ts';
import { approvalExpiryMs, approvingRole } from './tools.ts';
import { moveAction } from './transitions.ts';

export const approvalId = (actionId: string, memberId: string): string => `${actionId}/${memberId}`;

function record(draft: Draft, action: ActionRecord, member: MemberRecord, input: Input<'decide'>): ActionRecord {
  const { decision, hash, note } = input;
  const { id } = draft.put('approvals', {
    tenant_id: draft.tenantId,
    id: approvalId(action.id, member.id),
    action_id: action.id,
    member_id: member.id,
    member_generation: member.generation,
    decision,
    hash,
    created_at_ms: draft.nowMs,
  });
  const change = {
    state: decision === 'approve' ? 'approved' : 'rejected',
    decided_by: [...action.decided_by, member.id],
    expires_at_ms: approvalExpiryMs(draft),
    payload_ids: putSecrets(draft, action, 'decision', { note: note || undefined }),
  } satisfies Partial<ActionRecord>;
  const evidence = { approval_id: id, role: action.role, hash, latency_ms: draft.nowMs - action.created_at_ms };
  return moveAction(draft, action, change, evidence);
}

export function decideAction(draft: Draft, input: Input<'decide'>, principal: Principal): Refusable<Action> {
  const action = findCurrentAction(draft, principal, input.action_id);
  if (isRefusal(action)) return action;
  const role = approvingRole(draft, action);
  if (role === null) return wrongState(action);
  if (principal.kind !== 'member' || !hasRole(principal, role)) {
    return refuse('forbidden', `Deciding this action needs the role "${role}".`);
  }
  if (input.decision === 'approve' && principal.member.id === action.initiator) {
    return refuse('self_approval', 'Whoever started the run cannot approve its actions.');
  }
  if (input.hash !== action.hash) {
    return refuse('hash_mismatch', 'The hash is not that of this action. Read the action again before deciding.');
  }
  if (action.state !== 'pending') return wrongState(action);

  const decided = record(draft, { ...action, role }, principal.member, input);
  remember(draft, decided);
  return actionView(draft, principal, decided);
}
