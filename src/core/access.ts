// The commands that manage members and their credentials.
import type { Input, Output } from '../api/operations.ts';
import type { Member } from '../api/tenants.ts';
import type { Draft } from './draft.ts';
import { type Principal, findMember, mintCredential } from './identity.ts';
import type { CredentialRecord, MemberRecord } from './records.ts';
import { type Refusable, invalid, isRefusal, notFound, refuse } from './refusal.ts';
import { HOUR_MS, toTimestamp } from './time.ts';

const LINK_MS = HOUR_MS;
const SESSION_MS = 12 * HOUR_MS;

export function putMember(draft: Draft, input: Input<'putMember'>): Member {
  const member = { id: input.member, roles: [...new Set(input.roles)] };
  const generation = draft.find('members', member.id)?.generation ?? 1;
  draft.put('members', { tenant_id: draft.tenantId, ...member, removed: false, generation });
  draft.emit('member.changed', {}, { member: member.id, roles: member.roles });
  return member;
}

export function removeMember(draft: Draft, input: Input<'removeMember'>): Refusable<Member> {
  const member = draft.find('members', input.member);
  if (!member) return notFound('member');
  if (!member.removed) {
    draft.put('members', { ...member, roles: [], removed: true, generation: member.generation + 1 });
    draft.emit('member.removed', {}, { member: member.id });
  }
  return { id: member.id, roles: [] };
}

/** A member who could mint another's credential could approve their own runs as that person. */
function findHolder(draft: Draft, principal: Principal, memberId: string): Refusable<MemberRecord> {
  if (principal.kind === 'member' && principal.member.id !== memberId) {
    return refuse('forbidden', "Only the admin token can mint another member's credential.");
  }
  return findMember(draft, memberId) ?? notFound('member');
}

export function createKey(
  draft: Draft,
  input: Input<'createKey'>,
  principal: Principal,
): Refusable<Output<'createKey'>> {
  if ((input.kind === 'member') !== (input.member !== undefined)) {
    return invalid('member', input.kind === 'member' ? 'is required' : 'cannot be given for a service key');
  }
  const member = input.member === undefined ? undefined : findHolder(draft, principal, input.member);
  if (isRefusal(member)) return member;
  const key = mintCredential(draft, input.kind, { member });
  draft.emit('key.created', {}, { key_id: key.id, kind: input.kind, member: member?.id });
  return key;
}

export function createPlatformKey(draft: Draft): Output<'createKey'> {
  const key = mintCredential(draft, 'platform', {});
  draft.emit('key.created', {}, { key_id: key.id, kind: 'platform' });
  return key;
}

function revoke(draft: Draft, credential: CredentialRecord, eventType: string): void {
  if (credential.revoked) return;
  draft.put('credentials', { ...credential, revoked: true });
  draft.emit(eventType, {}, { key_id: credential.id });
}

export function revokeKey(draft: Draft, input: { key_id: string }): Refusable<Output<'revokeKey'>> {
  const credential = draft.find('credentials', input.key_id);
  if (!credential) return notFound('key');
  revoke(draft, credential, 'key.revoked');
  return { id: credential.id };
}

export function createSignInLink(
  draft: Draft,
  input: Input<'createSignInLink'>,
  principal: Principal,
): Refusable<Output<'createSignInLink'>> {
  const member = findHolder(draft, principal, input.member);
  if (isRefusal(member)) return member;
  const expiresAtMs = draft.nowMs + LINK_MS;
  const { id, token } = mintCredential(draft, 'link', { member, expiresAtMs });
  draft.emit('key.created', {}, { key_id: id, kind: 'link', member: member.id });
  // In the fragment, so that the token reaches no server log and no referrer.
  return { token, path: `/console/sign-in#${token}`, expires_at: toTimestamp(expiresAtMs) };
}

export function signIn(draft: Draft, _input: Input<'signIn'>, principal: Principal): Output<'signIn'> {
  if (principal.kind !== 'link') throw new Error('signIn is open only to links');
  revoke(draft, principal.credential, 'member.signed_in');
  const expiresAtMs = draft.nowMs + SESSION_MS;
  const { token } = mintCredential(draft, 'session', { member: principal.member, expiresAtMs });
  return { token, expires_at: toTimestamp(expiresAtMs) };
}

export function signOut(draft: Draft, _input: Input<'signOut'>, principal: Principal): Refusable<Output<'signOut'>> {
  if (principal.kind !== 'member' || principal.credential.kind !== 'session') {
    return refuse('forbidden', 'Only a console session can sign out. Revoke a key instead.');
  }
  revoke(draft, principal.credential, 'member.signed_out');
  return {};
}
