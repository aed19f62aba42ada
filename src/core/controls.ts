// The brakes and the overrides: freezing a tenant or a budget, and raising a limit for a while.
import type { Budget, Freeze } from '../api/budgets.ts';
import type { Input, Output } from '../api/operations.ts';
import { fromQuantity } from '../api/amounts.ts';
import { budgetView, controlsOf, findBudget, raisesOf } from './budgets.ts';
import { checkQuantity } from './configuration.ts';
import type { Draft } from './draft.ts';
import type { Principal } from './identity.ts';
import { settingsOf } from './policy.ts';
import type { BudgetControls } from './records.ts';
import { type Refusable, invalid, isRefusal, notFound, refuse } from './refusal.ts';
import { SECOND_MS, toTimestamp } from './time.ts';

export const MAX_RAISES = 100;

function nextFreeze(
  draft: Draft,
  principal: Principal,
  current: Freeze | null,
  wanted: Input<'freezeTenant'>,
): Refusable<Freeze | null> {
  if (current && !current.by.startsWith('member:') && principal.kind === 'member') {
    return refuse('forbidden', "The platform's owner set this freeze, so only they can change it.");
  }
  return wanted.frozen ? { by: draft.actor, reason: wanted.reason, at: toTimestamp(draft.nowMs) } : null;
}

export function freezeTenant(
  draft: Draft,
  input: Input<'freezeTenant'>,
  principal: Principal,
): Refusable<Output<'freezeTenant'>> {
  const settings = settingsOf(draft);
  const frozen = nextFreeze(draft, principal, settings.frozen, input);
  if (isRefusal(frozen)) return frozen;
  draft.put('settings', { ...settings, frozen });
  draft.emit(frozen ? 'tenant.frozen' : 'tenant.unfrozen', {}, { reason: input.reason });
  return { frozen };
}

function putControls(draft: Draft, name: string, change: Partial<BudgetControls>): void {
  const settings = settingsOf(draft);
  const budget_controls = { ...settings.budget_controls, [name]: { ...controlsOf(draft, name), ...change } };
  draft.put('settings', { ...settings, budget_controls });
}

export function freezeBudget(draft: Draft, input: Input<'freezeBudget'>, principal: Principal): Refusable<Budget> {
  const budget = findBudget(draft, input.name);
  if (!budget) return notFound('budget');
  const frozen = nextFreeze(draft, principal, controlsOf(draft, budget.id).frozen, input);
  if (isRefusal(frozen)) return frozen;
  putControls(draft, budget.id, { frozen, pinned: frozen && budget.tenant_id !== draft.tenantId ? budget : null });
  draft.emit(frozen ? 'budget.frozen' : 'budget.unfrozen', {}, { budget: budget.id, reason: input.reason });
  return budgetView(draft, budget);
}

export function raiseBudget(draft: Draft, input: Input<'raiseBudget'>): Refusable<Budget> {
  const { amount, value = null, reason } = input;
  const budget = findBudget(draft, input.name);
  if (!budget) return notFound('budget');
  const flaw = checkQuantity('amount', budget.unit, amount);
  if (flaw) return flaw;
  if (value !== null && budget.each_label === null) return invalid('value', 'needs a budget that has `each`');
  const raises = raisesOf(draft, budget.id).filter((raise) => raise.value !== value);
  if (raises.length >= MAX_RAISES)
    return refuse('limit_reached', `A budget may have at most ${MAX_RAISES} raises at once.`);

  const until_ms = draft.nowMs + input.seconds * SECOND_MS;
  if (fromQuantity(amount) > 0n)
    raises.push({ unit: budget.unit, amount: String(fromQuantity(amount)), value, until_ms });
  putControls(draft, budget.id, { raises });
  draft.emit('budget.raised', {}, { budget: budget.id, amount, value, until: toTimestamp(until_ms), reason });
  return budgetView(draft, budget);
}
