// Soft landing: past a share of a budget, policy narrows what a call may do before anything is denied.
import type { CapRule } from '../api/policy.ts';
import { type Caps, capsAllow } from '../api/caps.ts';
import { type Scope, usedOf } from './admission.ts';
import type { Draft } from './draft.ts';
import { currentPolicy } from './policy.ts';
import { type Refusal, refuse } from './refusal.ts';

function isTriggered(draft: Draft, scope: Scope, { budget, above_percent }: CapRule): boolean {
  return scope.allowances.some(
    (allowance) =>
      allowance.name === budget &&
      !allowance.isObserved &&
      usedOf(draft, allowance) * 100n >= allowance.limit * BigInt(above_percent),
  );
}

function least(values: (number | undefined)[]): number | undefined {
  const given = values.filter((value) => value !== undefined);
  return given.length > 0 ? Math.min(...given) : undefined;
}

/** The tightest of the caps that apply. `max_steps_remaining` is not yet reduced by any steps taken. */
export function capsOf(draft: Draft, scope: Scope): Caps | undefined {
  const rules = currentPolicy(draft).caps?.filter((rule) => isTriggered(draft, scope, rule));
  if (!rules?.length) return undefined;
  const denied = [...new Set(rules.flatMap(({ deny_tools }) => deny_tools ?? []))];
  const [first, ...others] = rules.flatMap(({ tools }) => (tools ? [tools] : []));
  return {
    budgets: [...new Set(rules.map(({ budget }) => budget))],
    max_output_tokens: least(rules.map((rule) => rule.max_output_tokens)),
    max_steps_remaining: least(rules.map((rule) => rule.max_steps)),
    tools: first?.filter((tool) => !denied.includes(tool) && others.every((list) => list.includes(tool))),
    deny_tools: denied.length > 0 ? denied : undefined,
  };
}

export function checkToolCaps(caps: Caps | undefined, tool: string): Refusal | undefined {
  if (!caps || capsAllow(caps, tool)) return undefined;
  const [budget] = caps.budgets;
  return refuse('capped', `The budget "${budget}" is running low, so "${tool}" may not be used for now.`, { budget });
}
