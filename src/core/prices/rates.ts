// The arithmetic of model prices: integers throughout, rounded up once.
import type { Usage } from '../../api/reservations.ts';
import { scaleDecimal } from '../../api/amounts.ts';

export const TOKEN_KINDS = ['input', 'output', 'cache_read', 'cache_write', 'cache_write_1h', 'reasoning'] as const;
export type TokenKind = (typeof TOKEN_KINDS)[number];

/** A price per million tokens, in 10^-12 dollars. */
export type Rates = Partial<Record<TokenKind, bigint>>;

/** A long prompt reprices the whole request, so rates depend on the input's size. */
export type PriceList = (inputTokens: number) => Rates;

export const RATE_DECIMALS = 12;
// From a million tokens at 10^-12 dollars to one token at 10^-8 dollars.
const RATE_DIVISOR = 10n ** 10n;

export const parseRate = (dollarsPerMillion: string): bigint => scaleDecimal(dollarsPerMillion, RATE_DECIMALS);

const roundUp = (sum: bigint): bigint => (sum + RATE_DIVISOR - 1n) / RATE_DIVISOR;

/** In 10^-8 dollars. */
export const feePerCall = (dollarsPerThousand: string): bigint => roundUp(parseRate(dollarsPerThousand) * 1000n);

// A provider that lists no rate for these bills them as ordinary tokens.
const BILLED_AS: Partial<Record<TokenKind, TokenKind>> = {
  cache_read: 'input',
  cache_write: 'input',
  reasoning: 'output',
};

/** The cost in 10^-8 dollars, or the kind of token that has no price. */
function total(rates: Rates, counts: Partial<Record<TokenKind, number>>): bigint | TokenKind {
  let sum = 0n;
  for (const kind of TOKEN_KINDS) {
    const count = counts[kind];
    if (!count) continue;
    const rate = rates[kind] ?? rates[BILLED_AS[kind] ?? kind];
    if (rate === undefined) return kind;
    sum += rate * BigInt(count);
  }
  return roundUp(sum);
}

export function usageCost(prices: PriceList, usage: Usage): bigint | TokenKind {
  const { cache_read_tokens = 0, cache_write_tokens = 0, cache_write_1h_tokens = 0, reasoning_tokens = 0 } = usage;
  return total(prices(usage.input_tokens), {
    input: usage.input_tokens - cache_read_tokens - cache_write_tokens,
    cache_read: cache_read_tokens,
    cache_write: cache_write_tokens - cache_write_1h_tokens,
    cache_write_1h: cache_write_1h_tokens,
    output: usage.output_tokens - reasoning_tokens,
    reasoning: reasoning_tokens,
  });
}

/** The worst case: providers may write the whole prompt to their cache, and spend all output on reasoning. */
export function boundCost(
  prices: PriceList,
  inputTokens: number,
  maxOutputTokens: number,
  hasLongCache = false,
): bigint | TokenKind {
  const rates = prices(inputTokens);
  const dearer = (usual: TokenKind, other: TokenKind): TokenKind =>
    (rates[other] ?? 0n) > (rates[usual] ?? 0n) ? other : usual;
  return total(rates, {
    [dearer(dearer('input', 'cache_write'), hasLongCache ? 'cache_write_1h' : 'input')]: inputTokens,
    [dearer('output', 'reasoning')]: maxOutputTokens,
  });
}

/** The last tier that the input passes, or the base. */
export function tierFor<Tier>(base: Tier, tiers: [aboveTokens: number, Tier][], inputTokens: number): Tier {
  const passed = tiers.filter(([aboveTokens]) => inputTokens > aboveTokens).sort(([a], [b]) => a - b);
  return passed.at(-1)?.[1] ?? base;
}
