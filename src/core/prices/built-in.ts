// Reads @pydantic/genai-prices as data. Its own matching and arithmetic would underprice without failing.
import {
  type MatchLogic,
  type ModelInfo,
  type ModelPrice,
  type Provider,
  calcPrice,
  findProvider,
} from '@pydantic/genai-prices';
import { LRUCache } from 'lru-cache';
import { MINUTE_MS } from '../time.ts';
import { own } from '../validation.ts';
import { type PriceList, RATE_DECIMALS, type Rates, type TokenKind, feePerCall, parseRate, tierFor } from './rates.ts';

const PRICE_KEYS: Record<TokenKind, string> = {
  input: 'input_mtok',
  output: 'output_mtok',
  cache_read: 'cache_read_mtok',
  cache_write: 'cache_write_mtok',
  cache_write_1h: 'cache_write_1h_mtok',
  reasoning: 'output_reasoning_mtok',
};

const TOOL_FEE_KEYS: Record<string, string> = {
  web_search: 'web_searches_kcount',
  file_search: 'storage_searches_kcount',
};

// Fees that a plain text call incurs and that token counts cannot show.
const HIDDEN_FEES = ['requests_kcount', 'output_citation_mtok', 'input_text_messages_kcount'];
const SNAPSHOT_SUFFIX = /[-@](\d{4}-\d{2}-\d{2}|\d{8}|latest)$/;

/** Matches whole names only: a prefix would give an unknown, dearer variant its sibling's price. */
function names(match: MatchLogic, model: string): boolean {
  if ('or' in match) return match.or.some((branch) => names(branch, model));
  if ('and' in match) return false;
  if ('regex' in match) return new RegExp(`^(?:${match.regex})$`).test(model);
  return Object.values(match).some((literal) => literal.toLowerCase() === model);
}

function findModel(name: string): { provider: Provider; model: ModelInfo } | undefined {
  const slashAt = name.indexOf('/');
  const modelId = name.slice(slashAt + 1).toLowerCase();
  // The list does not say whose a bare name such as "text-embedding-3-small" is.
  const provider =
    slashAt < 0
      ? (findProvider({ modelId }) ?? findProvider({ providerId: 'openai' }))
      : findProvider({ providerId: name.slice(0, slashAt) });
  if (!provider) return undefined;
  for (const id of [modelId, modelId.replace(SNAPSHOT_SUFFIX, '')]) {
    const model = provider.models.find((entry) => entry.id.toLowerCase() === id || names(entry.match, id));
    if (model) return { provider, model };
  }
  return undefined;
}

const listsTier = (model: ModelInfo, tier: string, atMs: number): boolean =>
  (model.price_variants ?? []).some(
    ({ when, constraint }) =>
      when.service_tier === tier && (constraint?.type !== 'start_date' || Date.parse(constraint.start_date) <= atMs),
  );

interface Listing {
  listed: ModelPrice;
  prices: PriceList | undefined;
  contextTokens: number | undefined;
}

function lookUp(name: string, serviceTier: string | null, atMs: number): Listing | false {
  const found = findModel(name);
  if (!found || (serviceTier !== null && !listsTier(found.model, serviceTier, atMs))) return false;
  // The library picks the entry for this date and tier.
  const listed = calcPrice({}, 'model', {
    provider: { ...found.provider, models: [{ ...found.model, match: { equals: 'model' } }] },
    timestamp: new Date(atMs),
    priceContext: serviceTier === null ? undefined : { service_tier: serviceTier },
  })?.model_price;
  return listed ? { listed, prices: tokenPrices(listed), contextTokens: found.model.context_window } : false;
}

function tokenPrices(listed: ModelPrice): PriceList | undefined {
  if (!listed.input_mtok || HIDDEN_FEES.some((fee) => listed[fee])) return undefined;
  return (inputTokens) => {
    const rates: Rates = {};
    for (const [kind, key] of Object.entries(PRICE_KEYS)) {
      const entry = listed[key];
      if (entry === undefined) continue;
      const { base, tiers } = typeof entry === 'number' ? { base: entry, tiers: [] } : entry;
      const steps = tiers.map(({ start, price }): [number, number] => [start, price]);
      rates[kind as TokenKind] = parseRate(tierFor(base, steps, inputTokens).toFixed(RATE_DECIMALS));
    }
    return rates;
  };
}

const recent = new LRUCache<string, Listing | false>({ max: 1000 });

function listingOf(model: string, serviceTier: string | null, atMs: number): Listing | undefined {
  // Listed prices change only on whole minutes.
  const key = `${Math.floor(atMs / MINUTE_MS)} ${serviceTier} ${model}`;
  const listing = recent.get(key) ?? lookUp(model, serviceTier, atMs);
  recent.set(key, listing);
  return listing || undefined;
}

export const builtInPrices = (model: string, serviceTier: string | null, atMs: number): PriceList | undefined =>
  listingOf(model, serviceTier, atMs)?.prices;

/** A model's listed context window, and the input sizes above which its price changes. */
export function builtInWindow(model: string, atMs: number): { tokens: number | undefined; tierStarts: number[] } {
  const listing = listingOf(model, null, atMs);
  const input = listing?.listed.input_mtok;
  const tierStarts = typeof input === 'object' ? input.tiers.map(({ start }) => start) : [];
  return { tokens: listing?.contextTokens, tierStarts };
}

/** What the provider charges for one call of a hosted tool, in 10^-8 dollars. */
export function builtInToolFee(model: string, tool: string, atMs: number): string | undefined {
  const key = own(TOOL_FEE_KEYS, tool);
  const perThousand = key && listingOf(model, null, atMs)?.listed[key];
  return typeof perThousand === 'number' ? String(feePerCall(perThousand.toFixed(RATE_DECIMALS))) : undefined;
}
