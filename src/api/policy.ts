import { z } from 'zod';
import { Count, ExactObject, Name, Usd, text } from './values.ts';

export const DAY_SECONDS = 86_400;
export const Seconds = z.int().min(1).max(DAY_SECONDS);

/** `null` lifts a limit. */
export const Limits = z
  .strictObject({
    usd: Usd.nullable(),
    tokens: Count.nullable(),
    credits: Count.nullable(),
    risk_points: Count.nullable(),
    model_calls: Count.nullable(),
    tool_calls: Count.nullable(),
    active_seconds: Count.max(365 * DAY_SECONDS).nullable(),
    retries: Count.nullable(),
  })
  .partial();
export type Limits = z.infer<typeof Limits>;

export const Stage = z.enum(['mock', 'live']);
export type Stage = z.infer<typeof Stage>;

const Field = text(128);
export const MoneyFields = z.strictObject({ amount: Field, currency: Field });
export type MoneyFields = z.infer<typeof MoneyFields>;

export const ToolPolicy = z.strictObject({
  decision: z.enum(['allow', 'approve', 'deny']),
  role: Name.optional().describe('Who may approve. The default is "admin".'),
  usd: Usd.optional().describe('The most that one call can cost.'),
  credits: Count.optional(),
  risk_points: Count.optional(),
  unique_by: z.array(Field).min(1).max(16).optional().describe('The arguments that form the business key.'),
  safe_fields: z.array(Field).max(16).optional().describe('The arguments that may appear in events.'),
  money: MoneyFields.optional(),
  schema: ExactObject.optional(),
  stage: Stage.optional(),
  idempotent: z.boolean().optional().describe('The provider honours idempotency keys.'),
  claim_seconds: Seconds.optional(),
});
export type ToolPolicy = z.infer<typeof ToolPolicy>;

const rates = {
  input: Usd,
  output: Usd,
  cache_read: Usd.optional(),
  cache_write: Usd.optional(),
  cache_write_1h: Usd.optional(),
  reasoning: Usd.optional(),
};

export const ModelPrice = z
  .strictObject({
    ...rates,
    tiers: z
      .array(z.strictObject({ above_input_tokens: Count, ...rates }))
      .max(8)
      .optional(),
  })
  .describe('Dollars per million tokens.');
export type ModelPrice = z.infer<typeof ModelPrice>;

export const Policy = z.strictObject({
  limits: Limits.optional(),
  max_limits: Limits.optional(),
  approval_seconds: Seconds.optional(),
  tools: z.record(Name, ToolPolicy).optional(),
  prices: z.record(text(255), ModelPrice).optional(),
});
export type Policy = z.infer<typeof Policy>;
