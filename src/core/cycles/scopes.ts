// How a Cycles subject becomes labels and scopes.
import { type Amount, CYCLES_UNITS, type CyclesUnit, SCOPE_LEVELS, type Subject } from '../../api/cycles.ts';
import type { Labels, Unit } from '../../api/values.ts';
import { type Scope, scopeOfLabels } from '../admission.ts';
import type { Amounts } from '../../api/amounts.ts';
import type { Draft } from '../draft.ts';
import { type Refusable, type Refusal, refuse } from '../refusal.ts';

export const cyclesUnitOf = (unit: Unit): CyclesUnit | undefined =>
  (Object.keys(CYCLES_UNITS) as CyclesUnit[]).find((name) => CYCLES_UNITS[name] === unit);

export const toAmounts = ({ unit, amount }: Amount): Amounts => ({ [CYCLES_UNITS[unit]]: String(amount) });

/** From the widest to the narrowest, each with the path that leads to it. */
export function scopePaths(subject: Subject): string[] {
  const paths: string[] = [];
  let path = '';
  for (const level of SCOPE_LEVELS) {
    if (subject[level] === undefined) continue;
    path += `${path && '/'}${level}:${subject[level]}`;
    paths.push(path);
  }
  return paths;
}

export function checkTenant(draft: Draft, named: string | undefined): Refusal | undefined {
  return (named ?? draft.tenantId) === draft.tenantId
    ? undefined
    : refuse('forbidden', "The tenant is not this key's tenant.");
}

function labelsOf(subject: Subject): Labels {
  const labels: Labels = { ...subject.dimensions };
  for (const level of SCOPE_LEVELS) {
    const value = subject[level];
    if (value !== undefined && level !== 'tenant') labels[level] = value;
  }
  return labels;
}

/** Fails closed: some budget must bound the unit that is asked for. */
export function scopeOfSubject(draft: Draft, subject: Subject, { unit }: Amount): Refusable<Scope> {
  const foreign = checkTenant(draft, subject.tenant);
  if (foreign) return foreign;
  const scope = scopeOfLabels(draft, labelsOf(subject));
  if (scope.allowances.some((allowance) => allowance.unit === CYCLES_UNITS[unit])) return scope;
  const path = scopePaths(subject).at(-1);
  const expected_units = [...new Set(scope.allowances.flatMap((allowance) => cyclesUnitOf(allowance.unit) ?? []))];
  if (expected_units.length === 0) return refuse('not_found', `Budget not found for provided scope: ${path}`);
  const detail = `No budget for ${path} is in ${unit}. Its budgets are in ${expected_units.join(', ')}.`;
  return refuse('unit_mismatch', detail, { scope: path, requested_unit: unit, expected_units });
}
