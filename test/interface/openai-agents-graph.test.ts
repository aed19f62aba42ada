import { Agent, OpenAIProvider, Runner, codeInterpreterTool, tool, webSearchTool } from '@openai/agents';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { z } from 'zod';
import { draftPolicy, runGuarded, streamGuarded } from '../../src/adapters/openai-agents/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { calls, says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { POLICY, REFUND, refusal } from '../helpers/tenants.ts';

const model = 'house-model';
const SEARCH = { decision: 'allow', usd: '0.01', input_tokens: 100 };
const refundOf = (payment_id) => ['refund', { ...REFUND, payment_id }];
const LOOKUP = ['lookup_order', { order_id: '1' }];

suite('graphs of the OpenAI Agents SDK', () => {
  const bursar = useBursar();
  let openai;
  beforeEach(async () => void (openai = await startMockOpenAi()));
  afterEach(() => openai.close());

  async function setUp(tools = {}) {
    const tenant = await bursar.tenant({ policy: { ...POLICY, tools: { ...POLICY.tools, ...tools } } });
    const effects = [];
    const execute = (args) => `done ${effects.push(args)}`;
    const refundParameters = z.object({
      payment_id: z.string(),
      amount_minor: z.number(),
      currency: z.string(),
      reason: z.string(),
    });
    const runnerFor = (useResponses = true) =>
      new Runner({
        modelProvider: new OpenAIProvider({ baseURL: openai.url, apiKey: 'mock', useResponses }),
        tracingDisabled: true,
      });
    return {
      tenant,
      effects,
      runnerFor,
      // Functions, so that each resume builds its agents anew, as another process would.
      refund: () => tool({ name: 'refund', description: '', parameters: refundParameters, execute }),
      lookup: () =>
        tool({ name: 'lookup_order', description: '', parameters: z.object({ order_id: z.string() }), execute }),
      go: (agent, options) => runGuarded(agent, 'Help.', { bursar: tenant.service, runner: runnerFor(), ...options }),
      runs: async () => (await tenant.service.listRuns()).items.reverse(),
      holds: async () => (await tenant.service.listReservations()).items.filter((hold) => hold.model).reverse(),
    };
  }

  test('an agent that would search 40 times and hand off in a loop is stopped, with the budget named', async () => {
    const { go, runs } = await setUp({ web_search: SEARCH });
    const [first, second] = ['first', 'second'].map((name) => new Agent({ name, model, tools: [webSearchTool()] }));
    first.handoffs.push(second);
    second.handoffs.push(first);
    let searches = 0;
    openai.reply = ({ tools, max_tool_calls = 0 }) => {
      const now = Math.min(40 - searches, max_tool_calls);
      searches += now;
      return { ...calls([tools.find(({ type }) => type === 'function').name, {}]), searches: now };
    };
    expect(await refusal(go(first))).toMatchObject({ code: 'budget_exceeded', budget: 'run.model_calls' });
    expect(openai.requests.map(({ max_tool_calls }) => max_tool_calls ?? 0)).toEqual([5, 5, 2, 0, 0, 0, 0, 0]);
    expect(openai.requests.at(-1).instructions).toContain('the budget "run.tool_calls" cannot pay for web_search');
    const [root, ...children] = await runs();
    expect(root).toMatchObject({
      status: 'failed',
      settled_usd: '0.132',
      reserved_usd: '0',
      settled: { tool_calls: 12 },
    });
    expect(children.map(({ agent, status }) => [agent, status])).toEqual(Array(4).fill(['second', 'succeeded']));
  });

  test('a hosted tool with no known fee needs one declared', async () => {
    const { go } = await setUp({ code_interpreter: { decision: 'allow' } });
    const agent = new Agent({ name: 'analyst', model, tools: [codeInterpreterTool()] });
    await expect(go(agent)).rejects.toThrow('tools.code_interpreter.usd');
    expect(openai.requests).toEqual([]);
  });

  test('a handoff is a child run with its own limits and tools, and its approval survives a restart', async () => {
    const { tenant, go, runs, refund, lookup, effects } = await setUp();
    const graph = () =>
      new Agent({
        name: 'triage',
        model,
        tools: [lookup()],
        handoffs: [new Agent({ name: 'billing', model, tools: [refund()] })],
      });
    const delegates = { billing: { limits: { usd: '0.05' } } };
    openai.replies.push(calls(['transfer_to_billing', {}]), calls(refundOf('a')), says('Refunded.'));
    const { state } = await go(graph(), { delegates });
    expect(await runs()).toMatchObject([
      { status: 'suspended' },
      { status: 'suspended', agent: 'billing', tools: ['refund'], limits: { usd: '0.05' } },
    ]);
    bursar.advance(600);
    await tenant.decide((await tenant.actions())[0]);
    expect(await go(graph(), { state, delegates })).toMatchObject({ status: 'succeeded', output: 'Refunded.' });
    expect([effects.length, await runs()]).toMatchObject([
      1,
      [
        { status: 'succeeded', settled_usd: '0.0145' },
        { status: 'succeeded', settled_usd: '0.013' },
      ],
    ]);
  });

  test('parallel approvals inside agent tools survive restarts, and are charged to child and parent', async () => {
    const { tenant, go, runs, refund, effects } = await setUp();
    const graph = () => {
      const clerk = new Agent({ name: 'clerk', model, instructions: 'clerk', tools: [refund()] });
      return new Agent({ name: 'lead', model, tools: [clerk.asTool({ toolName: 'ask_clerk' })] });
    };
    openai.reply = (request) => {
      if (openai.toolResults(request).length > 0) return says(openai.toolResults(request).join(' + '));
      if (request.instructions === 'clerk') return calls(refundOf(request.input[0].content));
      return calls(['ask_clerk', { input: 'a' }], ['ask_clerk', { input: 'b' }]);
    };
    const first = await go(graph());
    const { a, b } = Object.fromEntries(
      (await tenant.actions()).map((action) => [action.arguments.payment_id, action]),
    );
    await tenant.decide(b);
    const second = await go(graph(), { state: first.state });
    expect([first.actionIds.length, second.actionIds, effects]).toMatchObject([2, [a.id], [{ payment_id: 'b' }]]);
    await tenant.decide(a, 'reject');
    expect((await go(graph(), { state: second.state })).output).toMatch(/^done 1 \+ Rejected: /);
    const [root, ...children] = await runs();
    expect([root.settled_usd, effects.length]).toEqual(['0.019', 1]);
    expect(children.map(({ status, settled_usd }) => `${status} ${settled_usd}`).toSorted()).toEqual([
      'succeeded 0.003',
      'succeeded 0.013',
    ]);
  });

  test('an agent tool that asks for approval starts only once approved', async () => {
    const ask_clerk = { decision: 'approve', role: 'finance', schema: { properties: { input: { type: 'string' } } } };
    const { tenant, go } = await setUp({ ask_clerk });
    const clerk = new Agent({ name: 'clerk', model }).asTool({ toolName: 'ask_clerk', needsApproval: true });
    const lead = new Agent({ name: 'lead', model, tools: [clerk] });
    openai.replies.push(calls(['ask_clerk', { input: 'a' }]), says('Filed.'), says('Done.'));
    const { state } = await go(lead);
    expect(openai.requests).toHaveLength(1);
    await tenant.decide((await tenant.actions())[0]);
    await go(lead, { state });
    expect(openai.toolResults()).toEqual(['Filed.']);
  });

  test.each([false, true])(
    'an agent tool that runs out is stopped, and its caller is told so (models only: %s)',
    async (modelsOnly) => {
      const { go, runs, lookup, runnerFor } = await setUp();
      // A Model object, which the runner's provider never sees.
      const held = await runnerFor().config.modelProvider.getModel(model);
      const clerk = new Agent({ name: 'clerk', model: held, tools: [lookup()] }).asTool({ toolName: 'ask_clerk' });
      openai.replies.push(calls(['ask_clerk', { input: 'a' }]), calls(LOOKUP), says('It ran out.'));
      await go(new Agent({ name: 'lead', model, tools: [clerk] }), {
        modelsOnly,
        delegates: { clerk: { limits: { model_calls: 1 } } },
      });
      expect(openai.toolResults()[0]).toMatch(/^Stopped: The budget "run.model_calls".*Do not ask it again/);
      expect(await runs()).toMatchObject([{ status: 'succeeded' }, { status: 'failed', settled: { model_calls: 1 } }]);
    },
  );

  test('an agent that a guardrail runs is charged too, and outside a guarded run nothing changes', async () => {
    const { go, runs, runnerFor, refund, effects } = await setUp();
    const runner = runnerFor();
    const execute = async () => ({
      tripwireTriggered: (await runner.run(new Agent({ name: 'judge', model }), 'Fine?')).finalOutput !== 'Yes.',
    });
    const agent = new Agent({
      name: 'lead',
      model,
      tools: [refund()],
      inputGuardrails: [{ name: 'judge', runInParallel: false, execute }],
    });
    openai.replies.push(says('Yes.'), says('Hello.'), says('Yes.'), calls(refundOf('a')), says('Unguarded.'));
    await go(agent, { runner });
    expect((await runner.run(agent, 'Help.')).finalOutput).toBe('Unguarded.');
    expect([effects.length, await runs()]).toMatchObject([1, [{ settled_usd: '0.003' }, { agent: 'judge' }]]);
  });

  test('a step that is run again repeats no effect of a child that it had finished', async () => {
    const { tenant, go, lookup, effects } = await setUp();
    const agent = new Agent({
      name: 'triage',
      model,
      handoffs: [new Agent({ name: 'orders', model, tools: [lookup()] })],
    });
    const options = { runId: (await tenant.startRun()).id, stepId: '0' };
    const turns = [calls(['transfer_to_orders', {}]), calls(LOOKUP), says('Found.')];
    openai.replies.push(...turns, ...turns);
    await go(agent, options);
    expect([(await go(agent, options)).output, effects.length, openai.toolResults().at(-1)]).toEqual([
      'Found.',
      1,
      'done 1',
    ]);
  });

  test("an MCP server's tools need policy and approval, and its errors are not successes", async () => {
    const { tenant, go } = await setUp();
    const called = [];
    const inputSchema = { type: 'object', properties: { path: { type: 'string' } }, required: ['path'] };
    // A stand-in for the SDK's MCP client.
    const files = {
      name: 'files',
      listTools: async () => ['read', 'write', 'wipe'].map((name) => ({ name, inputSchema })),
      callTool: async (name) =>
        Object.assign([{ type: 'text', text: `${name} ${called.push(name)}` }], { isError: name === 'read' }),
    };
    const agent = new Agent({ name: 'filer', model, mcpServers: [files] });
    const { read, write } = (await draftPolicy(agent)).tools;
    await tenant.putPolicy({
      ...POLICY,
      tools: { read: { ...read, decision: 'allow' }, write: { ...write, role: 'finance' } },
    });
    openai.replies.push(calls(...['read', 'write', 'wipe'].map((name) => [name, { path: 'a' }])), says('Done.'));
    const { state } = await go(agent);
    await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
    await go(agent, { state });
    expect(called).toEqual(['read', 'write']);
    expect(Object.fromEntries((await tenant.actions()).map((action) => [action.tool, action.state]))).toEqual({
      read: 'failed',
      write: 'succeeded',
    });
    expect(JSON.stringify(openai.toolResults())).toMatch(/(?=.*Failed.*read 1)(?=.*not listed in policy)/);
  });

  test("with models only, tools and their own approvals are the SDK's", async () => {
    const { tenant, go, runnerFor, effects, refund, runs } = await setUp();
    const agent = new Agent({
      name: 'lead',
      model,
      tools: [{ ...refund(), name: 'unlisted', needsApproval: async () => true }],
    });
    openai.replies.push(calls(['unlisted', REFUND]), says('Done.'));
    const { state, result } = await go(agent, { modelsOnly: true });
    result.state.approve(result.interruptions[0]);
    await runGuarded(agent, result.state, { bursar: tenant.service, runner: runnerFor(), modelsOnly: true, state });
    expect([effects.length, await tenant.actions(), await runs()]).toMatchObject([1, [], [{ settled_usd: '0.003' }]]);
  });

  test('a model call and an allowed tool call each take two round trips', async () => {
    const { tenant, go, lookup } = await setUp();
    const asked = [];
    const counting = new Proxy(tenant.service, { get: (service, name) => (asked.push(name), service[name]) });
    openai.replies.push(calls(LOOKUP), says('Done.'));
    await go(new Agent({ name: 'lead', model, tools: [lookup()] }), { bursar: counting });
    expect(asked.join(' ')).toBe('startRun reserve settle propose reportOutcome reserve settle finishRun');
  });

  test('an image is reserved by allowance, not by its bytes', async () => {
    const { tenant, runnerFor, holds } = await setUp();
    const content = [{ type: 'input_image', image: `data:image/png;base64,${'A'.repeat(1e6)}` }];
    openai.replies.push(says('A cat.'));
    await runGuarded(new Agent({ name: 'lead', model }), [{ role: 'user', content }], {
      bursar: tenant.service,
      runner: runnerFor(),
    });
    expect(Math.round((await holds())[0].estimate.tokens / 1000)).toBe(21);
  });

  test("an agent that names no model is priced by its provider's default", async () => {
    const { go, holds } = await setUp();
    openai.replies.push(says('Hi.'));
    await go(new Agent({ name: 'lead' }));
    expect(await holds()).toMatchObject([{ state: 'settled', model: openai.requests[0].model }]);
  });

  test('a resumed tool gets the saved context, and the arguments that a person edited', async () => {
    const { tenant, go } = await setUp();
    const execute = ({ amount_minor }, { context }) => `${amount_minor} for ${context.user}`;
    const parameters = z.object({
      payment_id: z.string(),
      amount_minor: z.number(),
      currency: z.string(),
      reason: z.string(),
    });
    const agent = new Agent({
      name: 'lead',
      model,
      tools: [tool({ name: 'refund', description: '', parameters, execute })],
    });
    openai.replies.push(calls(refundOf('a')), says('Done.'));
    const { state } = await go(agent, { context: { user: 'u_1' } });
    const [{ id, hash, arguments: proposed }] = await tenant.actions();
    await tenant.decide(
      await tenant.finance2.editAction({ action_id: id, hash, arguments: { ...proposed, amount_minor: 5 } }),
    );
    await go(agent, { state });
    expect(JSON.parse(openai.toolResults()[0])).toMatchObject({ arguments: { amount_minor: 5 }, result: '5 for u_1' });
  });

  test('a run that cannot wait says why, and leaves nothing to approve', async () => {
    const { tenant, go, refund, runnerFor } = await setUp();
    const clerk = new Agent({ name: 'clerk', model, tools: [refund()] });
    openai.replies.push(calls(refundOf('a')), calls(refundOf('b')));
    const context = {};
    context.self = context;
    await expect(go(clerk, { context })).rejects.toThrow('its context is not JSON');
    const inputGuardrails = [{ name: 'asks', runInParallel: false, execute: () => runnerFor().run(clerk, 'Help.') }];
    await expect(go(new Agent({ name: 'lead', model, inputGuardrails }))).rejects.toThrow('"refund" needs approval');
    await expect(go(clerk, { state: '{}' })).rejects.toThrow('`state` must be');
    expect((await tenant.actions()).map(({ state }) => state)).toEqual(['canceled', 'canceled']);
  });

  test('a drafted policy accepts optional and nullable arguments', async () => {
    const { tenant, go } = await setUp();
    const filters = z.array(z.object({ tag: z.string().optional() }));
    const parameters = z.object({ page: z.number().optional(), after: z.string().nullable(), filters });
    const search = tool({ name: 'search', description: '', parameters, execute: (args) => args });
    const agent = new Agent({ name: 'lead', model, tools: [search] });
    const { schema } = (await draftPolicy(agent)).tools.search;
    await tenant.putPolicy({ ...POLICY, tools: { search: { decision: 'allow', schema } } });
    openai.replies.push(calls(['search', { page: null, after: null, filters: [{ tag: null }] }]), says('Done.'));
    await go(agent);
    expect([schema.required, openai.toolResults()]).toEqual([['filters'], ['{"after":null,"filters":[{}]}']]);
  });

  test.each([false, true])(
    'an agent tool that fails after an effect is not to be asked again (approved: %s)',
    async (needsApproval) => {
      const ask_clerk = { decision: 'approve', role: 'finance', schema: { properties: { input: { type: 'string' } } } };
      const { tenant, go, lookup } = await setUp({ ask_clerk });
      const clerk = new Agent({ name: 'clerk', model, tools: [lookup()] }).asTool({
        toolName: 'ask_clerk',
        needsApproval,
      });
      const lead = new Agent({ name: 'lead', model, tools: [clerk] });
      openai.replies.push(calls(['ask_clerk', { input: 'a' }]), calls(LOOKUP), { status: 400 }, says('Sorry.'));
      const { state } = await go(lead);
      if (needsApproval) await tenant.decide((await tenant.actions())[0]).then(() => go(lead, { state }));
      expect(openai.toolResults()[0]).toMatch(/^Stopped: It failed.*Do not ask it again/);
    },
  );

  test('a call that is aborted before it is sent is released', async () => {
    const { tenant, go, holds } = await setUp();
    const stop = new AbortController();
    const reserve = (request) => tenant.service.reserve(request).finally(() => stop.abort());
    const options = { bursar: { ...tenant.service, reserve }, signal: stop.signal };
    await expect(go(new Agent({ name: 'lead', model }), options)).rejects.toThrow('aborted');
    expect([await holds(), openai.requests]).toMatchObject([[{ state: 'released' }], []]);
  });

  test('a rate limit is retried under a new hold, streamed or not', async () => {
    const { go, start, holds } = await streaming(true, [{ status: 429 }, says('One.'), { status: 429 }, says('Two.')]);
    const outcomes = [await go(new Agent({ name: 'lead', model })), await (await start()).outcome];
    expect(outcomes.map(({ output }) => output)).toEqual(['One.', 'Two.']);
    expect((await holds()).map(({ state }) => state)).toEqual(['released', 'settled', 'released', 'settled']);
  });

  async function streaming(useResponses, replies, options) {
    const parts = await setUp();
    openai.replies.push(...replies);
    const agent = new Agent({ name: 'lead', model, tools: [parts.lookup(), parts.refund()] });
    const start = (more) =>
      streamGuarded(agent, 'Help.', {
        bursar: parts.tenant.service,
        runner: parts.runnerFor(useResponses),
        ...options,
        ...more,
      });
    const read = async ({ stream }) => {
      let text = '';
      for await (const delta of stream.toTextStream()) text += delta;
      return text;
    };
    return { ...parts, start, read };
  }

  test.each([true, false])(
    'a stream is settled at its usage, and waits for approval (Responses: %s)',
    async (useResponses) => {
      const usage = { prompt_tokens: 6000, completion_tokens: 1000 };
      const { tenant, start, read, holds, effects } = await streaming(useResponses, [
        calls(refundOf('a')),
        says('Refunded.', { usage }),
      ]);
      const { state } = await (await start()).outcome;
      await tenant.decide((await tenant.actions())[0]);
      const resumed = await start({ state });
      expect([await read(resumed), (await resumed.outcome).status, effects.length]).toEqual([
        'Refunded.',
        'succeeded',
        1,
      ]);
      expect((await holds()).map(({ usd }) => usd)).toEqual(['0.0015', '0.011']);
    },
  );

  test('a denial during a stream reaches whoever reads only its text', async () => {
    const { start, read } = await streaming(true, [calls(LOOKUP)], { limits: { model_calls: 1 } });
    expect(await refusal(read(await start()))).toMatchObject({ budget: 'run.model_calls' });
  });

  test.each([
    ['drops', true, says('Hel', { drops: true }), { state: 'unknown' }],
    ['drops', false, says('Hel', { drops: true }), { state: 'unknown' }],
    ['has an unpriced tier', false, says('Hi.', { service_tier: 'ultrafast' }), { state: 'unknown' }],
    ['is turned away', true, { status: 400 }, { state: 'released' }],
    ['reaches its cap', true, says('Hel', { isCutOff: true }), { state: 'settled', usd: '0.0015' }],
  ])('a stream that %s is never free by mistake (Responses: %s)', async (_name, useResponses, reply, hold) => {
    const { start, holds } = await streaming(useResponses, [reply]);
    await (await start()).outcome.catch(() => {});
    expect(await holds()).toMatchObject([hold]);
  });

  test('hanging up leaves the hold unknown, and the run failed', async () => {
    const { start, holds, runs } = await streaming(true, [says('Hel', { before: () => new Promise(() => {}) })]);
    const { stream, outcome } = await start();
    for await (const event of stream) if (event.data?.type === 'output_text_delta') break;
    await expect(outcome).rejects.toThrow('canceled');
    expect([await holds(), await runs()]).toMatchObject([[{ state: 'unknown' }], [{ status: 'failed' }]]);
  });

  test.each([true, false])(
    'an answer that the budget cut short is an error that names it (Responses: %s)',
    async (useResponses) => {
      const { go, runnerFor } = await setUp();
      openai.reply = (request) => {
        const completion_tokens = request.max_output_tokens ?? request.max_tokens;
        return says('Hel', { isCutOff: true, usage: { prompt_tokens: 10, completion_tokens } });
      };
      const asking = go(new Agent({ name: 'lead', model }), {
        runner: runnerFor(useResponses),
        limits: { usd: '0.01' },
      });
      expect(await refusal(asking)).toMatchObject({ budget: 'run.usd' });
    },
  );
});
