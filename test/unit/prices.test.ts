import { calcPrice, findProvider } from '@pydantic/genai-prices';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatUsd } from '../../src/api/amounts.ts';
import { priceBound, priceUsage } from '../../src/core/prices/index.ts';

const atMs = Date.parse('2027-01-02T12:00:00Z');
const rates = { input: '1', output: '5', cache_read: '0.1', cache_write: '1.25' };
const prices = {
  test: rates,
  tiered: { input: '1', output: '5', tiers: [{ above_input_tokens: 200_000, input: '2', output: '10' }] },
  thinker: { ...rates, reasoning: '8' },
  tiny: { input: '0.001', output: '0.001' },
  'gpt-4o': { input: '100', output: '100' },
  'test@priority': { input: '2', output: '10' },
};
const call = (model, serviceTier = null, at = atMs) => ({ prices, model, serviceTier, atMs: at });
const shown = (priced) => (priced.usd === undefined ? priced.problem.code : formatUsd(priced.usd));
const cost = (model, usage, ...rest) =>
  shown(priceUsage(call(model, ...rest), { input_tokens: 0, output_tokens: 0, ...usage }));

describe('prices', () => {
  test.each([
    ['test', { input_tokens: 6000, output_tokens: 1000 }, '0.011'],
    ['test', {}, '0'],
    ['test', { input_tokens: 10_000, cache_read_tokens: 8000, output_tokens: 100 }, '0.0033'],
    ['test', { input_tokens: 8000, cache_write_tokens: 8000 }, '0.01'],
    ['test', { input_tokens: 1, cache_write_tokens: 1, cache_write_1h_tokens: 1 }, 'not_priced'],
    ['test', { output_tokens: 1000, reasoning_tokens: 900 }, '0.005'],
    ['thinker', { output_tokens: 1000, reasoning_tokens: 900 }, '0.0077'],
    ['tiered', { input_tokens: 200_000 }, '0.2'],
    ['tiered', { input_tokens: 200_001 }, '0.400002'],
    ['tiny', { input_tokens: 1 }, '0.00000001'],
    ['tiny', { input_tokens: 5, output_tokens: 5 }, '0.00000001'],
    ['gpt-4o', { input_tokens: 1000 }, '0.1'],
    ['gpt-4o-mini', { input_tokens: 20_000, output_tokens: 10_000 }, '0.009'],
    ['openai/gpt-4o-mini-2024-07-18', { input_tokens: 1e6 }, '0.15'],
    ['gpt-5.6-luna', { input_tokens: 272_000 }, '0.0544'],
    ['gpt-5.6-luna', { input_tokens: 272_001 }, '0.1088004'],
    ['claude-sonnet-5', { input_tokens: 3e6, cache_write_tokens: 2e6, cache_write_1h_tokens: 1e6 }, '8.5'],
    ['claude-sonnet-4-5-20250929', { output_tokens: 1000 }, '0.015'],
    ['claude-sonnet-5.0-turbo-max', { input_tokens: 1 }, 'not_priced'],
    ['gpt-99', {}, 'not_priced'],
    ['constructor', {}, 'not_priced'],
    ['whisper-1', { input_tokens: 1 }, 'not_priced'],
    ['text-embedding-3-small', { input_tokens: 1e6 }, '0.02'],
    ['text-embedding-3-small', { output_tokens: 1 }, 'not_priced'],
  ])('%s with %j costs %s', (model, usage, expected) => {
    expect(cost(model, usage)).toBe(expected);
  });

  test('a service tier has its own price or none, and prices follow the date', () => {
    const million = { input_tokens: 1e6 };
    const tiers = ['default', 'priority', 'flex', 'ultrafast'].map((tier) => cost('gpt-4o-mini', million, tier));
    expect(tiers).toEqual(['0.15', '0.25', 'not_priced', 'not_priced']);
    expect([cost('test', million, 'priority'), cost('gpt-4o', million, 'priority')]).toEqual(['2', '4.25']);
    expect([cost('o3', million, null, Date.parse('2025-06-09')), cost('o3', million)]).toEqual(['10', '2']);
  });

  test('a hold uses the same tier as the bill', () => {
    expect([200_000, 200_001].map((tokens) => shown(priceBound(call('tiered'), tokens, 0)))).toEqual([
      '0.2',
      '0.400002',
    ]);
  });

  test('no usage within its bounds costs more than the hold', () => {
    const parts = fc.array(fc.nat(150_000), { minLength: 6, maxLength: 6 });
    const models = fc.constantFrom('test', 'tiered', 'thinker', 'gpt-5.6-luna', 'claude-sonnet-5');
    const holds = (model, [plain, read, written, answer, reasoning, spare]) => {
      const [input_tokens, output_tokens] = [plain + read + written, answer + reasoning];
      const usage = {
        input_tokens,
        output_tokens,
        cache_read_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: reasoning,
      };
      const bound = priceBound(call(model), input_tokens + spare, output_tokens);
      expect(BigInt(priceUsage(call(model), usage).usd)).toBeLessThanOrEqual(BigInt(bound.usd));
    };
    fc.assert(fc.property(models, parts, holds), { seed: 1, numRuns: 300 });
  });

  test.each(['openai', 'anthropic', 'google'])(
    "every priced %s model agrees with the library's own sum",
    (providerId) => {
      const usage = { input_tokens: 300_000, cache_read_tokens: 1000, output_tokens: 2000 };
      const priced = findProvider({ providerId }).models.filter(
        ({ id }) => cost(`${providerId}/${id}`, usage) !== 'not_priced',
      );
      expect(priced.length).toBeGreaterThan(15);
      for (const model of priced) {
        const provider = { id: providerId, models: [{ ...model, match: { equals: 'm' } }] };
        const { total_price } = calcPrice(usage, 'm', { provider, timestamp: new Date(atMs) });
        expect(Number(cost(`${providerId}/${model.id}`, usage))).toBeCloseTo(total_price, 7);
      }
    },
  );
});
