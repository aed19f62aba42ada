// Sign-in links and console sessions.
import type { Input, Output } from '../api/operations.ts';
import { findHolder, revoke } from './access.ts';
import type { Draft } from './draft.ts';
import { type Principal, findMember, mintCredential } from './identity.ts';
import type { MemberRecord } from './records.ts';
import { type Refusable, isRefusal, notFound, refuse } from './refusal.ts';
import { HOUR_MS, toTimestamp } from './time.ts';

const LINK_MS = HOUR_MS;
const SESSION_MS = 12 * HOUR_MS;

/** A member whose address the runtime has proof of, or is about to send a link to. */
export interface Proven {
  member: string;
  email: string;
}

/** A switch is no new proof, so its session ends when the one that it replaces would have. */
export type Entrance = { via: 'oidc' } | { via: 'switch'; until_ms: number };

function mintLink(draft: Draft, member: MemberRecord, email: string | null): Output<'createSignInLink'> {
  const expiresAtMs = draft.nowMs + LINK_MS;
  const { id, token } = mintCredential(draft, 'link', { member, email, expiresAtMs });
  draft.emit('key.created', {}, { key_id: id, kind: 'link', member: member.id });
  // In the fragment, so that the token reaches no server log and no referrer.
  return { token, path: `/console/sign-in#${token}`, expires_at: toTimestamp(expiresAtMs) };
}

function mintSession(
  draft: Draft,
  member: MemberRecord,
  email: string | null,
  expiresAtMs = draft.nowMs + SESSION_MS,
): Output<'signIn'> {
  const { token } = mintCredential(draft, 'session', { member, email, expiresAtMs });
  return { token, expires_at: toTimestamp(expiresAtMs) };
}

/** Such a link proves no address, so its session stays in this tenant. */
export function createSignInLink(
  draft: Draft,
  input: Input<'createSignInLink'>,
  principal: Principal,
): Refusable<Output<'createSignInLink'>> {
  const member = findHolder(draft, principal, input.member);
  return isRefusal(member) ? member : mintLink(draft, member, null);
}

function findProven(draft: Draft, { member: id, email }: Proven): Refusable<MemberRecord> {
  const member = findMember(draft, id);
  return member?.email === email ? member : notFound('member');
}

export function createEmailLink(draft: Draft, input: Proven): Refusable<Output<'createSignInLink'>> {
  const member = findProven(draft, input);
  return isRefusal(member) ? member : mintLink(draft, member, input.email);
}

export function openSession(draft: Draft, input: Proven & Entrance): Refusable<Output<'signIn'>> {
  const member = findProven(draft, input);
  if (isRefusal(member)) return member;
  draft.emit('member.signed_in', {}, { member: member.id, via: input.via });
  return mintSession(draft, member, input.email, input.via === 'switch' ? input.until_ms : undefined);
}

export function signIn(draft: Draft, _input: Input<'signIn'>, principal: Principal): Output<'signIn'> {
  if (principal.kind !== 'link') throw new Error('signIn is open only to links');
  revoke(draft, principal.credential, 'member.signed_in');
  return mintSession(draft, principal.member, principal.credential.verified_email);
}

export function signOut(draft: Draft, _input: Input<'signOut'>, principal: Principal): Refusable<Output<'signOut'>> {
  if (principal.kind !== 'member' || principal.credential?.kind !== 'session') {
    return refuse('forbidden', 'Only a console session can sign out. Revoke a key instead.');
  }
  revoke(draft, principal.credential, 'member.signed_out');
  return {};
}
