import { z } from 'zod';
import { OptionalFreeze } from './budgets.ts';
import { Stage, ToolPolicy } from './policy.ts';
import { Id, Name, TenantId, Timestamp, Usd, pageOf, paged } from './values.ts';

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

const StageTotals = z.object({
  stage: Stage.nullable().describe('Null for calls that were denied before a stage was chosen.'),
  proposed: z.int().describe('Calls that became actions. Denied calls and edits are not among them.'),
  denials: z.array(z.object({ code: z.string(), count: z.int() })).describe('Of proposals and claims.'),
  approved: z.int().describe('By people.'),
  auto_approved: z.int().describe('By a rule in policy.'),
  rejected: z.int(),
  edited: z.int(),
  expired: z.int(),
  succeeded: z.int(),
  failed: z.int(),
  ever_unknown: z.int().describe('Actions whose outcome was unknown at some time.'),
  still_unknown: z.int().describe('Actions whose outcome is unknown now, however old.'),
  usd: Usd.describe('What the calls cost, not the money that they moved.'),
});
export type StageTotals = z.infer<typeof StageTotals>;

const ToolSummary = z.object({
  name: Name,
  decision: ToolPolicy.shape.decision.nullable().describe('Null for a tool that policy no longer lists.'),
  stage: Stage.nullable(),
  live_for: z.array(Name).nullable(),
  supported_stages: z.array(Stage).nullable().describe('Null for a tool whose code does not run in Bursar.'),
  totals: z.array(StageTotals).describe('One for each stage in which something happened.'),
});
export type ToolSummary = z.infer<typeof ToolSummary>;

const ToolReport = z.object({
  first_day: z.iso.date(),
  last_day: z.iso.date(),
  tools: z.array(ToolSummary),
  unlisted_denials: z.int().describe('Denied calls of names that policy did not list, all together.'),
});
export type ToolReport = z.infer<typeof ToolReport>;

const Span = z.strictObject({ days: z.coerce.number<number>().int().min(1).max(366).default(30) });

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
    input: Span,
    output: Overview,
  },
  getToolReport: {
    summary: "Sum up each tool's calls, denials, outcomes and cost over the last days, by stage",
    input: Span,
    output: ToolReport,
  },
  listTenants: {
    summary: 'List tenants by id, with what each has spent',
    input: z.strictObject({ ...paged, starts_with: Id.optional() }),
    output: pageOf(TenantSummary),
  },
};
