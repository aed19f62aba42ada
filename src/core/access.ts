// The commands that manage members and their credentials.
import type { Input, Output } from '../api/operations.ts';
import type { Member } from '../api/tenants.ts';
import type { Draft } from './draft.ts';
import { type Principal, findMember, mintCredential } from './identity.ts';
import type { CredentialRecord, MemberRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, isRefusal, notFound, refuse } from './refusal.ts';

export const memberView = ({ id, roles, email }: MemberRecord): Member => ({ id, roles, email });

const addressMarkId = (email: string): string => `address/${email}`;

function checkAddress(
  draft: Draft,
  principal: Principal,
  before: MemberRecord | null,
  { member, email }: Input<'putMember'>,
): Refusal | undefined {
  if (email === undefined || email === before?.email) return undefined;
  // Whoever sets a member's address can sign in as them, and their past would vouch for it.
  if (principal.kind === 'member' && before) {
    return refuse('forbidden', "Only the admin token or a platform key can change a member's email address.");
  }
  const holder = email === null ? undefined : draft.find('marks', addressMarkId(email))?.target_id;
  const isTaken = holder !== undefined && holder !== member && findMember(draft, holder)?.email === email;
  return isTaken ? refuse('already_exists', `The member "${holder}" already has this email address.`) : undefined;
}

export function putMember(draft: Draft, input: Input<'putMember'>, principal: Principal): Refusable<Member> {
  const { member: id } = input;
  const before = draft.find('members', id);
  const flaw = checkAddress(draft, principal, before, input);
  if (flaw) return flaw;
  const [roles, email] = [[...new Set(input.roles)], input.email === undefined ? (before?.email ?? null) : input.email];
  const member = draft.put('members', {
    tenant_id: draft.tenantId,
    id,
    roles,
    email,
    removed: false,
    generation: before?.generation ?? 1,
  });
  if (email !== null) draft.put('marks', { tenant_id: draft.tenantId, id: addressMarkId(email), target_id: id });
  draft.emit(
    'member.changed',
    {},
    { member: id, roles, email_changed: email === (before?.email ?? null) ? undefined : true },
  );
  return memberView(member);
}

export function removeMember(draft: Draft, input: Input<'removeMember'>): Refusable<Member> {
  const member = draft.find('members', input.member);
  if (!member) return notFound('member');
  if (!member.removed) {
    draft.put('members', { ...member, roles: [], email: null, removed: true, generation: member.generation + 1 });
    draft.emit('member.removed', {}, { member: member.id });
  }
  return { id: member.id, roles: [], email: null };
}

/** A member who could mint another's credential could approve their own runs as that person. */
export function findHolder(draft: Draft, principal: Principal, memberId: string): Refusable<MemberRecord> {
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
  const key = mintCredential(draft, input.kind, { member, name: input.name });
  draft.emit('key.created', {}, { key_id: key.id, kind: input.kind, name: input.name, member: member?.id });
  return key;
}

export function createPlatformKey(draft: Draft): Output<'createKey'> {
  const key = mintCredential(draft, 'platform', {});
  draft.emit('key.created', {}, { key_id: key.id, kind: 'platform' });
  return key;
}

export function revoke(draft: Draft, credential: CredentialRecord, eventType: string): void {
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
