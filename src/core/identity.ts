// Who is acting, and what each kind of caller may reach.
import { problem } from '../api/problem.ts';
import { TENANT_ID_PATTERN } from '../api/values.ts';
import type { Draft } from './draft.ts';
import { sha256 } from './hashing.ts';
import { PLATFORM_ID } from './platform.ts';
import type { CredentialKind, CredentialRecord, MemberRecord, RunRecord } from './records.ts';
import { type Refusable, Refusal, refuse } from './refusal.ts';

/** Who a command says it is from. Only a token needs checking: the runtime vouches for the rest, such as a JWT's subject. */
export type Caller =
  | { kind: 'admin' | 'system' }
  | { kind: 'owner'; email: string }
  | { kind: 'member'; memberId: string }
  | { kind: 'token' | 'platform'; credentialId: string; tokenHash: string }
  | { kind: 'gateway'; runId: string; credentialId: string | undefined }
  | { kind: 'host'; runId: string; lease: number };

export type Principal =
  | { kind: 'admin' | 'system' }
  | { kind: 'service' | 'platform'; credential: CredentialRecord }
  | { kind: 'owner'; email: string }
  | { kind: 'member'; credential?: CredentialRecord; member: MemberRecord }
  | { kind: 'link'; credential: CredentialRecord; member: MemberRecord }
  | { kind: 'run'; runId: string }
  | { kind: 'gateway'; runId: string }
  | { kind: 'host'; runId: string; lease: number };

/** A kind of principal, or a member who holds a role. */
export type Permission = Principal['kind'] | 'role:admin' | 'role:operator';

export const UNAUTHENTICATED = new Refusal(
  problem('unauthenticated', 'The credential is missing, unknown, expired or revoked.'),
  null,
);

// A token names its tenant, so that it can be checked under that tenant's lock like any other record.
const TOKEN_PATTERN = /^bursar_[a-z]+\.([^.]+)\.[\w-]+$/;

function identify(token: string): { kind: 'token'; credentialId: string; tokenHash: string } {
  const tokenHash = sha256(token);
  return { kind: 'token', credentialId: `key_${tokenHash.slice(0, 24)}`, tokenHash };
}

/** A platform key belongs to no tenant. */
export function readToken(token: string): { tenantId?: string; caller: Caller } | undefined {
  const tenantId = TOKEN_PATTERN.exec(token)?.[1];
  if (tenantId === PLATFORM_ID) return { caller: { ...identify(token), kind: 'platform' } };
  return tenantId && TENANT_ID_PATTERN.test(tenantId) ? { tenantId, caller: identify(token) } : undefined;
}

export function mintCredential(
  draft: Draft,
  kind: CredentialKind,
  holder: { member?: MemberRecord; runId?: string; expiresAtMs?: number; name?: string; email?: string | null },
): { id: string; token: string } {
  const token = `bursar_${kind}.${draft.tenantId}.${draft.environment.newSecret()}`;
  const { credentialId: id, tokenHash } = identify(token);
  draft.put('credentials', {
    tenant_id: draft.tenantId,
    id,
    kind,
    name: holder.name ?? null,
    token_hash: tokenHash,
    verified_email: holder.email ?? null,
    member_id: holder.member?.id ?? null,
    member_generation: holder.member?.generation ?? null,
    run_id: holder.runId ?? null,
    revoked: false,
    created_at_ms: draft.nowMs,
    expires_at_ms: holder.expiresAtMs ?? null,
  });
  return { id, token };
}

export function findMember(draft: Draft, id: string): MemberRecord | null {
  const member = draft.find('members', id);
  return member?.removed === false ? member : null;
}

export function authenticate(draft: Draft, caller: Caller): Refusable<Principal> {
  if (caller.kind === 'member') {
    const member = findMember(draft, caller.memberId);
    return member ? { kind: 'member', member } : UNAUTHENTICATED;
  }
  if (
    caller.kind === 'gateway' &&
    caller.credentialId &&
    draft.find('credentials', caller.credentialId)?.revoked !== false
  ) {
    return UNAUTHENTICATED;
  }
  if (!('tokenHash' in caller)) return caller;
  if (caller.kind === 'platform') {
    const key = draft.environment.platform.keys.find(({ token_hash }) => token_hash === caller.tokenHash);
    return key ? { kind: 'platform', credential: key } : UNAUTHENTICATED;
  }
  const credential = draft.find('credentials', caller.credentialId);
  if (credential?.token_hash !== caller.tokenHash || credential.revoked) return UNAUTHENTICATED;
  if (credential.expires_at_ms !== null && draft.nowMs >= credential.expires_at_ms) return UNAUTHENTICATED;
  if (credential.run_id !== null) return { kind: 'run', runId: credential.run_id };
  if (credential.member_id === null) return { kind: 'service', credential };
  const member = findMember(draft, credential.member_id);
  if (member?.generation !== credential.member_generation) return UNAUTHENTICATED;
  // A session that rests on an address ends when the member's address changes.
  if ((credential.verified_email ?? member.email) !== member.email) return UNAUTHENTICATED;
  return { kind: credential.kind === 'link' ? 'link' : 'member', credential, member };
}

export const hasRole = (principal: Principal, role: string): boolean =>
  principal.kind === 'member' && principal.member.roles.includes(role);

const HOLDERS: Record<Permission, string | undefined> = {
  admin: 'the admin token',
  owner: "the platform's owner",
  service: 'a service key',
  platform: 'a platform key',
  member: 'a member',
  'role:admin': 'a member with the role "admin"',
  'role:operator': 'a member with the role "operator"',
  run: 'a run token',
  link: 'a sign-in link',
  host: undefined,
  gateway: undefined,
  system: undefined,
};

export function authorize(principal: Principal, allowed: Permission[]): Refusal | undefined {
  if (allowed.includes(principal.kind) || (principal.kind === 'platform' && allowed.includes('service')))
    return undefined;
  if (allowed.some((entry) => entry.startsWith('role:') && hasRole(principal, entry.slice(5)))) return undefined;
  return refuse('forbidden', `This call needs ${allowed.flatMap((entry) => HOLDERS[entry] ?? []).join(' or ')}.`);
}

export function actorName(principal: Principal): string {
  if ('member' in principal) return `member:${principal.member.id}`;
  if (principal.kind === 'owner') return `owner:${principal.email}`;
  if ('runId' in principal) return `${principal.kind}:${principal.runId}`;
  return 'credential' in principal ? `${principal.kind}:${principal.credential.id}` : principal.kind;
}

/** A run token reaches its one run, and a hosted agent its run tree. */
export function canReach(principal: Principal, run: RunRecord): boolean {
  if (principal.kind === 'run' || principal.kind === 'gateway') return run.id === principal.runId;
  return principal.kind !== 'host' || (run.root_id ?? run.id) === principal.runId;
}
