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

/** What a tool's code reaches. */
export const CodeStage = z.enum(['mock', 'live']);
export type CodeStage = z.infer<typeof CodeStage>;

/** How far a tool has been rolled out. With `propose_only`, live code checks a call, which then never runs. */
export const Stage = z.enum(['mock', 'propose_only', 'live']);
export type Stage = z.infer<typeof Stage>;

const Field = text(128);
export const MoneyFields = z.strictObject({ amount: Field, currency: Field });
export type MoneyFields = z.infer<typeof MoneyFields>;

const Scalar = z.union([text(1000, 0), z.number(), z.boolean()], 'must be a string, a number or a boolean');
const isNotEmpty = (value: object): boolean => Object.keys(value).length > 0;

const Condition = z
  .strictObject({ min: z.number(), max: z.number(), equals: Scalar, one_of: z.array(Scalar).min(1).max(1000) })
  .partial()
  .refine(isNotEmpty, 'needs min, max, equals or one_of');
export type Condition = z.infer<typeof Condition>;

const AutoApproval = z.strictObject({
  name: Name,
  when: z.record(Field, Condition).refine(isNotEmpty, 'needs a condition on at least one argument'),
  max_per_day: z.int().min(1),
});
export type AutoApproval = z.infer<typeof AutoApproval>;

// Each part of a schema is compiled to code, while every other call waits.
const MAX_TOOLS = 1000;
const MAX_SCHEMA_WIDTH = 500;
const MAX_SCHEMA_OBJECTS = { tool: 1000, policy: 10_000 };

function objectsIn(value: unknown, found: object[] = []): object[] {
  if (typeof value !== 'object' || value === null) return found;
  if (!Array.isArray(value)) found.push(value);
  for (const child of Object.values(value)) objectsIn(child, found);
  return found;
}

const Schema = ExactObject.refine(
  (schema) => objectsIn(schema).length <= MAX_SCHEMA_OBJECTS.tool,
  `must have at most ${MAX_SCHEMA_OBJECTS.tool} objects`,
).refine(
  (schema) => objectsIn(schema).every((part) => Object.keys(part).length <= MAX_SCHEMA_WIDTH),
  `must have at most ${MAX_SCHEMA_WIDTH} fields in one object`,
);

export const ToolPolicy = z.strictObject({
  decision: z.enum(['allow', 'approve', 'deny']),
  role: Name.optional().describe('Who may approve. The default is "admin".'),
  approvers: z.int().min(1).max(5).optional().describe('How many different people must approve. The default is 1.'),
  auto_approve: z.array(AutoApproval).max(20).optional(),
  usd: Usd.optional().describe('The most that one call can cost.'),
  credits: Count.optional(),
  risk_points: Count.optional(),
  input_tokens: Count.max(1e9)
    .optional()
    .describe("What one call of a hosted tool may add to the model's input. The default is 16,000."),
  unique_by: z.array(Field).min(1).max(16).optional().describe('The arguments that form the business key.'),
  safe_fields: z.array(Field).max(16).optional().describe('The arguments that may appear in events.'),
  money: MoneyFields.optional(),
  schema: Schema.optional(),
  stage: Stage.optional(),
  live_for: z
    .array(Name)
    .min(1)
    .max(20)
    .optional()
    .describe("The run's user needs one of these roles, or the call is only proposed."),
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
    context_tokens: z.int().min(1).max(1e9).optional().describe('The most input that the model accepts.'),
    tiers: z
      .array(z.strictObject({ above_input_tokens: Count, ...rates }))
      .max(8)
      .optional(),
  })
  .describe('Dollars per million tokens.');
export type ModelPrice = z.infer<typeof ModelPrice>;

const ToolNames = z.array(Name).max(1000);

const CapRule = z
  .strictObject({
    budget: Name.describe('A budget, or a run\'s limit such as "run.usd".'),
    above_percent: z.int().min(0).max(100),
    max_output_tokens: z.int().min(1).optional(),
    max_steps: Count.optional().describe('How many more model calls a run may make.'),
    tools: ToolNames.optional().describe('The only tools that may be used.'),
    deny_tools: ToolNames.optional(),
  })
  .refine((rule) => Object.keys(rule).length > 2, 'needs max_output_tokens, max_steps, tools or deny_tools');
export type CapRule = z.infer<typeof CapRule>;

const Tools = z
  .record(Name, ToolPolicy)
  .refine((tools) => Object.keys(tools).length <= MAX_TOOLS, `must have at most ${MAX_TOOLS} tools`)
  .refine(
    (tools) => objectsIn(Object.values(tools).map(({ schema }) => schema)).length <= MAX_SCHEMA_OBJECTS.policy,
    `must have at most ${MAX_SCHEMA_OBJECTS.policy} objects in all their schemas`,
  );

export const Policy = z.strictObject({
  limits: Limits.optional(),
  max_limits: Limits.optional(),
  approval_seconds: Seconds.optional(),
  caps: z.array(CapRule).max(50).optional(),
  release_on_expiry: z
    .boolean()
    .optional()
    .describe('Free an expired Cycles reservation, where it would stay reserved.'),
  tools: Tools.optional(),
  prices: z.record(text(255), ModelPrice).optional(),
});
export type Policy = z.infer<typeof Policy>;
