import { z } from 'zod';
import type { Caps } from './caps.ts';
import { Seconds } from './policy.ts';
import type { Problem } from './problem.ts';
import { Count, Id, Name, Quantities, Timestamp, Usd, idempotent, keyed, pageOf, paged, text } from './values.ts';

const Tokens = Count.max(1e12);

export const Usage = z
  .strictObject({
    input_tokens: Tokens.describe('All input, with cache reads and writes.'),
    output_tokens: Tokens.describe('All output, with reasoning.'),
    cache_read_tokens: Tokens.optional(),
    cache_write_tokens: Tokens.optional().describe('All cache writes, with the one-hour ones.'),
    cache_write_1h_tokens: Tokens.optional(),
    reasoning_tokens: Tokens.optional(),
    service_tier: Name.optional().describe('The tier that the provider says it used.'),
    hosted_tool_calls: z.record(Name, Tokens).optional().describe('How often the provider ran each hosted tool.'),
  })
  .refine((usage) => (usage.cache_read_tokens ?? 0) + (usage.cache_write_tokens ?? 0) <= usage.input_tokens, {
    path: ['input_tokens'],
    message: 'must include cache_read_tokens and cache_write_tokens',
  })
  .refine((usage) => (usage.cache_write_1h_tokens ?? 0) <= (usage.cache_write_tokens ?? 0), {
    path: ['cache_write_tokens'],
    message: 'must include cache_write_1h_tokens',
  })
  .refine((usage) => (usage.reasoning_tokens ?? 0) <= usage.output_tokens, {
    path: ['output_tokens'],
    message: 'must include reasoning_tokens',
  });
export type Usage = z.infer<typeof Usage>;

const ReservationState = z.enum(['reserved', 'settled', 'released', 'unknown']);
export type ReservationState = z.infer<typeof ReservationState>;

const Reservation = z.object({
  id: Id,
  run_id: Id.nullable(),
  action_id: Id.nullable(),
  state: ReservationState,
  usd: Usd.describe('The actual cost once settled, and the estimate until then.'),
  estimate: Quantities,
  actual: Quantities.nullable(),
  model: z.string().nullable(),
  provider_request_id: Id.nullable(),
  created_at: Timestamp,
});
export type Reservation = z.infer<typeof Reservation>;

const reservation = { reservation_id: Id };
const stated = {
  usd: Usd.optional(),
  tokens: Count.optional(),
  credits: Count.optional(),
  risk_points: Count.optional(),
};

const call = {
  run_id: Id,
  ...stated,
  model: text(255).optional(),
  input_tokens: Tokens.optional(),
  max_output_tokens: Tokens.optional(),
  min_output_tokens: Tokens.optional().describe('You accept as few as this, and will apply `fitted`.'),
  unseen_input: z.boolean().optional().describe("The provider adds input, so hold the model's whole context window."),
  long_cache_writes: z.boolean().optional().describe('The call may write to a cache that lasts an hour or more.'),
  hosted_tools: z.array(Name).max(100).optional().describe('Tools that the provider may run during the call.'),
  max_hosted_calls: Count.max(1000).optional().describe('For all of them together. You will apply `fitted`.'),
  service_tier: Name.optional(),
  accept_caps: z.boolean().optional().describe('You will apply `caps.max_output_tokens`, so hold only that much.'),
  operation_id: Id.optional().describe("Reservations that share it count against the run's retries."),
};

const caps: z.ZodOptional<z.ZodType<Caps>> = z
  .object({
    budgets: z.array(Name),
    max_output_tokens: Count.optional(),
    max_steps_remaining: Count.optional(),
    tools: z.array(Name).optional(),
    deny_tools: z.array(Name).optional(),
  })
  .optional();

const fitted = z
  .object({ budget: Name, max_output_tokens: Count.optional(), max_hosted_calls: Count.optional() })
  .optional()
  .describe('Present when the call was made smaller to fit this budget.');

const problem = z.looseObject({ code: z.string(), detail: z.string() }) as z.ZodType as z.ZodType<Problem>;

export const reservationOperations = {
  reserve: {
    summary: 'Reserve an amount, or the most that a model call can cost',
    input: z.strictObject({
      ...call,
      ...keyed,
      ttl_seconds: Seconds.optional().describe('After this long without a report it becomes unknown. Default 300.'),
    }),
    output: Reservation.extend({ decision: z.enum(['ALLOW', 'ALLOW_WITH_CAPS']), caps, fitted }),
  },
  dryRun: {
    summary: "Decide a reservation, or a tool's cost, without reserving anything",
    input: z.strictObject({ ...call, ...idempotent, tool: Name.optional() }),
    output: z.object({
      decision: z.enum(['ALLOW', 'ALLOW_WITH_CAPS', 'DENY']),
      caps,
      fitted,
      estimate: Quantities.optional(),
      problem: problem.optional(),
    }),
  },
  settle: {
    summary: 'Record the actual cost, in full, even above the estimate',
    input: z.strictObject({
      ...reservation,
      ...idempotent,
      ...stated,
      usage: Usage.optional(),
      provider_request_id: Id.optional(),
    }),
    output: Reservation,
  },
  release: {
    summary: 'Give back a reservation that was certainly not charged',
    input: z.strictObject({ ...reservation, ...idempotent }),
    output: Reservation,
  },
  markUnknown: {
    summary: 'Say that the cost is not known. The amount stays reserved',
    input: z.strictObject({ ...reservation, ...idempotent }),
    output: Reservation,
  },
  resolveReservation: {
    summary: 'As an admin member, end an unknown reservation',
    input: z.strictObject({
      ...reservation,
      ...idempotent,
      state: z.enum(['settled', 'released']),
      usd: Usd.optional(),
      reason: text(500).describe('Recorded in the event log.'),
    }),
    output: Reservation,
  },
  getReservation: { summary: 'Read a reservation', input: z.strictObject(reservation), output: Reservation },
  listReservations: {
    summary: 'List reservations, newest first',
    input: z.strictObject({ state: ReservationState.optional(), run_id: Id.optional(), ...paged }),
    output: pageOf(Reservation),
  },
};
