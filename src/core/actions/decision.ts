import type { Action } from '../../api/actions.ts';
import type { Input } from '../../api/operations.ts';
import type { Draft } from '../draft.ts';
import { type Principal, findMember, hasRole } from '../identity.ts';
import type { ActionRecord, MemberRecord } from '../records.ts';
import { type Refusable, isRefusal, refuse } from '../refusal.ts';
import { findCurrentAction, wrongState } from './lapse.ts';
import { actionView, putSecrets } from './proposal.ts';
import { remember } from './repeats.ts';
import { type Authority, approvalExpiryMs, authorityFor } from './tools.ts';
import { emitAction, moveAction, saveAction } from './transitions.ts';

const approvalId = (actionId: string, memberId: string, decision: string): string =>
  `${actionId}/${decision}/${memberId}`;

/** How many people approved exactly this action, and still hold the role. */
export function standingApprovals(draft: Draft, action: ActionRecord, role: string): number {
  return action.decided_by.filter((memberId) => {
    const approval = draft.find('approvals', approvalId(action.id, memberId, 'approve'));
    const member = findMember(draft, memberId);
    return (
      approval?.hash === action.hash && member?.generation === approval.member_generation && member.roles.includes(role)
    );
  }).length;
}

const approve = (draft: Draft, action: ActionRecord, evidence: object): ActionRecord =>
  moveAction(draft, action, { state: 'approved', expires_at_ms: approvalExpiryMs(draft) }, evidence);

const evidenceOf = (draft: Draft, action: ActionRecord, approval_id: string): object => ({
  approval_id,
  role: action.role,
  hash: action.hash,
  latency_ms: draft.nowMs - action.created_at_ms,
});

function record(
  draft: Draft,
  found: ActionRecord,
  member: MemberRecord,
  input: Input<'decide'>,
  authority: Authority,
): ActionRecord {
  const { decision, hash, note } = input;
  const { id } = draft.put('approvals', {
    tenant_id: draft.tenantId,
    id: approvalId(found.id, member.id, decision),
    action_id: found.id,
    member_id: member.id,
    member_generation: member.generation,
    decision,
    hash,
    created_at_ms: draft.nowMs,
  });
  const action = {
    ...found,
    ...authority,
    decided_by: [...found.decided_by.filter((memberId) => memberId !== member.id), member.id],
    payload_ids: putSecrets(draft, found, 'decision', { note: note || undefined }),
  };
  const evidence = evidenceOf(draft, action, id);
  if (decision === 'reject') return moveAction(draft, action, { state: 'rejected' }, evidence);
  const approvals = standingApprovals(draft, action, authority.role);
  if (approvals >= authority.approvals_needed) return approve(draft, action, evidence);
  emitAction(draft, 'partly_approved', action, {
    ...evidence,
    approvals,
    approvals_needed: authority.approvals_needed,
  });
  return saveAction(draft, action);
}

/** The approvals already given can become enough: policy may ask for fewer, or an approver regain the role. */
function recount(draft: Draft, action: ActionRecord & Authority, member: MemberRecord): Refusable<ActionRecord> {
  if (standingApprovals(draft, action, action.role) >= action.approvals_needed) {
    return approve(draft, action, evidenceOf(draft, action, approvalId(action.id, member.id, 'approve')));
  }
  return refuse('wrong_state', 'You have already approved this. It needs another person.', {
    action_id: action.id,
    state: action.state,
  });
}

export function decideAction(draft: Draft, input: Input<'decide'>, principal: Principal): Refusable<Action> {
  const action = findCurrentAction(draft, principal, input.action_id);
  if (isRefusal(action)) return action;
  const authority = authorityFor(draft, action);
  if (!authority) return wrongState(action);
  if (principal.kind !== 'member' || !hasRole(principal, authority.role)) {
    return refuse('forbidden', `Deciding this action needs the role "${authority.role}".`);
  }
  const { member } = principal;
  if (input.decision === 'approve' && member.id === action.initiator) {
    return refuse('self_approval', 'Whoever started the run cannot approve its actions.');
  }
  if (input.decision === 'approve' && action.editors.includes(member.id)) {
    return refuse('self_approval', 'Whoever edited an action cannot approve it.');
  }
  if (input.hash !== action.hash) {
    return refuse('hash_mismatch', 'The hash is not that of this action. Read the action again before deciding.');
  }
  if (action.state !== 'pending') return wrongState(action);

  const isRepeat = input.decision === 'approve' && action.decided_by.includes(member.id);
  const decided = isRepeat
    ? recount(draft, { ...action, ...authority }, member)
    : record(draft, action, member, input, authority);
  if (isRefusal(decided)) return decided;
  remember(draft, decided);
  return actionView(draft, principal, decided);
}
