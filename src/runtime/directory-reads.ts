// Reads of a tenant's people, keys, policy versions and notifications.
import type { Input, Output } from '../api/operations.ts';
import { memberView } from '../core/access.ts';
import type { Principal } from '../core/identity.ts';
import { deliveryView } from '../core/notifications.ts';
import { effectivePolicy, settingsOf } from '../core/policy.ts';
import { type Refusable, notFound } from '../core/refusal.ts';
import { toOptionalTimestamp, toTimestamp } from '../core/time.ts';
import { listKeyRecords, listMemberRecords, listNewest } from '../store/queries.ts';
import { mapPage } from '../store/query-builder.ts';
import type { Snapshot } from '../store/reader.ts';

export const whoAmI = (snapshot: Snapshot, _input: unknown, principal: Principal): Promise<Output<'whoAmI'>> =>
  snapshot.view((draft) => {
    const { tenant_id: tenant, frozen, time_zone } = settingsOf(draft);
    const person = principal.kind === 'member' ? principal : undefined;
    return {
      tenant,
      time_zone,
      frozen,
      kind: person ? 'member' : 'service',
      member: person?.member.id ?? null,
      roles: person?.member.roles ?? [],
      verified_email: person?.credential?.verified_email ?? null,
      tenants: [tenant],
      is_owner: false,
      expires_at: toOptionalTimestamp(person?.credential?.expires_at_ms ?? null),
    };
  });

export const getPolicy = (snapshot: Snapshot, input: Input<'getPolicy'>): Promise<Refusable<Output<'getPolicy'>>> =>
  snapshot.view((draft) => {
    const version = input.version ?? settingsOf(draft).policy_version;
    const policy = draft.find('policies', String(version))?.document;
    return policy ? { version, policy, effective: effectivePolicy(draft, policy) } : notFound('policy version');
  });

export const listPolicyVersions = (
  snapshot: Snapshot,
  { cursor, limit }: Input<'listPolicyVersions'>,
): Promise<Output<'listPolicyVersions'>> =>
  snapshot.view((draft) => {
    const newest = Math.min(settingsOf(draft).policy_version, Number(cursor ?? Infinity) - 1);
    const ids = Array.from({ length: Math.max(0, Math.min(limit, newest)) }, (_, index) => String(newest - index));
    const items = draft.getAll('policies', ids).map(({ id, author, created_at_ms }) => ({
      version: Number(id),
      author,
      created_at: toTimestamp(created_at_ms),
    }));
    return { items, next_cursor: newest > limit ? String(newest - limit + 1) : null };
  });

export const listMembers = async (snapshot: Snapshot, paging: Input<'listMembers'>): Promise<Output<'listMembers'>> =>
  mapPage(await listMemberRecords(snapshot, paging), memberView);

export async function listKeys(snapshot: Snapshot, paging: Input<'listKeys'>): Promise<Output<'listKeys'>> {
  const page = await listKeyRecords(snapshot, paging);
  return snapshot.view((draft) => {
    draft.need(
      'members',
      page.items.flatMap(({ member_id }) => member_id ?? []),
    );
    // A removed member's keys are dead, though nobody revoked them.
    const live = page.items.filter(
      (key) => key.member_id === null || draft.get('members', key.member_id).generation === key.member_generation,
    );
    return mapPage({ ...page, items: live }, ({ id, kind, name, member_id, created_at_ms }) => ({
      id,
      kind,
      name,
      member: member_id,
      created_at: toTimestamp(created_at_ms),
    }));
  });
}

export const listDestinations = (snapshot: Snapshot): Promise<Output<'listDestinations'>> =>
  snapshot.view((draft) => ({ items: settingsOf(draft).destinations, next_cursor: null }));

export const listDeliveries = async (
  snapshot: Snapshot,
  paging: Input<'listDeliveries'>,
): Promise<Output<'listDeliveries'>> => mapPage(await listNewest(snapshot, 'deliveries', {}, paging), deliveryView);
