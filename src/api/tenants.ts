import { z } from 'zod';
import { OptionalFreeze } from './budgets.ts';
import { Policy } from './policy.ts';
import { Id, Name, TenantId, Timestamp, idempotent, numbered, pageOf, paged, text } from './values.ts';

const tenant = { tenant: Id };
const member = { ...tenant, member: Id };

const Tenant = z.object({ id: TenantId, time_zone: z.string(), policy_version: z.int(), created_at: Timestamp });
export type Tenant = z.infer<typeof Tenant>;

const Member = z.object({ id: Id, roles: z.array(Name), email: z.string().nullable() });
export type Member = z.infer<typeof Member>;

const Identity = z.object({
  tenant: TenantId,
  kind: z.enum(['member', 'service']),
  time_zone: z.string(),
  frozen: OptionalFreeze,
  verified_email: z.string().nullable().describe('The address that this session has proved.'),
  tenants: z.array(TenantId).describe('Those that it can switch to.'),
  is_owner: z.boolean().describe("It is the platform's owner."),
  member: Id.nullable(),
  roles: z.array(Name),
  expires_at: Timestamp.nullable().describe('When a session ends.'),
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
    input: z.strictObject({
      ...member,
      roles: z.array(Name).max(32),
      email: z
        .email()
        .max(254)
        .toLowerCase()
        .nullable()
        .optional()
        .describe('For sign-in and notifications. Left out, it is kept.'),
    }),
    output: Member,
  },
  listMembers: { summary: 'List members', input: z.strictObject(paged), output: pageOf(Member) },
  removeMember: {
    summary: 'Remove a member. Their keys, approvals and runs stop working',
    input: z.strictObject(member),
    output: Member,
  },
  createKey: {
    summary: 'Mint a service key, or a key for a member',
    input: z.strictObject({
      ...tenant,
      ...idempotent,
      kind: z.enum(['service', 'member']),
      member: Id.optional(),
      name: text(100).optional(),
    }),
    output: z.object({ id: Id, token: z.string() }),
  },
  listKeys: {
    summary: 'List the service and member keys that work',
    input: z.strictObject(paged),
    output: pageOf(
      z.object({ id: Id, kind: z.string(), name: z.string().nullable(), member: Id.nullable(), created_at: Timestamp }),
    ),
  },
  revokeKey: {
    summary: 'Revoke a key',
    input: z.strictObject({ ...tenant, key_id: Id }),
    output: z.object({ id: Id }),
  },
  putPolicy: {
    summary: 'Replace the policy with a new version',
    input: Policy.extend({
      ...tenant,
      base_version: z.int().optional().describe('Refuse if the current version is another.'),
    }),
    output: z.object({ version: z.int() }),
  },
  getPolicy: {
    summary: 'Read the current policy, or an earlier version',
    input: z.strictObject({ version: z.coerce.number<number>().int().min(1).optional() }),
    output: z.object({ version: z.int(), policy: Policy, effective: Policy.describe('With what it inherits.') }),
  },
  listPolicyVersions: {
    summary: 'List the versions of the policy, newest first',
    input: z.strictObject(numbered),
    output: pageOf(z.object({ version: z.int(), author: z.string(), created_at: Timestamp })),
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
