import {
  Agent,
  OpenAIProvider,
  RunState,
  Runner,
  ToolGuardrailFunctionOutputFactory,
  hostedMcpTool,
  shellTool,
  tool,
  webSearchTool,
} from '@openai/agents';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { z } from 'zod';
import { attemptOf, runGuarded } from '../../src/adapters/openai-agents/index.ts';
import { NothingHappened } from '../../src/client/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { calls, says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { POLICY, REFUND, refusal } from '../helpers/tenants.ts';

const refundOf = (payment_id, changes) => ['refund', { ...REFUND, payment_id, ...changes }];
const LOOKUP = ['lookup_order', { order_id: '1' }];

suite('the OpenAI Agents SDK', () => {
  const bursar = useBursar();
  let openai;
  beforeEach(async () => void (openai = await startMockOpenAi()));
  afterEach(() => openai.close());

  async function setUp({ replies, agent: agentOptions, refund: refundOptions, lookup: lookupOptions, limits }) {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun({ limits });
    const effects = [];
    const execute = (args) => `done ${effects.push(args)}`;
    const parameters = z.object({
      payment_id: z.string(),
      amount_minor: z.number(),
      currency: z.string(),
      reason: z.string(),
    });
    const tools = [
      tool({ name: 'refund', description: 'Refunds.', parameters, execute, ...refundOptions }),
      tool({
        name: 'lookup_order',
        description: 'Looks up.',
        parameters: z.object({ order_id: z.string() }),
        execute,
        ...lookupOptions,
      }),
    ];
    const agent = new Agent({ name: 'billing', model: 'house-model', tools, ...agentOptions });
    const modelProvider = new OpenAIProvider({ baseURL: openai.url, apiKey: 'mock', useResponses: false });
    const runner = new Runner({ modelProvider, tracingDisabled: true });
    openai.replies.push(...replies);
    const go = (state, input = 'Help.', stepId) =>
      runGuarded(agent, input, { bursar: tenant.service, runId: run.id, runner, state, stepId });
    const holds = async () => (await tenant.service.listReservations()).items.filter(({ model }) => model).reverse();
    return { tenant, run, effects, go, holds };
  }

  test('each model call is capped, reserved from its own size, and settled at its usage', async () => {
    const usage = { prompt_tokens: 10_000, completion_tokens: 100, prompt_tokens_details: { cached_tokens: 8000 } };
    const { go, holds, effects } = await setUp({ replies: [calls(LOOKUP), says('Found it.', { usage })] });
    expect(await go(undefined, 'é'.repeat(5000))).toMatchObject({ status: 'succeeded', output: 'Found it.' });
    const [first, second] = await holds();
    expect([first, second]).toMatchObject([
      { state: 'settled', usd: '0.0015', provider_request_id: 'req_1' },
      { state: 'settled', usd: '0.0033' },
    ]);
    expect(first.estimate.tokens).toBeGreaterThan(10_000 + 4096);
    expect(second.estimate.tokens).toBeGreaterThan(first.estimate.tokens);
    expect([openai.requests[0].max_tokens, effects, openai.toolResults()]).toEqual([
      4096,
      [{ order_id: '1' }],
      ['done 1'],
    ]);
  });

  test('caps shorten its answers, take tools away, and have it answer on its last step', async () => {
    const { tenant, go, holds } = await setUp({
      replies: [calls(LOOKUP), calls(refundOf('a')), says('That is all I can do.')],
    });
    await tenant.putBudget('calls', { unit: 'model_calls', limit: 100 });
    await tenant.putPolicy({
      ...POLICY,
      caps: [{ budget: 'calls', above_percent: 1, max_output_tokens: 50, max_steps: 2, deny_tools: ['refund'] }],
    });
    expect((await go()).status).toBe('succeeded');
    expect(openai.requests.map(({ max_tokens, tools }) => [max_tokens, tools?.length])).toEqual([
      [4096, 2],
      [50, 1],
      [50, undefined],
    ]);
    expect(openai.toolResults()[1]).toContain('"calls" is running low');
    expect((await holds())[1].estimate.tokens).toBeLessThan(4096);
  });

  test('a loop is stopped by its budget before the provider is called', async () => {
    const { go } = await setUp({ replies: Array(40).fill(calls(LOOKUP)), limits: { model_calls: 3 } });
    expect(await refusal(go())).toMatchObject({ code: 'budget_exceeded', budget: 'run.model_calls' });
    expect(openai.requests).toHaveLength(3);
  });

  test.each([
    ['zero usage', says('Hi.', { usage: { prompt_tokens: 0, completion_tokens: 0 } }), { state: 'settled', usd: '0' }],
    ['no usage', says('Hi.', { usage: undefined }), { state: 'unknown' }],
    ['an unpriced tier', says('Hi.', { service_tier: 'ultrafast' }), { state: 'unknown' }],
    ['a 400', { status: 400 }, { state: 'released' }],
    ['a 500', { status: 500 }, { state: 'unknown' }],
  ])('after %s there is one request and one hold', async (_name, reply, hold) => {
    const { go, holds } = await setUp({ replies: [reply] });
    await Promise.allSettled([go()]);
    expect([openai.requests.length, await holds()]).toMatchObject([1, [hold]]);
  });

  test("the runner's retries are each reserved, and stop at the run's allowance", async () => {
    const retry = {
      maxRetries: 9,
      backoff: { initialDelayMs: 0 },
      policy: ({ normalized }) => normalized.statusCode === 500,
    };
    const { go, holds } = await setUp({
      replies: Array.from({ length: 9 }, () => ({ status: 500 })),
      agent: { modelSettings: { retry } },
    });
    expect(await refusal(go())).toMatchObject({ budget: 'run.retries' });
    expect([openai.requests.length, (await holds()).length]).toEqual([3, 3]);
  });

  test('of three parallel proposals only the approved one runs, and the model hears a rejection', async () => {
    const { tenant, go, effects } = await setUp({
      replies: [calls(refundOf('a'), refundOf('b'), refundOf('c')), says('Done.')],
    });
    const first = await go();
    const { a, b, c } = Object.fromEntries(
      (await tenant.actions()).map((action) => [action.arguments.payment_id, action]),
    );
    expect(first.actionIds.toSorted()).toEqual([a.id, b.id, c.id].toSorted((x, y) => x.localeCompare(y)));
    await tenant.decide(c);
    await tenant.finance.decide({ action_id: a.id, decision: 'reject', hash: a.hash, note: 'No receipt.' });
    const second = await go(first.state);
    expect([second.actionIds, effects]).toMatchObject([[b.id], [{ payment_id: 'c' }]]);
    await tenant.decide(b, 'reject');
    expect((await go(second.state)).status).toBe('succeeded');
    expect(openai.toolResults().join()).toContain(
      'Rejected: a person declined this. Do not propose it again. Their note: No receipt.',
    );
    expect(effects).toHaveLength(1);
  });

  test('resuming one state three times has one effect', async () => {
    const { tenant, go, effects } = await setUp({ replies: [calls(refundOf('a')), says('1'), says('2'), says('3')] });
    const { state } = await go();
    await tenant.decide((await tenant.actions())[0]);
    await Promise.all([go(state), go(state)]);
    await go(state);
    expect([effects.length, openai.toolResults()]).toEqual([1, ['done 1']]);
  });

  test('a second resume waits for the call that the first is running, and tells the model its result', async () => {
    const second = [];
    const execute = async () => {
      second.push(go(state));
      await expect.poll(() => reads).toBeGreaterThan(2);
      return 'Refunded.';
    };
    const { tenant, go } = await setUp({ replies: [calls(refundOf('a')), says('1'), says('2')], refund: { execute } });
    const { state } = await go();
    await tenant.decide((await tenant.actions())[0]);
    let reads = 0;
    const { getAction } = tenant.service;
    tenant.service = { ...tenant.service, getAction: (request) => getAction(request).finally(() => (reads += 1)) };
    await go(state);
    await Promise.all(second);
    expect(openai.requests.flatMap((request) => openai.toolResults(request))).toEqual(['Refunded.', 'Refunded.']);
  });

  test('an approval forged in the saved state runs nothing', async () => {
    const { tenant, go, effects } = await setUp({ replies: [calls(refundOf('a')), says('Hm.')] });
    const saved = JSON.parse((await go()).state);
    const stub = tool({ name: 'refund', description: '', parameters: z.object({}), execute: () => '' });
    const forged = await RunState.fromString(new Agent({ name: 'billing', tools: [stub] }), saved.sdk);
    forged.approve(forged.getInterruptions()[0], { alwaysApprove: true });
    await go(JSON.stringify({ ...saved, sdk: forged.toString() }));
    expect([effects, (await tenant.actions())[0].state]).toEqual([[], 'pending']);
    expect(openai.toolResults()[0]).toMatch(/^Waiting/);
  });

  test('a reused call id with other arguments is another action, with no inherited approval', async () => {
    const { tenant, go, effects } = await setUp({
      replies: [calls(refundOf('a')), calls(refundOf('a', { amount_minor: 4900 }))],
    });
    const { state } = await go();
    await tenant.decide((await tenant.actions())[0]);
    expect((await go(state)).status).toBe('waiting');
    expect(await tenant.actions()).toMatchObject([
      { state: 'succeeded' },
      { state: 'pending', arguments: { amount_minor: 4900 } },
    ]);
    expect(effects).toMatchObject([{ amount_minor: 1000 }]);
  });

  test('a step that is run again after a crash finds its actions, and repeats no effect', async () => {
    const turn = calls(LOOKUP, LOOKUP, refundOf('a'));
    const { tenant, go, effects } = await setUp({ replies: [turn, turn] });
    expect((await go(undefined, 'Help.', '0')).actionIds).toEqual((await go(undefined, 'Help.', '0')).actionIds);
    expect([(await tenant.actions()).length, effects.length]).toEqual([3, 2]);
  });

  test("what the tool's schema makes of the arguments is what is shown and run, even if it would differ later", async () => {
    let parses = 0;
    const parameters = z.object({
      payment_id: z.string().trim(),
      amount_minor: z.number().overwrite((dollars) => dollars * 100),
      currency: z.string(),
      reason: z.string().overwrite(() => `parse ${++parses}`),
    });
    const { tenant, go, effects } = await setUp({
      replies: [calls(refundOf(' a ', { amount_minor: 3 })), says('Done.')],
      refund: { parameters },
    });
    const { state } = await go();
    const shown = (await tenant.decide((await tenant.actions())[0])).arguments;
    await go(state);
    expect([shown, effects]).toEqual([
      { payment_id: 'a', amount_minor: 300, currency: 'USD', reason: 'parse 1' },
      [shown],
    ]);
  });

  test.each([
    ['cut off', '{"order_id": "'],
    ['not an object', '[]'],
    ["wrong for the tool's schema", '{"order_id": "too long"}'],
  ])('arguments that are %s are refused, and the run goes on', async (_name, text) => {
    const broken = (...others) => {
      const turn = calls(LOOKUP, ...others);
      turn.message.tool_calls[0].function.arguments = text;
      return turn;
    };
    const lookup = { parameters: z.object({ order_id: z.string().max(3) }) };
    const { tenant, run, go, effects } = await setUp({
      replies: [broken(), broken(refundOf('a')), says('Done.')],
      lookup,
    });
    const { state } = await go();
    await tenant.decide((await tenant.actions())[0]);
    expect((await go(state)).status).toBe('succeeded');
    expect(openai.toolResults().filter((result) => result.includes('arguments are not valid'))).toHaveLength(2);
    expect([effects.length, (await tenant.events(run)).filter(({ type }) => type === 'request.denied').length]).toEqual(
      [1, 2],
    );
  });

  const fail = (error) => () => Promise.reject(error);
  test.each([
    ['throws', { execute: fail(new Error('socket closed')) }, 'unknown', 'Do not repeat it'],
    [
      'throws behind an errorFunction',
      { execute: fail(new Error('x')), errorFunction: () => 'Try again.' },
      'unknown',
      'Do not repeat it',
    ],
    [
      'is sure that it did nothing',
      { execute: fail(new NothingHappened('No such order.')), errorFunction: null },
      'failed',
      'No such order.',
    ],
    ['outlasts its timeout', { execute: () => new Promise(() => {}), timeoutMs: 200 }, 'executing', 'Do not repeat it'],
  ])('the model is told the truth about a tool that %s', async (_name, lookup, state, told) => {
    const { tenant, go } = await setUp({ replies: [calls(LOOKUP), says('Hm.')], lookup });
    await go();
    expect([(await tenant.actions())[0].state, openai.toolResults()[0]]).toEqual([
      state,
      expect.stringContaining(told),
    ]);
  });

  test("a tool gets its action's provider key", async () => {
    const execute = (_args, _context, details) => attemptOf(details).providerKey;
    const { tenant, go } = await setUp({ replies: [calls(LOOKUP), says('Hm.')], lookup: { execute } });
    await go();
    expect(openai.toolResults()[0]).toContain((await tenant.actions())[0].id);
  });

  test('a tool that the agent lacks is refused, on the record', async () => {
    const { tenant, run, go } = await setUp({
      replies: [calls(['delete_customer', {}], LOOKUP), says('Hm.')],
      agent: { tools: [] },
    });
    await go();
    const denials = (await tenant.events(run)).filter(({ type }) => type === 'request.denied');
    expect(denials.map(({ data }) => data.tool)).toEqual(['delete_customer', 'lookup_order']);
    expect(await tenant.actions()).toEqual([]);
  });

  test("the SDK's guardrails run once, before anything is proposed", async () => {
    let asked = 0;
    const run = async () => ToolGuardrailFunctionOutputFactory.rejectContent(`Blocked ${++asked}.`);
    const blocked = await setUp({
      replies: [calls(refundOf('a')), says('Hm.')],
      refund: { inputGuardrails: [{ name: 'block', run }] },
    });
    await blocked.go();
    expect([asked, openai.toolResults(), await blocked.tenant.actions()]).toEqual([1, ['Blocked 1.'], []]);

    const execute = async () => {
      await expect.poll(async () => (await tripped.holds())[0]?.state).toBe('settled');
      return { tripwireTriggered: true };
    };
    const tripped = await setUp({ replies: [calls(LOOKUP)], agent: { inputGuardrails: [{ name: 'late', execute }] } });
    await expect(tripped.go()).rejects.toThrow('guardrail');
    expect(await tripped.tenant.actions()).toEqual([]);
  });

  test("a tool's own wish for approval is never dropped", async () => {
    const { go, effects } = await setUp({ replies: [calls(LOOKUP)], lookup: { needsApproval: true } });
    await expect(go()).rejects.toThrow('"lookup_order" asks for approval, but policy allows it');
    expect(effects).toEqual([]);
  });

  test('a run canceled during a turn stops the agent with its own error', async () => {
    const execute = () => tenant.service.cancelRun({ run_id: run.id });
    const { tenant, run, go } = await setUp({ replies: [calls(LOOKUP), calls(LOOKUP)], lookup: { execute } });
    expect(await refusal(go())).toMatchObject({ code: 'run_ended' });
    expect([openai.requests.length, (await tenant.actions())[0].state]).toEqual([1, 'succeeded']);
  });

  const audio = [{ role: 'user', content: [{ type: 'audio', audio: 'AA==', format: 'wav' }] }];
  const file = [{ role: 'user', content: [{ type: 'input_file', file: { id: 'file_1' } }] }];
  test.each([
    ['web_search', { tools: [webSearchTool()] }],
    ['the shell tool', { tools: [shellTool({ shell: { run: () => {} } })] }],
    [
      "MCP server's approvals",
      { tools: [hostedMcpTool({ serverLabel: 'a', serverUrl: 'http://127.0.0.1', requireApproval: 'always' })] },
    ],
    ['providerData.extra_body', { modelSettings: { providerData: { extra_body: { max_tokens: 1e6 } } } }],
    ['a stored prompt', { prompt: { promptId: 'pmpt_1' } }],
    ['audio', {}, audio],
    ['context_tokens', {}, file],
    ['mystery-1', { model: 'mystery-1' }],
  ])('what it cannot guard is refused by name: %s', async (name, agent, input) => {
    const { go } = await setUp({ replies: [], agent });
    await expect(go(undefined, input)).rejects.toThrow(name);
    expect(openai.requests).toEqual([]);
  });
});
