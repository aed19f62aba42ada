// Tools that a model's provider runs inside the call: whether they may be offered, and what they cost.
import { type Caps, capsAllow } from '../api/caps.ts';
import type { Usage } from '../api/reservations.ts';
import { resolveTool } from './actions/tools.ts';
import { type Amounts, addAmounts, amountOf, unitsOf } from '../api/amounts.ts';
import type { Draft } from './draft.ts';
import { currentPolicy } from './policy.ts';
import { builtInToolFee } from './prices/built-in.ts';
import type { ModelCall } from './prices/index.ts';
import type { HostedTerms, RunRecord } from './records.ts';
import { type Refusable, isRefusal, refuse } from './refusal.ts';
import { own } from './validation.ts';

const DEFAULT_INPUT_TOKENS = 16_000;

interface HostedTools {
  costs: HostedTerms['costs'];
  /** The most that one call's result is expected to add to the model's input. */
  inputTokensPerCall: number;
}

/** Leaves out the tools that caps exclude, since the caller drops them. */
export function resolveHostedTools(
  draft: Draft,
  run: RunRecord,
  names: string[],
  { model, atMs }: ModelCall,
  caps: Caps | undefined,
): Refusable<HostedTools> {
  const costs = new Map<string, Amounts>();
  let inputTokensPerCall = 0;
  for (const name of names) {
    const tool = resolveTool(draft, run, name, undefined);
    if (isRefusal(tool)) return tool;
    if (tool.needsApproval) {
      const detail = `Policy wants "${name}" approved, but a tool that the provider runs cannot wait for a person.`;
      return refuse('tool_not_allowed', detail);
    }
    if (tool.stage !== 'live') {
      return refuse(
        'stage_mismatch',
        `"${name}" is ${tool.stage} for this run, but a tool that the provider runs is always live.`,
      );
    }
    if (caps && !capsAllow(caps, name)) continue;
    const usd = tool.cost.usd ?? builtInToolFee(model, name, atMs);
    if (usd === undefined) {
      const detail = `The hosted tool "${name}" has no known price with "${model}". Declare tools.${name}.usd in policy.`;
      return refuse('not_priced', detail);
    }
    costs.set(name, { ...tool.cost, usd, tool_calls: '1' });
    const inputTokens = own(currentPolicy(draft).tools, name)?.input_tokens ?? DEFAULT_INPUT_TOKENS;
    inputTokensPerCall = Math.max(inputTokensPerCall, inputTokens);
  }
  return { costs: Object.fromEntries(costs), inputTokensPerCall };
}

/** Every call at the dearest tool's cost, unit by unit. No calls use no unit, so that no debt in one refuses them. */
export function heldFor(costs: HostedTerms['costs'], calls: number): Amounts {
  const held: Amounts = {};
  for (const cost of calls > 0 ? Object.values(costs) : []) {
    for (const unit of unitsOf(cost)) {
      const amount = amountOf(cost, unit) * BigInt(calls);
      if (amount >= amountOf(held, unit)) held[unit] = String(amount);
    }
  }
  return held;
}

/** What the calls that were made cost, however many were held. Usage that does not count them pays for all that were. */
export function hostedFees(hosted: HostedTerms | null, { hosted_tool_calls }: Usage): Refusable<Amounts> {
  if (!hosted_tool_calls) return hosted ? heldFor(hosted.costs, hosted.calls) : {};
  let fees: Amounts = {};
  for (const [name, count] of Object.entries(hosted_tool_calls)) {
    if (count === 0) continue;
    const cost = own(hosted?.costs, name);
    if (!cost) return refuse('not_priced', `The hosted tool "${name}" was not reserved. Settle with usd instead.`);
    fees = addAmounts(fees, cost, BigInt(count));
  }
  return fees;
}
