import { z } from 'zod';
import { OptionalFreeze } from './budgets.ts';
import { Policy } from './policy.ts';
import { Id, Name, TenantId, Timestamp, idempotent } from './values.ts';

const tenant = { tenant: Id };
const member = { ...tenant, member: Id };

const Tenant = z.object({ id: TenantId, time_zone: z.string(), policy_version: z.int(), created_at: Timestamp });
export type Tenant = z.infer<typeof Tenant>;

const Member = z.object({ id: Id, roles: z.array(Name) });
export type Member = z.infer<typeof Member>;

const Identity = z.object({
  tenant: TenantId,
  kind: z.enum(['member', 'service']),
  frozen: OptionalFreeze,
  member: Id.nullable(),
  roles: z.array(Name),
});
export type Identity = z.infer<typeof Identity>;

const ExpiringToken = z.object({ token: z.string(), expires_at: Timestamp });

export const tenantOperations = {
  createTenant: {
    summary: 'Create a tenant, which inherits the default policy and budgets',
    input: z.strictObject({ ...idempotent, id: TenantId, time_zone: Id.default('UTC') }),
    output: Tenant,
  },
  putMember: {
    summary: 'Add a member or replace their roles',
    input: z.strictObject({ ...member, roles: z.array(Name).max(32) }),
    output: Member,
  },
  removeMember: {
    summary: 'Remove a member. Their keys, approvals and runs stop working',
    input: z.strictObject(member),
    output: Member,
  },
  createKey: {
    summary: 'Mint a service key, or a key for a member',
    input: z.strictObject({ ...tenant, ...idempotent, kind: z.enum(['service', 'member']), member: Id.optional() }),
    output: z.object({ id: Id, token: z.string() }),
  },
  revokeKey: {
    summary: 'Revoke a key',
    input: z.strictObject({ ...tenant, key_id: Id }),
    output: z.object({ id: Id }),
  },
  putPolicy: {
    summary: 'Replace the policy with a new version',
    input: Policy.extend(tenant),
    output: z.object({ version: z.int() }),
  },
  getPolicy: {
    summary: 'Read the current policy',
    input: z.strictObject({}),
    output: z.object({ version: z.int(), policy: Policy, effective: Policy.describe('With what it inherits.') }),
  },
  createSignInLink: {
    summary: 'Make a console link that signs a member in once',
    input: z.strictObject({ ...member, ...idempotent }),
    output: ExpiringToken.extend({ path: z.string() }),
  },
  signIn: {
    summary: "Trade a sign-in link's token for a session",
    input: z.strictObject(idempotent),
    output: ExpiringToken,
  },
  signOut: { summary: 'End this session', input: z.strictObject(idempotent), output: z.object({}) },
  whoAmI: { summary: 'Describe the calling credential', input: z.strictObject({}), output: Identity },
};
