import type { ModelPrice, Policy } from '../../api/policy.ts';
import type { Usage } from '../../api/reservations.ts';
import type { Amounts } from '../../api/amounts.ts';
import { type Refusable, refuse } from '../refusal.ts';
import { own } from '../validation.ts';
import { builtInPrices, builtInWindow } from './built-in.ts';
import { type PriceList, type Rates, TOKEN_KINDS, type TokenKind } from './rates.ts';
import { boundCost, parseRate, tierFor, usageCost } from './rates.ts';

export interface ModelCall {
  /** Policy's prices. */
  prices: Policy['prices'];
  model: string;
  serviceTier: string | null;
  atMs: number;
}

const STANDARD_TIERS = ['default', 'standard', 'auto'];
const LONG_CONTEXT_TOKENS = 1_000_000;

const tierOf = ({ serviceTier }: ModelCall): string | null =>
  serviceTier === null || STANDARD_TIERS.includes(serviceTier) ? null : serviceTier;

const entryOf = (model: string, tier: string | null): string => (tier === null ? model : `${model}@${tier}`);

function policyPrices(price: ModelPrice): PriceList {
  const tiers = (price.tiers ?? []).map((tier): [number, ModelPrice] => [tier.above_input_tokens, tier]);
  return (inputTokens) => {
    const listed = tierFor(price, tiers, inputTokens);
    const rates: Rates = {};
    for (const kind of TOKEN_KINDS) {
      if (listed[kind] !== undefined) rates[kind] = parseRate(listed[kind]);
    }
    return rates;
  };
}

function price(call: ModelCall, tokens: number, cost: (prices: PriceList) => bigint | TokenKind): Refusable<Amounts> {
  const tier = tierOf(call);
  const entry = entryOf(call.model, tier);
  const override = own(call.prices, entry);
  const prices = override ? policyPrices(override) : builtInPrices(call.model, tier, call.atMs);
  if (!prices) return refuse('not_priced', `The model "${entry}" has no known price. Add it to the policy's prices.`);
  const usd = cost(prices);
  if (typeof usd === 'string') return refuse('not_priced', `The model "${entry}" has no price for ${usd} tokens.`);
  return { usd: String(usd), tokens: String(tokens), model_calls: '1' };
}

/** The most input that a call can be billed for. Only policy's window lowers it: listed ones can be too small. */
export function inputBound(call: ModelCall, seenTokens: number, hasUnseenInput: boolean): Refusable<number> {
  const { prices, model, atMs } = call;
  const override = own(prices, entryOf(model, tierOf(call)));
  const declared = override?.context_tokens ?? own(prices, model)?.context_tokens;
  if (declared === undefined && !hasUnseenInput) return seenTokens;

  const listed = builtInWindow(model, atMs);
  const windowTokens = declared ?? listed.tokens;
  if (windowTokens === undefined) {
    const detail = `The call has input that cannot be seen, and the context window of "${model}" is not known.`;
    return refuse('not_priced', `${detail} Add context_tokens to its entry in the policy's prices.`);
  }
  // A price for prompts longer than the window shows that the provider accepts them.
  const ownStarts = override?.tiers?.map((tier) => tier.above_input_tokens) ?? [];
  if ([...ownStarts, ...listed.tierStarts].some((start) => start >= windowTokens)) {
    return hasUnseenInput ? Math.max(seenTokens, windowTokens, LONG_CONTEXT_TOKENS) : seenTokens;
  }
  return hasUnseenInput ? (declared ?? Math.max(seenTokens, windowTokens)) : Math.min(seenTokens, windowTokens);
}

/** The most that a call of this size can cost. */
export const priceBound = (
  call: ModelCall,
  inputTokens: number,
  maxOutputTokens: number,
  hasLongCache = false,
): Refusable<Amounts> =>
  price(call, inputTokens + maxOutputTokens, (prices) => boundCost(prices, inputTokens, maxOutputTokens, hasLongCache));

export const priceUsage = (call: ModelCall, usage: Usage): Refusable<Amounts> =>
  price(call, usage.input_tokens + usage.output_tokens, (prices) => usageCost(prices, usage));

/** Policy's prices for a model at every service tier. A reservation keeps them, so that it can always be settled. */
export function overridesFor({ prices = {} }: Policy, model: string): NonNullable<Policy['prices']> | null {
  const entries = Object.entries(prices).filter(([name]) => name === model || name.startsWith(`${model}@`));
  return entries.length > 0 ? Object.fromEntries(entries) : null;
}
