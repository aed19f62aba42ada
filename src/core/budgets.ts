// A tenant's budgets, with what it inherits, and the allowances that each one gives.
import type { Budget } from '../api/budgets.ts';
import type { Labels, Unit } from '../api/values.ts';
import { amountOf, toQuantity } from '../api/amounts.ts';
import type { Draft } from './draft.ts';
import { PLATFORM_ID } from './platform.ts';
import { settingsOf } from './policy.ts';
import type { BalanceRecord, BudgetControls, BudgetRecord, Raise } from './records.ts';
import { type Span, toOptionalTimestamp, toTimestamp, windowAt } from './time.ts';
import { own } from './validation.ts';

/** A limit, and the balance that counts against it. */
export interface Allowance {
  name: string;
  unit: Unit;
  limit: bigint;
  balanceId: string;
  resetsAtMs: number | null;
  isObserved: boolean;
  runId?: string;
}

const NO_CONTROLS: BudgetControls = { frozen: null, pinned: null, raises: [] };

export const runBalanceId = (runId: string): string => runId;

function inheritedBudgets(draft: Draft): BudgetRecord[] {
  if (draft.tenantId === PLATFORM_ID) return [];
  const pinned = Object.values(settingsOf(draft).budget_controls).flatMap((controls) => controls.pinned ?? []);
  return [...draft.environment.platform.budgets.filter(({ id }) => !controlsOf(draft, id).pinned), ...pinned];
}

/** A tenant's own budget replaces the default of the same name. */
export function allBudgets(draft: Draft): BudgetRecord[] {
  const names = settingsOf(draft).budget_names;
  return [...inheritedBudgets(draft).filter(({ id }) => !names.includes(id)), ...draft.getAll('budgets', names)];
}

export function findBudget(draft: Draft, name: string): BudgetRecord | undefined {
  if (settingsOf(draft).budget_names.includes(name)) return draft.get('budgets', name);
  return inheritedBudgets(draft).find(({ id }) => id === name);
}

/** Kept apart from the budget, so that an inherited one can be frozen or raised without becoming the tenant's own. */
export const controlsOf = (draft: Draft, name: string): BudgetControls =>
  own(settingsOf(draft).budget_controls, name) ?? NO_CONTROLS;

export const raisesOf = (draft: Draft, name: string): Raise[] =>
  controlsOf(draft, name).raises.filter(({ until_ms }) => draft.nowMs < until_ms);

export function limitOf(draft: Draft, budget: BudgetRecord, value: string): bigint {
  let limit = BigInt(budget.limit_amount);
  for (const raise of raisesOf(draft, budget.id)) {
    if (raise.unit === budget.unit && (raise.value ?? value) === value) limit += BigInt(raise.amount);
  }
  return limit;
}

// Building an id, and hashing it as a key, costs more than the admission test itself.
const latestPeriods = new WeakMap<BudgetRecord, { span: Span; totalId: string }>();

function currentPeriod(draft: Draft, budget: BudgetRecord): { span: Span; totalId: string } {
  const span = windowAt(budget.period, settingsOf(draft).time_zone, draft.nowMs);
  const latest = latestPeriods.get(budget);
  if (latest?.span === span) return latest;
  // The limit is no part of a balance's id, so changing one keeps its balance.
  const period = { span, totalId: `${budget.id}/${budget.period}/${span.startMs}` };
  latestPeriods.set(budget, period);
  return period;
}

export const totalBalanceId = (draft: Draft, budget: BudgetRecord): string => currentPeriod(draft, budget).totalId;

/** `value` is that of the budget's `each` label, and empty for the calls that lack it. */
export function allowanceOf(draft: Draft, budget: BudgetRecord, value: string): Allowance {
  const { span, totalId: total } = currentPeriod(draft, budget);
  return {
    name: budget.id,
    unit: budget.unit,
    limit: limitOf(draft, budget, value),
    balanceId: budget.each_label === null ? total : `${total}/${budget.each_label}/${value}`,
    resetsAtMs: span.endMs,
    isObserved: budget.mode === 'observe',
  };
}

const BUDGET_BALANCE_ID = /^([^/]+)\/(\w+)\/\d+(?:\/([^/]+)\/(.*))?$/s;

/** The budget whose limit a balance counts against. Undefined for a run's balance or the sum over an `each`. */
export function budgetOfBalance(draft: Draft, balanceId: string): { budget: BudgetRecord; value: string } | undefined {
  const [, name, period, label = null, value = ''] = BUDGET_BALANCE_ID.exec(balanceId) ?? [];
  const budget = name === undefined ? undefined : findBudget(draft, name);
  return budget && budget.period === period && budget.each_label === label ? { budget, value } : undefined;
}

function matches(budget: BudgetRecord, labels: Labels): boolean {
  for (const name in budget.match_labels) if (labels[name] !== budget.match_labels[name]) return false;
  return true;
}

/** The allowances that a call draws on, by their `each` value. None if the budget does not match it. */
export function valuesDrawnOn(budget: BudgetRecord, labelSets: Labels[]): string[] {
  const matching = labelSets.filter((labels) => matches(budget, labels));
  if (matching.length === 0) return [];
  const label = budget.each_label;
  const values = label === null ? [] : [...new Set(labelSets.flatMap((labels) => own(labels, label) ?? []))];
  return values.length > 0 ? values : [''];
}

export const usedView = (unit: Unit, balance: BalanceRecord | null): Pick<Budget, 'settled' | 'reserved'> => ({
  settled: toQuantity(unit, amountOf(balance?.settled, unit)),
  reserved: toQuantity(unit, amountOf(balance?.reserved, unit)),
});

export function budgetView(draft: Draft, budget: BudgetRecord): Budget {
  const { id: name, unit } = budget;
  return {
    name,
    unit,
    limit: toQuantity(unit, budget.limit_amount),
    window: budget.period,
    ...usedView(unit, draft.find('balances', totalBalanceId(draft, budget))),
    match: budget.match_labels,
    each: budget.each_label,
    mode: budget.mode,
    thresholds: budget.thresholds,
    inherited: budget.tenant_id !== draft.tenantId,
    frozen: controlsOf(draft, name).frozen,
    raises: raisesOf(draft, name)
      .filter((raise) => raise.unit === unit)
      .map(({ amount, value, until_ms }) => ({
        amount: toQuantity(unit, amount),
        value,
        until: toTimestamp(until_ms),
      })),
    resets_at: toOptionalTimestamp(currentPeriod(draft, budget).span.endMs),
  };
}
