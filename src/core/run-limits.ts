import type { Limits, Policy } from '../api/policy.ts';
import type { Quantity } from '../api/values.ts';
import { fromQuantity } from '../api/amounts.ts';
import { BUILT_IN_LIMITS } from './policy.ts';
import type { RunRecord } from './records.ts';
import { type Refusable, type Refusal, refuse } from './refusal.ts';

type LimitName = keyof Limits;
const LIMIT_NAMES = Object.keys(BUILT_IN_LIMITS) as LimitName[];

function exceeds(limit: Quantity | null, ceiling: Quantity | null | undefined): boolean {
  if (ceiling === null || ceiling === undefined) return false;
  return limit === null || fromQuantity(limit) > fromQuantity(ceiling);
}

/** A run's limits: what was asked, else policy's default, else the built-in one, never above `max_limits`. */
export function resolveLimits(policy: Policy, asked: Limits, mayRaise: boolean): Refusable<Required<Limits>> {
  const limits: Record<string, Quantity | null | undefined> = {};
  for (const name of LIMIT_NAMES) {
    const maximum = policy.max_limits?.[name];
    const listed = policy.limits?.[name] === undefined ? BUILT_IN_LIMITS[name] : policy.limits[name];
    const usual = exceeds(listed, maximum) ? maximum : listed;
    const ceiling = mayRaise ? maximum : usual;
    const wanted = asked[name];
    if (wanted !== undefined && exceeds(wanted, ceiling)) {
      return refuse('limit_not_allowed', `limits.${name} may be at most ${ceiling}.`);
    }
    limits[name] = wanted === undefined ? usual : wanted;
  }
  return limits as Required<Limits>;
}

/** Refuses an attempt past the first one and the run's retries. */
export function checkRetries(run: RunRecord, attemptsSoFar: number): Refusal | undefined {
  const { retries } = run.limits;
  if (retries === null || attemptsSoFar <= retries) return undefined;
  const facts = {
    budget: 'run.retries',
    unit: 'retries',
    limit: retries,
    remaining: 0,
    resets_at: null,
    run_id: run.id,
  };
  return refuse(
    'budget_exceeded',
    `The budget "run.retries" allows ${retries} for each operation, and none is left.`,
    facts,
  );
}
