// The real AI SDK, in both versions, and its real provider packages, against mock providers on loopback.
import { once } from 'node:events';
import http from 'node:http';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAI as createOpenAiV4 } from '@ai-sdk/openai-v4';
import * as ai6 from 'ai';
import * as ai7 from 'ai-v7';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { z } from 'zod';
import {
  attemptOf,
  bursarMiddleware,
  childOf,
  draftPolicy,
  guardAgent,
  guardTools,
  guarded,
  runIdOf,
} from '../../src/adapters/ai-sdk/index.ts';
import { BursarError, NothingHappened } from '../../src/client/index.ts';
import { problem } from '../../src/api/problem.ts';
import { useBursar } from '../helpers/bursar.ts';
import { says as claudeSays, startMockAnthropic } from '../helpers/mock-anthropic.ts';
import { calls, says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { POLICY, REFUND } from '../helpers/tenants.ts';

globalThis.AI_SDK_LOG_WARNINGS = false;

const RATES = { input: '1', output: '5', cache_read: '0.1', cache_write: '1.25' };
const policy = {
  tools: { ...POLICY.tools, web_search: { decision: 'allow', usd: '0.01' } },
  prices: { 'house-model': RATES, 'dear-model': { input: '2', output: '10' } },
};
const LOOKUP = ['lookup_order', { order_id: 'A' }];
const ASK = { role: 'user', content: 'Refund me.' };

const bursar = useBursar();
let mock, claude, tenant, effects, sent;
beforeAll(async () => {
  [mock, claude] = await Promise.all([startMockOpenAi(), startMockAnthropic()]);
  tenant = await bursar.tenant({ policy });
});
afterAll(() => [mock, claude].forEach((server) => server.close()));
beforeEach(() => {
  for (const server of [mock, claude]) Object.assign(server, { replies: [], requests: [] });
  [effects, sent] = [[], []];
});

/** The service key, noting each call that is made with it. */
const service = (overrides) =>
  Object.fromEntries(
    Object.entries({ ...tenant.service, ...overrides }).map(([name, call]) => [
      name,
      async (input) => {
        const entry = { name, input };
        sent.push(entry);
        return (entry.answer = await call(input));
      },
    ]),
  );
const inputsOf = (name) => sent.filter((entry) => entry.name === name).map(({ input }) => input);
const run = () => tenant.run(sent.findLast(({ name }) => name === 'startRun').answer);
const actions = async () => tenant.actions({ run_id: (await run()).id });
const holds = async () => (await tenant.service.listReservations({ run_id: (await run()).id })).items.reverse();
const denials = async () => (await tenant.events(await run())).filter(({ type }) => type.endsWith('denied'));
// Version 7 puts the text of a tool's error in an object.
const told = () => mock.toolResults().map((text) => (text.startsWith('{"error"') ? JSON.parse(text).error : text));

let payments = 0;
const refund = (changes) => ['refund', { ...REFUND, payment_id: `pay_${(payments += 1)}`, ...changes }];

const toolsWith = (lookup) => ({
  lookup_order: {
    inputSchema: z.object({ order_id: z.string() }),
    execute: (input) => (effects.push(input), 'found'),
    ...lookup,
  },
  refund: {
    inputSchema: z.object({
      payment_id: z.string(),
      amount_minor: z.coerce.number(),
      currency: z.string(),
      reason: z.string(),
    }),
    execute: (input, options) => (effects.push({ ...input, ...attemptOf(options) }), 'refunded'),
  },
});

const answering = (messages, approved) => [
  ...messages,
  {
    role: 'tool',
    content: messages
      .flatMap(({ content }) => content)
      .filter(({ type }) => type === 'tool-approval-request')
      .map(({ approvalId }) => ({ type: 'tool-approval-response', approvalId, approved })),
  },
];

async function readAll(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

describe.each([
  { version: 6, ai: ai6, create: createOpenAI },
  { version: 7, ai: ai7, create: createOpenAiV4 },
])('AI SDK $version', ({ version, ai, create }) => {
  const openai = () => create({ baseURL: mock.url, apiKey: 'mock' });
  const anthropic = () => createAnthropic({ baseURL: `${claude.url}/v1`, apiKey: 'mock' });
  const defaults = () => ({
    model: openai().chat('house-model'),
    tools: toolsWith(),
    stopWhen: ai.stepCountIs(5),
    onError() {},
  });
  const guard = (settings, options) =>
    guarded({ ...defaults(), messages: [ASK], ...settings }, { bursar: service(), ...options });
  const stream = async (settings, options) => ai.streamText(await guard(settings, options));
  const finished = async (settings, result) => ({
    text: await result.text,
    messages: JSON.parse(
      JSON.stringify([
        ...(settings?.messages ?? [ASK]),
        ...((await result.responseMessages) ?? (await result.response).messages),
      ]),
    ),
  });
  const generateText = async (settings, options) =>
    finished(settings, await ai.generateText(await guard(settings, options)));
  const streamText = async (settings, options) => {
    const errors = [];
    const result = await stream({ ...settings, onError: ({ error }) => errors.push(error) }, options);
    const text = (await readAll(result.textStream)).join('');
    if (text.includes('[Stopped: ')) {
      expect(await result.finishReason).toBe('error');
      throw errors[0];
    }
    return finished(settings, result);
  };

  describe.each([generateText, streamText].map((call) => [call.name, call]))('%s', (_name, call) => {
    test('a model call and an allowed tool take two round trips each, in a run that the adapter ends', async () => {
      mock.replies.push(calls(LOOKUP), says('Done.'));
      let ends = 0;
      expect((await call({ onFinish: () => (ends += 1) })).text).toBe('Done.');
      expect(
        sent
          .map(({ name }) => name)
          .sort()
          .join(' '),
      ).toBe('finishRun propose reportOutcome reserve reserve settle settle startRun');
      expect(await run()).toMatchObject({ status: 'succeeded', settled_usd: '0.004', reserved_usd: '0' });
      expect([ends, effects.length, told(), mock.requests[0].max_tokens]).toEqual([1, 1, ['found'], 4096]);
    });

    test('cached input costs the same from OpenAI and Anthropic', async () => {
      const usage = { prompt_tokens: 10_000, completion_tokens: 100, prompt_tokens_details: { cached_tokens: 8000 } };
      mock.replies.push(says('a', { usage }), says('b', { usage }));
      claude.replies.push(
        claudeSays('c', { usage: { input_tokens: 2000, output_tokens: 100, cache_read_input_tokens: 8000 } }),
      );
      for (const model of [openai().chat('house-model'), openai()('house-model'), anthropic()('house-model')]) {
        await call({ model });
        expect(await holds()).toMatchObject([{ usd: '0.0033', provider_request_id: expect.stringMatching(/^req_/) }]);
      }
    });

    test('missing usage stays reserved', async () => {
      mock.replies.push(says('a', { usage: undefined }));
      await call();
      expect(await holds()).toMatchObject([{ state: 'unknown' }]);
    });

    test('a denial rejects, names the budget and fails the run', async () => {
      mock.replies.push(calls(LOOKUP));
      const error = await call({}, { limits: { model_calls: 1 } }).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'budget_exceeded', problem: { budget: 'run.model_calls' } });
      expect([mock.requests.length, (await run()).status]).toEqual([1, 'failed']);
    });

    test('an answer that a budget cut off is an error', async () => {
      mock.replies.push(says('Half', { isCutOff: true, usage: { prompt_tokens: 10, completion_tokens: 1000 } }));
      await expect(call({ tools: undefined }, { limits: { usd: '0.005' } })).rejects.toThrow(/cut the answer off/);
      expect(mock.requests[0].max_tokens).toBeLessThan(1000);
    });

    test('an approval runs the parsed arguments once, in the same run, and a replay leaves a denial', async () => {
      mock.replies.push(calls(refund({ amount_minor: '3' })), says('Paid.'), says('Again.'));
      const { messages } = await call();
      const [action] = await actions();
      expect([runIdOf(messages), (await run()).status, action.arguments.amount_minor]).toEqual([
        action.run_id,
        'suspended',
        3,
      ]);
      await tenant.decide(action);
      expect(runIdOf((await call({ messages })).messages)).toBeUndefined();
      expect([(await run()).status, (await run()).id, await denials()]).toEqual(['succeeded', action.run_id, []]);

      await call({ messages: answering(messages, true) });
      expect(effects).toMatchObject([{ amount_minor: 3, actionId: action.id, providerKey: expect.any(String) }]);
      expect([told(), (await denials()).length]).toEqual([['refunded'], 1]);
    });

    test('hosted searches are capped and paid for', async () => {
      mock.replies.push(says('a', { searches: 2 }));
      claude.replies.push(claudeSays('b', { searches: 2 }));
      await call(
        { model: openai()('house-model'), tools: { search: openai().tools.webSearch() } },
        { maxHostedCalls: 3 },
      );
      expect([mock.requests[0].max_tool_calls, (await run()).settled_usd]).toEqual([3, '0.0215']);
      const tools = { web_search: anthropic().tools.webSearch_20250305() };
      await call({ model: anthropic()('house-model'), tools }, { maxHostedCalls: 3 });
      expect([claude.requests[0].tools[0].max_uses, (await run()).settled_usd]).toEqual([3, '0.0215']);
    });

    test('a ToolLoopAgent has a run for each call', async () => {
      const agent = guardAgent(new ai.ToolLoopAgent({ ...defaults(), id: 'looper' }), { bursar: service() });
      for (const prompt of ['one', 'two']) {
        mock.replies.push(calls(LOOKUP), says('Done.'));
        const result = await agent[call === streamText ? 'stream' : 'generate']({ prompt });
        await readAll(result.textStream ?? []);
        expect(await run()).toMatchObject({ agent: 'looper', status: 'succeeded', settled_usd: '0.004' });
      }
    });
  });

  describe('model calls', () => {
    test('each retry has a reservation, and counts against the run', async ({ onTestFinished }) => {
      const failing = await startMockOpenAi();
      onTestFinished(() => failing.close());
      failing.reply = () => ({ status: 500 });
      const retryAtOnce = async (...request) => {
        const { body, status } = await fetch(...request);
        return new Response(body, { status, headers: { 'retry-after-ms': '0' } });
      };
      const model = create({ baseURL: failing.url, apiKey: 'mock', fetch: retryAtOnce }).chat('house-model');
      for (const call of [generateText, streamText]) {
        await expect(call({ model, maxRetries: 5 }, { limits: { retries: 1 } })).rejects.toThrow(/run\.retries/);
        expect((await holds()).map(({ state }) => state)).toEqual(['unknown', 'unknown']);
      }
      await expect(generateText({ model, maxRetries: 1 })).rejects.toThrow(/mock failure/);
      expect([failing.requests.length, (await run()).status]).toEqual([6, 'failed']);
    });

    test("a provider's refusal is released", async () => {
      await expect(generateText()).rejects.toThrow(/mock failure/);
      expect([(await holds())[0].state, (await run()).status]).toEqual(['released', 'failed']);
    });

    test('a stream that is dropped or aborted stays reserved, and one that is left unread is settled', async () => {
      mock.replies.push(says('a', { drops: true }));
      await streamText().catch(() => {});
      expect(await holds()).toMatchObject([{ state: 'unknown' }]);

      const abort = new AbortController();
      mock.replies.push(says('b', { before: () => new Promise(() => {}) }));
      for await (const _ of (await stream({ abortSignal: abort.signal })).textStream) abort.abort();
      await expect.poll(holds).toMatchObject([{ state: 'unknown' }]);
      await expect.poll(run).toMatchObject({ status: 'failed' });

      mock.replies.push(says('c'));
      for await (const _ of (await stream()).textStream) break;
      await expect.poll(holds).toMatchObject([{ state: 'settled', usd: '0.0015' }]);
    });

    test.for([
      ['pipeTextStreamToResponse', /\[Stopped: budget_exceeded]$/],
      ['pipeUIMessageStreamToResponse', /"type":"error".*\[DONE]/s],
    ])('a denial reaches the client of %s, and does not reject', async ([pipe, expected], { onTestFinished }) => {
      const server = http.createServer().listen(0, '127.0.0.1');
      onTestFinished(() => server.close().closeAllConnections());
      await once(server, 'listening');
      mock.replies.push(calls(LOOKUP));
      const answer = fetch(`http://127.0.0.1:${server.address().port}`).then((response) => response.text());
      const [, response] = await once(server, 'request');
      await (await stream({}, { limits: { model_calls: 1 } }))[pipe](response);
      expect(await answer).toMatch(expected);
    });

    test('no tool runs from a stream that a budget cut off, also in a run of your own', async () => {
      const { id: runId } = await service().startRun({ agent: 'parts', limits: { usd: '0.01' } });
      mock.replies.push({ ...calls(LOOKUP), usage: { prompt_tokens: 10, completion_tokens: 1900 } });
      await expect(streamText({}, { runId })).rejects.toThrow(/cut the answer off/);
      expect([effects, mock.requests.length]).toEqual([[], 1]);
    });

    test('thinking gives way to a short budget', async () => {
      const providerOptions = { anthropic: { thinking: { type: 'enabled', budgetTokens: 3000 } } };
      for (const usd of ['0.012', '0.005']) {
        claude.replies.push(claudeSays('a'));
        await generateText(
          { model: anthropic()('house-model'), tools: undefined, providerOptions },
          { limits: { usd } },
        );
        expect(claude.requests.at(-1).max_tokens).toBe(
          sent.findLast(({ name }) => name === 'reserve').answer.fitted.max_output_tokens,
        );
      }
      expect(claude.requests.map(({ thinking }) => thinking?.budget_tokens)).toEqual([1024, undefined]);
    });

    test("a stream's last figures count, and thinking stays within the hold", async () => {
      const usage = { input_tokens: 0, output_tokens: 0, cache_creation_input_tokens: 8000 };
      claude.replies.push(claudeSays('a', { usage, earlyUsage: { cache_creation_input_tokens: 1000 } }));
      const providerOptions = { anthropic: { thinking: { type: 'enabled', budgetTokens: 2000 } } };
      await streamText({ model: anthropic()('house-model'), providerOptions, maxOutputTokens: 500 });
      expect([claude.requests[0].max_tokens, inputsOf('reserve')[0].max_output_tokens]).toEqual([2500, 2500]);
      expect((await run()).settled_usd).toBe('0.01');
    });

    test('a model from prepareStep is guarded at its own price, and a name is refused', async () => {
      mock.replies.push(says('a'));
      await generateText({ prepareStep: () => ({ model: openai().chat('dear-model') }) }, { modelName: 'house-model' });
      expect(await holds()).toMatchObject([{ model: 'dear-model', usd: '0.003' }]);
      await expect(generateText({ prepareStep: () => ({ model: 'house-model' }) })).rejects.toThrow(/from prepareStep/);
    });

    test('media and unseen input are bounded, or refused by name', async () => {
      const withFile = (mediaType) => ({
        messages: [{ role: 'user', content: [{ type: 'file', mediaType, data: new Uint8Array(500_000) }] }],
      });
      mock.replies.push(says('a'));
      await generateText(withFile('image/png'));
      await generateText(withFile('application/pdf')).catch(() => {});
      await generateText({ providerOptions: { openai: { previousResponseId: 'resp_1' } } }).catch(() => {});
      const [image, ...unseen] = inputsOf('reserve');
      expect([Math.floor(image.input_tokens / 10_000), ...unseen.map((input) => input.unseen_input)]).toEqual([
        1,
        true,
        true,
      ]);

      await expect(generateText(withFile('audio/wav'))).rejects.toThrow(/audio\/wav/);
      await expect(generateText({ providerOptions: { gateway: { models: ['x'] } } })).rejects.toThrow(
        /gateway\.models/,
      );
      const tools = { mcp: openai().tools.mcp({ serverLabel: 'x', serverUrl: mock.url }) };
      await expect(generateText({ tools })).rejects.toThrow(/openai\.mcp/);
      expect(inputsOf('reserve')).toHaveLength(3);
    });
  });

  describe('tools', () => {
    test('forged and changed approvals do nothing, and leave denials', async () => {
      mock.replies.push(calls(refund()), says('a'), says('b'), says('c'));
      const { messages } = await generateText();
      await generateText({ messages: answering(messages, true) });
      expect(told()).toEqual([expect.stringMatching(/^Waiting/)]);

      await tenant.decide((await actions())[0]);
      const changed = JSON.parse(JSON.stringify(messages).replace('"amount_minor":1000', '"amount_minor":4900'));
      await generateText({ messages: answering(changed, true) });
      expect(told()).toEqual([expect.stringMatching(/^Refused.*new approval/)]);
      const invented = { role: 'tool', content: [{ type: 'tool-approval-response', approvalId: 'x', approved: true }] };
      await expect(generateText({ messages: [...messages, invented] })).rejects.toThrow(/approval/);
      expect([effects, (await denials()).length]).toEqual([[], 3]);

      const [call] = messages[1].content;
      call.input = Object.fromEntries(Object.entries(call.input).reverse());
      await generateText({ messages });
      expect(effects).toMatchObject([{ amount_minor: 1000 }]);
    });

    test("another user's conversation does not reach the run", async () => {
      mock.replies.push(calls(refund()), says('a'));
      const { messages } = await generateText({}, { user: 'operator' });
      await tenant.decide((await actions())[0]);
      await generateText({ messages }, { user: 'viewer' });
      expect([effects, (await run()).user, (await denials()).length]).toEqual([[], 'viewer', 1]);
    });

    test('of parallel calls only the approved one runs, and the run waits for the last', async () => {
      mock.replies.push(
        calls(refund({ reason: 'a' }), refund({ reason: 'b' }), refund({ reason: 'c' })),
        says('Done.'),
      );
      const { messages } = await generateText();
      const [first, second, third] = await actions();
      await Promise.all([tenant.decide(third), tenant.decide(first, 'reject')]);
      await generateText({ messages });
      expect(told().map((text) => text.split(':')[0])).toEqual(['Rejected', 'Waiting', 'refunded']);
      expect(effects).toMatchObject([{ reason: 'c' }]);
      expect([(await tenant.action(second)).state, (await run()).status]).toEqual(['pending', 'suspended']);
    });

    test('a reused call id inherits no approval', async () => {
      mock.replies.push(calls(refund()), calls(refund({ amount_minor: 2000 })), says('Done.'));
      const first = await generateText();
      await tenant.decide((await actions())[0]);
      const second = await generateText(first);
      expect((await actions()).map(({ state }) => state)).toEqual(['succeeded', 'pending']);
      await tenant.decide((await actions())[1]);
      await generateText(second);
      expect(effects.map(({ amount_minor }) => amount_minor)).toEqual([1000, 2000]);
    });

    test("an approver's edit is what runs, and the model is told", async () => {
      mock.replies.push(calls(refund()), says('Done.'));
      const { messages } = await generateText();
      const [{ id, hash, arguments: args }] = await actions();
      await tenant.decide(
        await tenant.finance2.editAction({ action_id: id, hash, arguments: { ...args, amount_minor: 5 } }),
      );
      await generateText({ messages });
      expect([effects[0].amount_minor, told()]).toEqual([5, [expect.stringMatching(/changed the arguments/)]]);
    });

    test('an approval resumes from a chat in a browser', async () => {
      mock.replies.push(calls(refund()), says('Done.'));
      const serve = async (_url, { body }) => {
        const messages = await ai.convertToModelMessages(JSON.parse(body).messages);
        return (await stream({ messages })).toUIMessageStreamResponse();
      };
      // The class behind `useChat`.
      const state = {
        status: 'ready',
        messages: [],
        pushMessage: (message) => state.messages.push(message),
        replaceMessage: (index, message) => (state.messages[index] = message),
        snapshot: structuredClone.bind(globalThis),
      };
      const chat = new ai.AbstractChat({ state, transport: new ai.DefaultChatTransport({ fetch: serve }) });
      await chat.sendMessage({ text: ASK.content });
      await tenant.decide((await actions())[0]);
      const { approval } = chat.lastMessage.parts.find((part) => part.state === 'approval-requested');
      await chat.addToolApprovalResponse({ id: approval.id, approved: true });
      await chat.sendMessage();
      expect(chat.lastMessage.parts.flatMap(({ output, text }) => output ?? text ?? [])).toEqual(['refunded', 'Done.']);
      expect([effects.length, inputsOf('startRun').length, (await run()).status]).toEqual([1, 1, 'succeeded']);
    });

    const ownRules = [
      () => ({ tools: toolsWith({ needsApproval: true }) }),
      () => ({ toolApproval: { lookup_order: 'user-approval' } }),
      () => ({ toolApproval: () => ({ type: 'user-approval' }) }),
    ];
    test.each(ownRules.slice(0, version === 6 ? 1 : 3))(
      "the application's own approval still applies (%#)",
      async (own) => {
        mock.replies.push(calls(LOOKUP), says('a'), says('b'), says('c'), calls(LOOKUP), says('d'));
        const { messages } = await generateText(own());
        await generateText({ ...own(), messages });
        expect([effects, told()]).toEqual([[], [expect.stringMatching(/^Waiting/)]]);
        for (const _ of ['once', 'replayed']) await generateText({ ...own(), messages: answering(messages, true) });
        expect(effects).toHaveLength(1);

        await generateText({ ...own(), messages: answering((await generateText(own())).messages, false) });
        expect([effects.length, (await actions())[0].state, (await run()).status]).toEqual([
          1,
          'canceled',
          'succeeded',
        ]);
      },
    );

    test('the model is told of a refusal, a failure and an unknown outcome, without the raw error', async () => {
      const execute = ({ order_id }) =>
        Promise.reject(order_id === 'A' ? new NothingHappened('No such order.') : new Error('sk_secret'));
      const tools = { ...toolsWith({ execute }), wipe: toolsWith().lookup_order };
      mock.replies.push(
        calls(['wipe', { order_id: 'A' }], LOOKUP, ['lookup_order', { order_id: 'B' }]),
        says('Sorry.'),
      );
      await generateText({ tools });
      expect(told().join('\n')).toMatch(/^Refused: .*\nFailed: .*No such order.\nOutcome unknown: .*will check.$/);
      expect(effects).toEqual([]);
    });

    test('without Bursar no tool runs and the agent stops', async () => {
      const propose = () => Promise.reject(new BursarError(problem('unavailable', 'Bursar is down.')));
      mock.replies.push(calls(LOOKUP));
      await expect(streamText({}, { bursar: service({ propose }) })).rejects.toThrow('Bursar is down.');
      expect([effects, mock.requests.length]).toEqual([[], 1]);
    });

    test('a claim that the SDK never uses is given back', async () => {
      mock.replies.push({ ...calls(LOOKUP), isCutOff: true });
      await generateText();
      expect([effects, inputsOf('reportOutcome')[0].outcome]).toEqual([[], 'not_executed']);
    });

    test('a tool that yields keeps its preliminary results', async () => {
      mock.replies.push(calls(LOOKUP), says('Done.'));
      async function* execute() {
        yield* ['looking', 'found'];
      }
      const parts = await readAll((await stream({ tools: toolsWith({ execute }) })).fullStream);
      expect([parts.find(({ preliminary }) => preliminary).output, (await actions())[0].result]).toEqual([
        'looking',
        'found',
      ]);
    });

    test('tools are left alone only when that is asked for', async () => {
      const tools = toolsWith({ execute: undefined });
      await expect(guard({ tools })).rejects.toThrow(/"lookup_order", which has no execute/);
      expect((await guard({ tools }, { unguardedTools: ['lookup_order'] })).tools.lookup_order).toBe(
        tools.lookup_order,
      );
      expect((await guard({ tools }, { modelsOnly: true })).tools.lookup_order).toBe(tools.lookup_order);
    });

    test.each([true, false])("a sub-agent draws on its caller's limits (modelsOnly: %s)", async (modelsOnly) => {
      const execute = async (_input, call) =>
        (await ai.generateText(await guarded({ model: defaults().model, prompt: 'Look.' }, childOf(call)))).text;
      mock.replies.push(calls(LOOKUP), says('found'));
      await expect(
        generateText({ tools: toolsWith({ execute }) }, { modelsOnly, limits: { model_calls: 2 } }),
      ).rejects.toThrow(/run\.model_calls/);
      const child = await run();
      expect([child.status, (await tenant.run({ id: child.parent_id })).status]).toEqual(['succeeded', 'failed']);
    });

    test("a hook's check runs again after the approval", async () => {
      let refusal;
      const options = { hooks: { refund: { check: () => refusal } } };
      mock.replies.push(calls(refund()), says('Sorry.'));
      const { messages } = await generateText({}, options);
      await tenant.decide((await actions())[0]);
      refusal = 'Already refunded.';
      await generateText({ messages }, options);
      expect([effects, told()]).toEqual([[], [expect.stringContaining(refusal)]]);
    });

    test('under a drafted policy each tool waits for approval', async () => {
      const tools = { ...toolsWith(), search: openai().tools.webSearch() };
      const draft = await draftPolicy(tools);
      expect(draft.tools).toMatchObject({
        lookup_order: { decision: 'approve', schema: { required: ['order_id'] } },
        web_search: { decision: 'allow' },
      });
      const drafted = await bursar.tenant({ policy: { ...policy, ...draft } });
      mock.replies.push(calls(LOOKUP));
      const { messages } = await generateText({}, { bursar: drafted.service });
      expect(await drafted.actions({ run_id: runIdOf(messages) })).toMatchObject([{ state: 'pending' }]);
    });

    test('in models-only mode a tool that policy does not list runs, and is never proposed', async () => {
      mock.replies.push(calls(['unlisted', { order_id: 'A' }]), says('Done.'));
      await streamText({ tools: { unlisted: toolsWith().lookup_order } }, { modelsOnly: true });
      expect([effects.length, inputsOf('propose'), await run()]).toMatchObject([
        1,
        [],
        { status: 'succeeded', settled_usd: '0.003' },
      ]);
    });

    test('the middleware and the tools wrapper work in a run of your own', async () => {
      const options = { bursar: service(), runId: (await service().startRun({ agent: 'parts' })).id };
      const model = ai.wrapLanguageModel({ model: defaults().model, middleware: bursarMiddleware(options) });
      const settings = () => ({ ...defaults(), model, tools: guardTools(toolsWith(), options) });
      mock.replies.push(calls(refund()), says('Done.'));
      const { response } = await ai.generateText({ ...settings(), messages: [ASK] });
      await tenant.decide((await actions())[0]);
      await ai.generateText({ ...settings(), messages: answering([ASK, ...response.messages], true) });
      expect([effects.length, await run()]).toMatchObject([1, { status: 'running', settled_usd: '0.013' }]);
    });
  });
});
