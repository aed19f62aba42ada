// Which allowances a call draws on, and the one test that admits it.
import type { Budget } from '../api/budgets.ts';
import { type Labels, UNITS, type Unit } from '../api/values.ts';
import { type Amounts, amountOf, formatUsd, fromQuantity, toQuantity } from './amounts.ts';
import type { Draft } from './draft.ts';
import { settingsOf } from './policy.ts';
import type { BalanceRecord, BudgetRecord, RunRecord } from './records.ts';
import { type Refusal, refuse } from './refusal.ts';
import { type Span, toOptionalTimestamp, windowAt } from './time.ts';
import { own } from './validation.ts';

/** A limit, and the balance that counts against it. */
export interface Allowance {
  name: string;
  unit: Unit;
  limit: bigint;
  balanceId: string;
  resetsAtMs: number | null;
  runId?: string;
}

export const runBalanceId = (runId: string): string => runId;

export const currentSpan = (draft: Draft, budget: BudgetRecord): Span =>
  windowAt(budget.period, settingsOf(draft).time_zone, draft.nowMs);

/** The `each` label's value follows this prefix. The limit is no part of it, so changing one keeps its balance. */
export const budgetBalancePrefix = (budget: BudgetRecord, span: Span): string =>
  `${budget.id}/${budget.period}/${span.startMs}/${budget.each_label ?? ''}/`;

export const allBudgets = (draft: Draft): BudgetRecord[] => draft.getAll('budgets', settingsOf(draft).budget_names);

function matches(budget: BudgetRecord, labels: Labels): boolean {
  for (const name in budget.match_labels) if (labels[name] !== budget.match_labels[name]) return false;
  return true;
}

/** A call has the labels of every run in its lineage, so that delegating escapes no agent's budget. */
export function budgetAllowances(draft: Draft, labelSets: Labels[]): Allowance[] {
  const allowances = new Map<string, Allowance>();
  for (const budget of allBudgets(draft)) {
    for (const labels of labelSets) {
      if (!matches(budget, labels)) continue;
      const span = currentSpan(draft, budget);
      const value = budget.each_label === null ? undefined : own(labels, budget.each_label);
      const balanceId = budgetBalancePrefix(budget, span) + (value ?? '');
      const limit = BigInt(budget.limit_amount);
      allowances.set(balanceId, { name: budget.id, unit: budget.unit, limit, balanceId, resetsAtMs: span.endMs });
    }
  }
  return [...allowances.values()];
}

export function runAllowances(run: RunRecord, amounts: Amounts): Allowance[] {
  const allowances: Allowance[] = [];
  for (const unit of UNITS) {
    const limit = run.limits[unit];
    if (limit === null || amounts[unit] === undefined) continue;
    const balanceId = runBalanceId(run.id);
    allowances.push({
      name: `run.${unit}`,
      unit,
      limit: fromQuantity(limit),
      balanceId,
      resetsAtMs: null,
      runId: run.id,
    });
  }
  return allowances;
}

const inWords = (unit: Unit, amount: bigint): string =>
  unit === 'usd' ? `$${formatUsd(amount)}` : `${amount} ${unit.replace('_', ' ')}`;

function exceeded({ name, unit, limit, resetsAtMs, runId }: Allowance, used: bigint, requested: bigint): Refusal {
  const remaining = used < limit ? limit - used : 0n;
  const resets_at = toOptionalTimestamp(resetsAtMs);
  const detail =
    `The budget "${name}" has ${inWords(unit, remaining)} left of ${inWords(unit, limit)}, ` +
    `and this call needs ${inWords(unit, requested)}. ${resets_at ? `It resets at ${resets_at}.` : 'It does not reset.'}`;
  return refuse('budget_exceeded', detail, {
    budget: name,
    unit,
    limit: toQuantity(unit, limit),
    remaining: toQuantity(unit, remaining),
    requested: toQuantity(unit, requested),
    resets_at,
    run_id: runId,
  });
}

/** The admission test: settled + reserved + next <= limit, for every allowance in a unit that the call uses. */
export function admit(draft: Draft, allowances: Allowance[], amounts: Amounts): Refusal | undefined {
  for (const allowance of allowances) {
    const { unit } = allowance;
    if (amounts[unit] === undefined) continue;
    const balance = draft.find('balances', allowance.balanceId);
    const used = amountOf(balance?.settled, unit) + amountOf(balance?.reserved, unit);
    const next = amountOf(amounts, unit);
    if (used + next > allowance.limit) return exceeded(allowance, used, next);
  }
  return undefined;
}

export type Used = Pick<BalanceRecord, 'settled' | 'reserved'>;

export const usedView = (unit: Unit, used: Used | null | undefined): Pick<Budget, 'settled' | 'reserved'> => ({
  settled: toQuantity(unit, amountOf(used?.settled, unit)),
  reserved: toQuantity(unit, amountOf(used?.reserved, unit)),
});

export function budgetTerms(draft: Draft, budget: BudgetRecord): Omit<Budget, 'settled' | 'reserved'> {
  return {
    name: budget.id,
    unit: budget.unit,
    limit: toQuantity(budget.unit, budget.limit_amount),
    window: budget.period,
    match: budget.match_labels,
    each: budget.each_label,
    resets_at: toOptionalTimestamp(currentSpan(draft, budget).endMs),
  };
}
