import { z } from 'zod';
import { OptionalFreeze } from './budgets.ts';
import { Id, TenantId, Timestamp, Usd, pageOf, paged } from './values.ts';

const Spend = z.array(z.object({ name: z.string(), usd: Usd, calls: z.int() })).describe('The dearest 20.');

/** The upper ends of the buckets that times to approve are counted in. */
export const APPROVAL_BUCKETS_SECONDS = [60, 300, 900, 3600, 14_400, 86_400];

const Overview = z.object({
  days: z.array(z.object({ day: z.iso.date(), usd: Usd })).describe("Settled, by the tenant's day, oldest first."),
  agents: Spend,
  models: Spend,
  tools: Spend,
  denials: z.array(z.object({ code: z.string(), budget: z.string().nullable(), count: z.int() })),
  approvals: z.object({
    count: z.int(),
    mean_seconds: z.number().nullable(),
    buckets: z.array(z.object({ up_to_seconds: z.int(), count: z.int() })),
  }),
});
export type Overview = z.infer<typeof Overview>;

const TenantSummary = z.object({
  id: TenantId,
  time_zone: z.string(),
  frozen: OptionalFreeze,
  usd_today: Usd,
  usd_30_days: Usd,
  created_at: Timestamp,
});
export type TenantSummary = z.infer<typeof TenantSummary>;

export const reportOperations = {
  getOverview: {
    summary: 'Sum up spend, denials and approvals over the last days',
    input: z.strictObject({ days: z.coerce.number<number>().int().min(1).max(366).default(30) }),
    output: Overview,
  },
  listTenants: {
    summary: 'List tenants by id, with what each has spent',
    input: z.strictObject({ ...paged, starts_with: Id.optional() }),
    output: pageOf(TenantSummary),
  },
};
