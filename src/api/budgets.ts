import { z } from 'zod';
import { Id, Labels, Name, Quantity, Timestamp, UNITS, pageOf, paged } from './values.ts';

const Window = z.enum(['hour', 'day', 'week', 'month', 'total']);
export type Window = z.infer<typeof Window>;

const terms = { name: Name, unit: z.enum(UNITS), limit: Quantity, window: Window };
const used = { settled: Quantity, reserved: Quantity };

const Budget = z.object({
  ...terms,
  ...used,
  match: Labels,
  each: Name.nullable().describe('When set, `settled` and `reserved` are sums over all its values.'),
  resets_at: Timestamp.nullable(),
});
export type Budget = z.infer<typeof Budget>;

export const budgetOperations = {
  putBudget: {
    summary: 'Create or change a budget. Changing a limit keeps its balance',
    input: z.strictObject({ tenant: Id, ...terms, match: Labels.optional(), each: Name.optional() }),
    output: Budget,
  },
  deleteBudget: {
    summary: 'Delete a budget',
    input: z.strictObject({ tenant: Id, name: Id }),
    output: z.object({ name: Name }),
  },
  listBudgets: {
    summary: 'List budgets with their use in the current window',
    input: z.strictObject(paged),
    output: pageOf(Budget),
  },
  listBalances: {
    summary: "List a budget's use in the current window, for each value of its `each` label",
    input: z.strictObject({ name: Id, ...paged }),
    output: pageOf(z.object({ value: z.string().nullable(), ...used })),
  },
};
