// Which allowances a call draws on, and the one test that admits it.
import { type Labels, UNITS, type Unit } from '../api/values.ts';
import { type Amounts, amountOf, formatUsd, fromQuantity, toQuantity } from '../api/amounts.ts';
import {
  type Allowance,
  allBudgets,
  allowanceOf,
  controlsOf,
  runBalanceId,
  totalBalanceId,
  valuesDrawnOn,
} from './budgets.ts';
import type { Draft } from './draft.ts';
import { settingsOf } from './policy.ts';
import type { RunRecord } from './records.ts';
import { type Refusable, type Refusal, refuse } from './refusal.ts';
import { toOptionalTimestamp } from './time.ts';

/** Everything that one call counts against. */
export interface Scope {
  runId: string | null;
  labels: Labels;
  allowances: Allowance[];
  balanceIds: string[];
  frozen: Refusal | undefined;
}

/** Proof that these amounts fit, and the only way to a hold. */
export interface Admission {
  scope: Scope;
  amounts: Amounts;
  /** What observed budgets would have said. */
  observed: Refusal[];
}

export const lineageOf = (draft: Draft, run: RunRecord): RunRecord[] => [
  run,
  ...draft.getAll('runs', run.ancestor_ids).reverse(),
];

export function checkNotFrozen(draft: Draft): Refusal | undefined {
  const { frozen } = settingsOf(draft);
  return frozen ? refuse('frozen', `This tenant is frozen. ${frozen.reason}`) : undefined;
}

function addBudgets(draft: Draft, scope: Scope, labelSets: Labels[]): Scope {
  for (const budget of allBudgets(draft)) {
    const values = valuesDrawnOn(budget, labelSets);
    if (values.length === 0) continue;
    const { frozen } = controlsOf(draft, budget.id);
    if (frozen)
      scope.frozen ??= refuse('frozen', `The budget "${budget.id}" is frozen. ${frozen.reason}`, { budget: budget.id });
    if (budget.each_label !== null) scope.balanceIds.push(totalBalanceId(draft, budget));
    for (const value of values) {
      const allowance = allowanceOf(draft, budget, value);
      scope.allowances.push(allowance);
      scope.balanceIds.push(allowance.balanceId);
    }
  }
  draft.need('balances', scope.balanceIds);
  return scope;
}

export const scopeOfLabels = (draft: Draft, labels: Labels): Scope =>
  addBudgets(draft, { runId: null, labels, allowances: [], balanceIds: [], frozen: checkNotFrozen(draft) }, [labels]);

const runAllowances = new WeakMap<RunRecord, Allowance[]>();

function allowancesOfRun(run: RunRecord): Allowance[] {
  const { id: runId, limits } = run;
  const allowances =
    runAllowances.get(run) ??
    UNITS.flatMap((unit): Allowance[] => {
      const limit = limits[unit];
      const common = {
        name: `run.${unit}`,
        unit,
        balanceId: runBalanceId(runId),
        resetsAtMs: null,
        isObserved: false,
        runId,
      };
      return limit === null ? [] : [{ ...common, limit: fromQuantity(limit) }];
    });
  runAllowances.set(run, allowances);
  return allowances;
}

/** A call has the labels of every run in its lineage, so that delegating escapes no agent's budget. */
export function scopeOfRun(draft: Draft, run: RunRecord): Scope {
  const scope: Scope = {
    runId: run.id,
    labels: run.labels,
    allowances: [],
    balanceIds: [],
    frozen: checkNotFrozen(draft),
  };
  const labelSets: Labels[] = [];
  for (const member of lineageOf(draft, run)) {
    scope.allowances.push(...allowancesOfRun(member));
    scope.balanceIds.push(runBalanceId(member.id));
    labelSets.push(member.labels);
  }
  return addBudgets(draft, scope, labelSets);
}

export function usedOf(draft: Draft, { balanceId, unit }: Allowance): bigint {
  const balance = draft.find('balances', balanceId);
  return amountOf(balance?.settled, unit) + amountOf(balance?.reserved, unit);
}

const inWords = (unit: Unit, amount: bigint): string => (unit === 'usd' ? `$${formatUsd(amount)}` : String(amount));

function exceeded(draft: Draft, allowance: Allowance, requested: bigint): Refusal {
  const { name, unit, limit, resetsAtMs, runId } = allowance;
  const used = usedOf(draft, allowance);
  const remaining = used < limit ? limit - used : 0n;
  const debt = amountOf(draft.find('balances', allowance.balanceId)?.settled, unit) - limit;
  const resets_at = toOptionalTimestamp(resetsAtMs);
  const detail =
    `The budget "${name}" has ${inWords(unit, remaining)} left of ${inWords(unit, limit)}` +
    `${unit === 'usd' ? '' : ` ${unit.replace('_', ' ')}`}, and this call needs ${inWords(unit, requested)}. ` +
    (resets_at ? `It resets at ${resets_at}.` : 'It does not reset.');
  return refuse('budget_exceeded', detail, {
    budget: name,
    unit,
    limit: toQuantity(unit, limit),
    remaining: toQuantity(unit, remaining),
    requested: toQuantity(unit, requested),
    debt: debt > 0n ? toQuantity(unit, debt) : undefined,
    resets_at,
    run_id: runId,
  });
}

/** The admission test: settled + reserved + next <= limit, for every allowance in a unit that the call uses. */
export function admit(draft: Draft, scope: Scope, amounts: Amounts): Refusable<Admission> {
  if (scope.frozen) return scope.frozen;
  const observed: Refusal[] = [];
  for (const allowance of scope.allowances) {
    if (amounts[allowance.unit] === undefined) continue;
    const next = amountOf(amounts, allowance.unit);
    if (usedOf(draft, allowance) + next <= allowance.limit) continue;
    if (!allowance.isObserved) return exceeded(draft, allowance, next);
    observed.push(exceeded(draft, allowance, next));
  }
  return { scope, amounts, observed };
}
