import { expect, test } from 'vitest';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { refusal } from '../helpers/tenants.ts';

const RATES = { input: '1', output: '5' };
const POLICY = {
  tools: {
    web_search: { decision: 'allow' },
    file_search: { decision: 'allow', input_tokens: 0 },
    code_interpreter: { decision: 'allow', usd: '0.03', credits: 1, input_tokens: 1000 },
    web_fetch: { decision: 'allow', usd: '0.002', credits: 4, risk_points: 5, input_tokens: 2000 },
    image_generation: { decision: 'approve', usd: '0.1' },
    mcp: { decision: 'deny' },
  },
  prices: { house: RATES, small: { ...RATES, context_tokens: 50_000 }, 'gpt-4o-mini': RATES },
};
// $0.01 of input and $0.05 of output.
const CALL = { model: 'house', input_tokens: 10_000, max_output_tokens: 10_000 };
const FITTING = { ...CALL, min_output_tokens: 1000 };
// Each call holds $0.03, 2,000 tokens of input, 4 credits and 5 risk points.
const HOSTING = { ...CALL, hosted_tools: ['code_interpreter', 'web_fetch'], max_hosted_calls: 3 };
const USAGE = { input_tokens: 1000, output_tokens: 200 };

suite('model calls', () => {
  const bursar = useBursar();

  async function start(limits = {}, policy = {}, runOptions = {}) {
    const tenant = await bursar.tenant({ policy: { ...POLICY, ...policy } });
    const run = await tenant.startRun({ limits, ...runOptions });
    return {
      tenant,
      reserve: (call) => tenant.reserve(run, call),
      dryRun: (call) => tenant.service.dryRun({ run_id: run.id, ...call }),
      settle: ({ id }, hosted_tool_calls) =>
        tenant.service.settle({ reservation_id: id, usage: { ...USAGE, hosted_tool_calls } }),
      event: async (type) => (await tenant.events(run)).find((event) => event.type === type)?.data,
    };
  }

  test.each([
    [{ usd: '0.11' }, '0.06', undefined],
    [{ usd: '0.06' }, '0.035', { budget: 'run.usd', max_output_tokens: 5000 }],
    [{ usd: '0.05' }, '0.03', { budget: 'run.usd', max_output_tokens: 4000 }],
    [{ usd: '0.015' }, '0.015', { budget: 'run.usd', max_output_tokens: 1000 }],
    [{ usd: '0.05', tokens: 16_000 }, '0.025', { budget: 'run.tokens', max_output_tokens: 3000 }],
  ])('under %j, output is held at no more than half of its room', async (limits, usd, fitted) => {
    const { reserve, dryRun, event } = await start(limits);
    const [dry, hold] = [await dryRun(FITTING), await reserve(FITTING)];
    expect([hold.decision, hold.usd, hold.fitted]).toEqual(['ALLOW', usd, fitted]);
    expect([dry.estimate, dry.fitted]).toEqual([hold.estimate, fitted]);
    expect((await event('reservation.reserved')).fitted).toEqual(fitted);
  });

  test('a call is denied at its least output, and an observed budget shrinks nothing', async () => {
    const tight = await start({ usd: '0.014' });
    expect(await refusal(tight.reserve(FITTING))).toMatchObject({ budget: 'run.usd', requested: '0.015' });

    const { tenant, reserve, event } = await start();
    await tenant.putBudget('watch', { unit: 'tool_calls', limit: 1, mode: 'observe' });
    const hold = await reserve({ ...HOSTING, max_output_tokens: 2000, min_output_tokens: 1000 });
    expect([hold.usd, hold.fitted]).toEqual(['0.116', undefined]);
    expect(await event('budget.would_deny')).toMatchObject({ budget: 'watch', requested: 3 });
  });

  test('caps come first: one below the least output wins, and a capped tool is not held', async () => {
    const cap = { budget: 'run.usd', above_percent: 0, max_output_tokens: 200, deny_tools: ['code_interpreter'] };
    const { reserve } = await start({}, { caps: [cap] });
    const hold = await reserve({ ...FITTING, ...HOSTING, accept_caps: true });
    expect([hold.usd, hold.caps.max_output_tokens, hold.fitted]).toEqual(['0.023', 200, undefined]);
    const bare = await reserve({ ...HOSTING, hosted_tools: ['code_interpreter'] });
    expect([bare.estimate, bare.fitted]).toEqual([{ usd: '0.06', tokens: 20_000, model_calls: 1 }, undefined]);
  });

  test('unseen input holds the context window, and only a window in policy lowers a hold', async () => {
    const { dryRun } = await start({ usd: null });
    const held = async (model, input_tokens, unseen_input) => {
      const { estimate, problem } = await dryRun({ model, input_tokens, max_output_tokens: 0, unseen_input });
      return estimate ? [estimate.tokens, estimate.usd] : [problem.code, problem.detail];
    };
    expect(await held('gpt-4o', 10, true)).toEqual([128_000, '0.32']);
    expect(await held('gpt-4o-mini', 10, true)).toEqual([128_000, '0.128']);
    expect(await held('small', 10, true)).toEqual([50_000, '0.05']);
    // Listed with 200,000 tokens, and with a price for longer prompts.
    expect(await held('claude-sonnet-4-5', 10, true)).toEqual([1_000_000, '7.5']);
    expect(await held('house', 10, true)).toEqual(['not_priced', expect.stringContaining('context_tokens')]);
    expect(await held('small', 80_000)).toEqual([50_000, '0.05']);
    // Listed with 1,000,000 tokens, but it accepts this many.
    expect(await held('gpt-4.1', 1_047_576)).toEqual([1_047_576, '2.095152']);
  });

  test('hosted calls are held at the dearest tool, and settled in full at the costs that were reserved', async () => {
    const { tenant, reserve, settle, event } = await start();
    const hold = await reserve({ ...HOSTING, credits: 100 });
    const estimate = { usd: '0.156', tokens: 26_000, credits: 112, risk_points: 15, model_calls: 1, tool_calls: 3 };
    expect([hold.estimate, hold.fitted]).toEqual([estimate, undefined]);
    await tenant.putPolicy({});
    expect(await refusal(settle(hold, { web_search: 1 }))).toMatchObject({ code: 'not_priced' });
    const calls = { code_interpreter: 4, web_fetch: 1, web_search: 0 };
    const actual = { usd: '0.124', tokens: 1200, credits: 108, risk_points: 5, model_calls: 1, tool_calls: 5 };
    expect((await settle(hold, calls)).actual).toEqual(actual);
    expect(await tenant.budget()).toMatchObject({ settled: '0.124', reserved: '0' });
    expect((await event('reservation.reserved')).hosted_tools).toEqual(HOSTING.hosted_tools);
    expect((await event('reservation.settled')).hosted_tool_calls).toEqual(calls);
  });

  test("a tool without usd costs the model's listed fee, and unused calls cost nothing", async () => {
    const { reserve, settle } = await start();
    const call = { model: 'gpt-4o', input_tokens: 0, max_output_tokens: 0, max_hosted_calls: 2 };
    expect((await reserve({ ...call, hosted_tools: ['file_search'] })).usd).toBe('0.005');
    const hold = await reserve({ ...call, hosted_tools: ['web_search'] });
    expect(hold.estimate).toEqual({ usd: '0.1', tokens: 32_000, model_calls: 1, tool_calls: 2 });
    expect((await settle(hold, {})).actual).toEqual({ usd: '0.0045', tokens: 1200, model_calls: 1, tool_calls: 0 });
    const uncounted = await settle(await reserve({ ...call, hosted_tools: ['web_search'] }));
    expect(uncounted.actual).toMatchObject({ usd: '0.0245', tool_calls: 2 });
  });

  test.each([
    [{ usd: '0.1' }, '0.087', { budget: 'run.usd', max_hosted_calls: 2, max_output_tokens: 2600 }],
    [{ risk_points: 9 }, '0.092', { budget: 'run.risk_points', max_hosted_calls: 1 }],
    [{ tool_calls: 0 }, '0.06', { budget: 'run.tool_calls', max_hosted_calls: 0 }],
  ])('under %j, hosted calls are fitted before output', async (limits, usd, fitted) => {
    const hold = await (await start(limits)).reserve({ ...FITTING, ...HOSTING });
    expect([hold.usd, hold.fitted]).toEqual([usd, fitted]);
  });

  test('a debt in tool calls leaves the model free to answer', async () => {
    const { reserve, settle } = await start({ tool_calls: 1 });
    await settle(await reserve(HOSTING), { web_fetch: 2 });
    expect((await reserve(HOSTING)).fitted).toEqual({ budget: 'run.tool_calls', max_hosted_calls: 0 });
  });

  test('a hosted tool must be allowed outright, in the run, and priced', async () => {
    const { reserve } = await start({}, {}, { tools: ['web_search', 'image_generation', 'mcp'] });
    for (const [name, code, words] of [
      ['unlisted', 'tool_not_allowed', 'not listed'],
      ['mcp', 'tool_not_allowed', 'denies'],
      ['web_fetch', 'tool_not_allowed', 'This run may not'],
      ['image_generation', 'tool_not_allowed', 'cannot wait for a person'],
      ['web_search', 'not_priced', 'tools.web_search.usd'],
    ]) {
      const problem = await refusal(reserve({ ...HOSTING, hosted_tools: [name] }));
      expect(problem).toMatchObject({ code, detail: expect.stringContaining(words) });
    }
  });

  test('misuse names its field', async () => {
    const { dryRun } = await start();
    for (const [call, field] of [
      [{ usd: '0.1', min_output_tokens: 1 }, 'model'],
      [{ usd: '0.1', unseen_input: true }, 'model'],
      [{ tool: 'web_fetch', hosted_tools: ['web_fetch'] }, 'model'],
      [{ ...CALL, min_output_tokens: 10_001 }, 'min_output_tokens'],
      [{ ...CALL, hosted_tools: ['web_fetch'] }, 'max_hosted_calls'],
      [{ ...CALL, max_hosted_calls: 1 }, 'hosted_tools'],
    ]) {
      expect(await refusal(dryRun(call))).toMatchObject({ code: 'invalid_request', errors: [{ field }] });
    }
  });
});
