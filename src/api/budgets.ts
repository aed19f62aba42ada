import { z } from 'zod';
import { Id, Labels, Name, Quantity, Timestamp, UNITS, idempotent, pageOf, paged, text } from './values.ts';

const Window = z.enum(['hour', 'day', 'week', 'month', 'total']);
export type Window = z.infer<typeof Window>;

const Mode = z
  .enum(['enforce', 'observe'])
  .describe('An observed budget denies nothing, and records what it would have.');
export type BudgetMode = z.infer<typeof Mode>;

const Thresholds = z.array(z.int().min(1).max(1000)).max(10).describe('Percentages of the limit that leave an event.');
const Reason = text(500).describe('Recorded in the event log.');

const terms = { name: Name, unit: z.enum(UNITS), limit: Quantity, window: Window };
const used = { settled: Quantity, reserved: Quantity };

const Freeze = z.object({ by: z.string(), reason: z.string(), at: Timestamp });
export type Freeze = z.infer<typeof Freeze>;
export const OptionalFreeze = Freeze.nullable();

const Budget = z.object({
  ...terms,
  ...used,
  match: Labels,
  each: Name.nullable().describe('When set, `limit` is for each value, and `settled` and `reserved` are for all.'),
  mode: Mode,
  thresholds: Thresholds,
  inherited: z.boolean().describe("It is one of the platform's defaults."),
  frozen: OptionalFreeze,
  raises: z
    .array(z.object({ amount: Quantity, value: Id.nullable(), until: Timestamp }))
    .describe('On top of `limit`.'),
  resets_at: Timestamp.nullable(),
});
export type Budget = z.infer<typeof Budget>;

export const BudgetTerms = z.strictObject({
  ...terms,
  match: Labels.optional(),
  each: Name.optional(),
  mode: Mode.optional(),
  thresholds: Thresholds.optional(),
});

const budget = { tenant: Id, name: Id };
const freezing = { ...idempotent, frozen: z.boolean(), reason: Reason };

export const budgetOperations = {
  putBudget: {
    summary: 'Create or change a budget. Changing a limit keeps its balance',
    input: BudgetTerms.extend({ tenant: Id }),
    output: Budget,
  },
  deleteBudget: {
    summary: "Delete a budget. The platform's default of that name, if any, applies again",
    input: z.strictObject(budget),
    output: z.object({ name: Name }),
  },
  raiseBudget: {
    summary: 'Raise a limit for a while. It replaces an earlier raise for the same value',
    input: z.strictObject({
      ...budget,
      ...idempotent,
      amount: Quantity,
      seconds: z
        .int()
        .min(1)
        .max(366 * 86_400),
      value: Id.optional().describe("One value of the budget's `each` label. The default is all."),
      reason: Reason,
    }),
    output: Budget,
  },
  freezeBudget: {
    summary: 'Refuse every new call that a budget matches, or allow them again',
    input: z.strictObject({ ...budget, ...freezing }),
    output: Budget,
  },
  freezeTenant: {
    summary: "Refuse all of a tenant's new runs, reservations, proposals and claims, or allow them again",
    input: z.strictObject({ tenant: Id, ...freezing }),
    output: z.object({ frozen: OptionalFreeze }),
  },
  listBudgets: {
    summary: 'List budgets with their use in the current window',
    input: z.strictObject(paged),
    output: pageOf(Budget),
  },
  listBalances: {
    summary: "List a budget's use in the current window, for each value of its `each` label",
    input: z.strictObject({ name: Id, ...paged }),
    output: pageOf(z.object({ value: z.string().nullable(), limit: Quantity, ...used })),
  },
};
