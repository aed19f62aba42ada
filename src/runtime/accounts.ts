// People across tenants. An address joins their memberships, and only proof of it lets them move between those.
import type { Output } from '../api/operations.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import type { Entrance } from '../core/sessions.ts';
import { sqlOn } from '../store/database.ts';
import { type Membership, listMemberships } from '../store/queries.ts';
import { performRead } from './reads.ts';
import { type Access, type Services, asSystem } from './services.ts';

export type { Membership };

export class Accounts {
  readonly #services: Services;
  readonly #owners: string[];

  constructor(services: Services, owners: string[]) {
    this.#services = services;
    this.#owners = owners.map((email) => email.toLowerCase());
  }

  membershipsOf(email: string): Promise<Membership[]> {
    return listMemberships(sqlOn(this.#services.storage.database), email.toLowerCase());
  }

  /** Whoever opens this link has proved the address, so send it nowhere else. */
  createEmailLink({ tenant, member, email }: Membership): Promise<Refusable<Output<'createSignInLink'>>> {
    return asSystem(this.#services, tenant, 'createEmailLink', { member, email });
  }

  /** Call it only with proof that the person holds the membership's address. */
  openSession({ tenant, member, email }: Membership, entrance: Entrance): Promise<Refusable<Output<'signIn'>>> {
    return asSystem(this.#services, tenant, 'openSession', { member, email, ...entrance });
  }

  async whoAmI(tenantId: string, caller: Access['caller']): Promise<Refusable<Output<'whoAmI'>>> {
    const identity = await performRead(this.#services.storage, { name: 'whoAmI', tenantId, caller, input: {} });
    if (isRefusal(identity) || identity.verified_email === null) return identity;
    const tenants = (await this.membershipsOf(identity.verified_email)).map(({ tenant }) => tenant);
    return { ...identity, tenants, is_owner: this.#owners.includes(identity.verified_email) };
  }

  /** The same person as the platform's owner, if they are one. */
  async asOwner({ tenantId, caller }: Access): Promise<Access | undefined> {
    if (this.#owners.length === 0 || tenantId === undefined || caller.kind !== 'token') return undefined;
    const identity = await this.whoAmI(tenantId, caller);
    return isRefusal(identity) || !identity.is_owner
      ? undefined
      : { caller: { kind: 'owner', email: identity.verified_email ?? '' } };
  }
}
