import type { Accounts, Membership } from '../../runtime/accounts.ts';
import { tenantOf } from './paths.ts';

/** The person's membership of the tenant that the page asks for, or else their first. */
export async function membershipFor(accounts: Accounts, email: string, page: string): Promise<Membership | undefined> {
  const memberships = await accounts.membershipsOf(email);
  const wanted = tenantOf(page);
  return memberships.find(({ tenant }) => tenant === wanted) ?? memberships[0];
}
