// The official clients, through the gateway, to mocks of their providers on loopback.
import { once, EventEmitter } from 'node:events';
import Anthropic from '@anthropic-ai/sdk';
import { createOpenAI } from '@ai-sdk/openai';
import { generateText } from 'ai';
import OpenAI from 'openai';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { startBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { says as claudeSays, startMockAnthropic } from '../helpers/mock-anthropic.ts';
import { says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { freePort } from '../helpers/programs.ts';

const KEY = 'sk-mock-provider-key';
const PRICE = { input: '1', output: '5', cache_read: '0.1', cache_write: '1.25', cache_write_1h: '2' };
const POLICY = {
  prices: {
    house: { ...PRICE, context_tokens: 150_000 },
    // A name of OpenAI's, whose tokenizer Bursar has.
    'gpt-4o': PRICE,
    tiered: { input: '1', output: '5', tiers: [{ above_input_tokens: 200_000, input: '2', output: '5' }] },
  },
  tools: Object.fromEntries(
    ['web_search', 'web_fetch'].map((name) => [name, { decision: 'allow', usd: '0.01', input_tokens: 100 }]),
  ),
};
const ASK = { model: 'house', messages: [{ role: 'user', content: 'Hello.' }] };
const ASK_CLAUDE = { ...ASK, max_tokens: 1000 };
const ASK_RESPONSE = { model: 'house', input: 'Hello.' };
const tokens = (prompt_tokens, completion_tokens, rest) => ({ usage: { prompt_tokens, completion_tokens, ...rest } });
const failure = (call) =>
  call.then(
    (answer) => Promise.reject(new Error(`got ${JSON.stringify(answer)}`)),
    (error) => error,
  );

async function all(stream) {
  const events = [];
  for await (const event of await stream) events.push(event);
  return events;
}

suite('the model gateway', () => {
  let bursar, gpt, claude;
  beforeAll(async () => {
    [gpt, claude] = await Promise.all([startMockOpenAi(), startMockAnthropic()]);
    const upstreams = { openai: { url: gpt.url, key: KEY }, anthropic: { url: claude.url, key: KEY } };
    bursar = await startBursar({ server: { upstreams } });
  });
  beforeEach(() => [gpt, claude].forEach((mock) => Object.assign(mock, { requests: [], replies: [] })));
  afterAll(() => Promise.all([bursar?.close(), gpt?.close(), claude?.close()]));

  const clientsOf = (apiKey, url = bursar.url, maxRetries = 0) => ({
    openai: new OpenAI({ apiKey, maxRetries, baseURL: `${url}/gateway/openai/v1` }),
    anthropic: new Anthropic({ apiKey, maxRetries, baseURL: `${url}/gateway/anthropic` }),
  });

  async function start(limits, policy) {
    const tenant = await bursar.tenant({ policy: { ...POLICY, ...policy } });
    const run = await tenant.startRun({ limits });
    const holds = async () => (await tenant.service.listReservations()).items.reverse();
    const costs = async () => (await holds()).map(({ state, usd }) => (state === 'settled' ? usd : state));
    return { tenant, run, holds, costs, ...clientsOf(run.token) };
  }

  test("a call goes out with a cap and the provider's key, and is in the books when it ends", async () => {
    const { openai, holds, run, tenant } = await start();
    gpt.replies.push(says('Hi.'));
    const answer = await openai.chat.completions.create(ASK, { headers: { cookie: 'a=b', 'openai-project': 'other' } });
    expect([answer.choices[0].message.content, answer._request_id]).toEqual(['Hi.', 'req_1']);
    expect(gpt.requests).toEqual([{ ...ASK, max_completion_tokens: 4096 }]);
    expect(gpt.last.headers.authorization).toBe(`Bearer ${KEY}`);
    expect(JSON.stringify(gpt.last.headers)).not.toMatch(/bursar_run|cookie|other/);
    expect(await holds()).toMatchObject([{ state: 'settled', usd: '0.0015', provider_request_id: 'req_1' }]);
    expect((await tenant.events(run)).at(-1).actor).toBe(`gateway:${run.id}`);
  });

  test('usage of each shape costs the same, zero is free, and missing is unknown', async () => {
    const { openai, anthropic, costs } = await start();
    const cached = says('Hi.', tokens(10_000, 100, { prompt_tokens_details: { cached_tokens: 8000 } }));
    const additive = claudeSays('Hi.', {
      usage: { input_tokens: 2000, cache_read_input_tokens: 8000, output_tokens: 100 },
    });
    gpt.replies.push(cached, cached, cached, says('Hi.', tokens(0, 0)), says('Hi.', { usage: undefined }), {
      body: '<html>',
    });
    claude.replies.push(additive, additive);
    await openai.chat.completions.create(ASK);
    await openai.responses.create(ASK_RESPONSE);
    await all(openai.responses.create({ ...ASK_RESPONSE, stream: true }));
    await anthropic.messages.create(ASK_CLAUDE);
    await anthropic.messages.stream(ASK_CLAUDE).finalMessage();
    for (let call = 0; call < 3; call++) await (await openai.chat.completions.create(ASK).asResponse()).text();
    expect(await costs()).toEqual([...Array(5).fill('0.0033'), '0', 'unknown', 'unknown']);
  });

  test.each([
    [undefined, [1, 1]],
    [{ include_usage: true }, [1, 1, 0]],
  ])(
    'a stream with the options %j is counted, and has only the chunks that it asked for',
    async (stream_options, choices) => {
      const { openai, costs } = await start();
      gpt.replies.push(says('Grüße 👋', tokens(6000, 1000)));
      const chunks = await all(openai.chat.completions.create({ ...ASK, stream: true, stream_options }));
      expect([chunks[0].choices[0].delta.content, chunks.map((chunk) => chunk.choices.length)]).toEqual([
        'Grüße 👋',
        choices,
      ]);
      expect(await costs()).toEqual(['0.011']);
    },
  );

  test("a stream's last figures replace its first", async () => {
    const { anthropic, costs } = await start();
    const usage = { input_tokens: 0, output_tokens: 0, cache_creation_input_tokens: 8000 };
    claude.replies.push(claudeSays('Hi.', { usage, earlyUsage: { cache_creation_input_tokens: 1000 } }));
    await all(anthropic.messages.create({ ...ASK_CLAUDE, stream: true }));
    expect(await costs()).toEqual(['0.01']);
  });

  const STREAMS = {
    chat: ({ openai }, rest) => (
      gpt.replies.push(says('Hi.', rest)),
      openai.chat.completions.create({ ...ASK, stream: true })
    ),
    responses: ({ openai }, rest) => (
      gpt.replies.push(says('Hi.', rest)),
      openai.responses.create({ ...ASK_RESPONSE, stream: true })
    ),
    messages: ({ anthropic }, rest) => (
      claude.replies.push(claudeSays('Hi.', rest)),
      anthropic.messages.create({ ...ASK_CLAUDE, stream: true })
    ),
  };

  test.each(Object.keys(STREAMS))(
    'a %s stream arrives as it is made, and hanging up or breaking is not free',
    async (name) => {
      const parts = await start();
      const client = new EventEmitter();
      const hasLeft = once(client, 'left');
      for await (const _event of await STREAMS[name](parts, { before: () => hasLeft })) break;
      expect(await parts.costs()).toEqual(['reserved']);
      client.emit('left');
      await expect.poll(parts.costs).toEqual(['0.0015']);
      await expect(all(STREAMS[name](parts, { drops: true }))).rejects.toThrow(/terminated|Connection/);
      expect(await parts.costs()).toEqual(['0.0015', 'unknown']);
    },
  );

  test('a running count in a stream that ends early is not taken for the bill', async () => {
    const { openai, costs } = await start();
    const chunk = `data: ${JSON.stringify({ choices: [{ delta: {} }], ...tokens(1000, 100) })}\r\n\r\n`;
    gpt.replies.push({ body: chunk }, { body: `${chunk}data: [DONE]\r\n\r\n` });
    for (let call = 0; call < 2; call++) await all(openai.chat.completions.create({ ...ASK, stream: true }));
    expect(await costs()).toEqual(['unknown', '0.0015']);
  });

  test('early figures in a stream that stops are not taken for the bill', async () => {
    const { openai, anthropic, costs } = await start();
    const stream = (...events) => ({ body: events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('') });
    const usage = { input_tokens: 0, output_tokens: 0 };
    gpt.replies.push(
      stream({ choices: [], usage }),
      stream({ response: { status: 'in_progress', output: [], usage } }),
    );
    claude.replies.push(
      stream(
        { type: 'message_start', message: { usage } },
        { type: 'content_block_start', content_block: { input: { usage } } },
      ),
    );
    await all(openai.chat.completions.create({ ...ASK, stream: true }));
    await all(openai.responses.create({ ...ASK_RESPONSE, stream: true }));
    await all(anthropic.messages.create({ ...ASK_CLAUDE, stream: true }));
    expect(await costs()).toEqual(['unknown', 'unknown', 'unknown']);
  });

  test('a second turn that points to the first holds its size, not the window', async () => {
    const { openai, holds, run } = await start();
    const model = createOpenAI({ apiKey: run.token, baseURL: openai.baseURL })('gpt-5');
    const output = [{ type: 'reasoning', id: 'rs_1', summary: [] }];
    const body = {
      id: 'resp_first',
      created_at: 1,
      model: 'gpt-5',
      output,
      usage: { input_tokens: 20_000, output_tokens: 9000 },
    };
    gpt.replies.push({ body }, says('Hi.'), says('Hi.'), says('Hi.'));
    const { response } = await generateText({ model, messages: ASK.messages });
    await generateText({ model, messages: [...response.messages, ...ASK.messages], maxOutputTokens: 16 });
    expect(gpt.requests[1].input[0].type).toBe('item_reference');
    const ask = { model: 'gpt-5', input: 'More.', max_output_tokens: 16 };
    await openai.responses.create({ ...ask, previous_response_id: response.id });
    await openai.responses.create({ ...ask, input: [{ type: 'reasoning', id: 'rs_1' }] });
    expect((await holds()).slice(1).map(({ estimate }) => estimate.tokens)).toEqual(
      [10_200, 30_200, 10_200].map((count) => expect.closeTo(count, -3)),
    );
    expect((await failure(openai.responses.create({ ...ask, previous_response_id: 'resp_other' }))).status).toBe(402);
  });

  test('text that cannot fit is refused without being counted to its end, whatever it calls itself', async () => {
    const { openai } = await start();
    const messages = [{ role: 'user', type: 'image_url', content: '"[a, '.repeat(2e6) }];
    const { error } = await failure(openai.chat.completions.create({ model: 'gpt-4o', messages }));
    // Its 10 million bytes at the cache's rate: a finished count would ask for less.
    expect(Number(error.bursar.requested)).toBeCloseTo(12.5, 1);
  });

  test('400 kB of code is admitted with $0.25 left, by counting its tokens', async () => {
    const { openai, holds } = await start();
    const content = 'function total(items) { return items.reduce(add, initial); }\n'.repeat(6600);
    gpt.replies.push(says('Fine.'));
    await openai.chat.completions.create({ model: 'gpt-4o', messages: [{ role: 'user', content }], max_tokens: 1000 });
    expect([gpt.requests[0].max_tokens, (await holds())[0].estimate.tokens]).toEqual([
      1000,
      expect.closeTo(100_000, -5),
    ]);
  });

  test('price tiers apply to the bill and to the hold', async () => {
    const { openai, costs, holds } = await start({ usd: '5' });
    gpt.replies.push(says('', tokens(200_000, 0)), says('', tokens(200_001, 0)));
    const ask = { model: 'tiered', messages: [{ role: 'user', content: 'a '.repeat(105_000) }], max_tokens: 1 };
    for (let call = 0; call < 2; call++) await openai.chat.completions.create(ask);
    expect([await costs(), Number((await holds())[0].estimate.usd)]).toEqual([
      ['0.2', '0.400002'],
      expect.closeTo(0.42, 2),
    ]);
  });

  test('a cap is lowered to fit, for every answer that is asked for', async () => {
    const { openai, anthropic, holds } = await start({ usd: '0.05' });
    gpt.replies.push(says('Hi.', tokens(0, 0)));
    claude.replies.push(claudeSays('Hi.'));
    const { response } = await openai.chat.completions.create({ ...ASK, max_tokens: 64_000, n: 4 }).withResponse();
    await anthropic.messages.create({ ...ASK, max_tokens: 20_000 });
    expect([gpt.requests[0].max_tokens, claude.requests[0].max_tokens]).toEqual([
      expect.closeTo(1215, -1.5),
      expect.closeTo(4865, -2),
    ]);
    expect(response.headers.get('bursar-max-output-tokens')).toBe(String(gpt.requests[0].max_tokens));
    expect((await holds())[0].estimate.tokens).toBeGreaterThan(4 * gpt.requests[0].max_tokens);
  });

  test("a denial is a 402 in the provider's shape, and its client does not repeat it", async () => {
    const { run, tenant } = await start({ usd: '0.001' });
    const { openai, anthropic } = clientsOf(run.token, bursar.url, 2);
    const message = expect.stringContaining('"run.usd" has $0.001 left');
    expect(await failure(openai.responses.create({ ...ASK_RESPONSE, stream: true }))).toMatchObject({
      status: 402,
      code: 'budget_exceeded',
      message,
    });
    expect(await failure(anthropic.messages.create(ASK_CLAUDE))).toMatchObject({
      status: 402,
      error: { type: 'error', error: { type: 'billing_error', message } },
    });
    expect([
      (await tenant.events(run)).filter(({ type }) => type === 'request.denied').length,
      gpt.requests,
      claude.requests,
    ]).toEqual([2, [], []]);
  });

  test('of 50 calls at once, only those that fit reach the provider', async () => {
    const { openai, tenant, run } = await start({ usd: '0.25', model_calls: null });
    gpt.replies.push(...Array(50).fill(says('Hi.', { usage: undefined })));
    const ask = { ...ASK, messages: [{ role: 'user', content: 'a'.repeat(2000) }], max_tokens: 7000 };
    await Promise.allSettled(Array.from({ length: 50 }, () => openai.chat.completions.create(ask)));
    expect(gpt.requests.reduce((sum, { max_tokens }) => sum + 3000 + 5 * max_tokens, 0)).toBeLessThan(250_000);
    expect(Number((await tenant.run(run)).reserved_usd)).toBeCloseTo(0.248, 2);
  });

  test('unseen input holds the window, an image its allowance, and a long cache its rate', async () => {
    const { openai, anthropic, holds } = await start();
    gpt.replies.push(says('Hi.'));
    claude.replies.push(claudeSays('Hi.'), claudeSays('Hi.'));
    const send = (block) =>
      anthropic.messages.create({ ...ASK, max_tokens: 1, messages: [{ role: 'user', content: [block] }] });
    await openai.responses.create({ ...ASK_RESPONSE, previous_response_id: 'resp_0', max_output_tokens: 16 });
    await send({
      type: 'tool_result',
      tool_use_id: 'a',
      content: [{ type: 'image', source: { data: 'A'.repeat(5e6) } }],
    });
    await send({ type: 'text', text: 'a'.repeat(2000), cache_control: { type: 'ephemeral', ttl: '1h' } });
    const [unseen, image, cached] = (await holds()).map(({ estimate }) => estimate);
    expect([unseen.tokens, image.tokens, cached.usd / cached.tokens]).toEqual([
      150_016,
      expect.closeTo(17_200, -3),
      expect.closeTo(2e-6, 8),
    ]);
  });

  test('hosted tools are capped and charged, and taken away when nothing is left for them', async () => {
    const { openai, anthropic, costs } = await start({ tool_calls: 5 });
    gpt.replies.push(says('Hi.', { searches: 2 }), says('Hi.'));
    claude.replies.push(claudeSays('Hi.', { searches: 3 }));
    const search = { ...ASK_RESPONSE, tools: [{ type: 'web_search' }], tool_choice: 'required' };
    await openai.responses.create(search);
    const tools = ['web_search_20250305', 'web_fetch_20250910'].map((type) => ({ type, name: type.slice(0, -9) }));
    await anthropic.messages.create({ ...ASK_CLAUDE, tools });
    await openai.responses.create(search);
    expect([gpt.requests[0].max_tool_calls, claude.requests[0].tools.map((tool) => tool.max_uses)]).toEqual([
      5,
      [2, 1],
    ]);
    expect(gpt.requests[1]).toEqual({
      ...ASK_RESPONSE,
      max_output_tokens: 4096,
      instructions: expect.stringContaining('"run.tool_calls"'),
    });
    expect(await costs()).toEqual(['0.0215', '0.0315', '0.0015']);
  });

  test('embeddings are charged, and model lists and token counts pass through free', async () => {
    const { openai, anthropic, costs } = await start();
    const list = { data: [{ id: 'house' }] };
    gpt.replies.push(
      { body: { data: [{ embedding: [0.5] }], usage: { prompt_tokens: 50_000 } } },
      { body: list },
      { body: { input_tokens: 7 } },
    );
    claude.replies.push({ body: list }, { body: { input_tokens: 9 } });
    const embedded = await openai.embeddings.create({
      model: 'text-embedding-3-small',
      input: ['a', 'b'],
      encoding_format: 'float',
    });
    expect([
      embedded.data[0].embedding,
      (await openai.models.list()).data,
      await openai.responses.inputTokens.count(ASK_RESPONSE),
    ]).toEqual([[0.5], list.data, { input_tokens: 7 }]);
    expect([(await anthropic.models.list({ limit: 5 })).data, claude.last.url]).toEqual([
      list.data,
      '/v1/models?limit=5',
    ]);
    expect([await anthropic.beta.messages.countTokens(ASK), claude.last.headers['x-api-key'], await costs()]).toEqual([
      { input_tokens: 9 },
      KEY,
      ['0.001'],
    ]);
  });

  test('what cannot be bounded is refused by name, and nothing is sent or held', async () => {
    const { openai, anthropic, holds } = await start();
    const chat = (more) => openai.chat.completions.create({ ...ASK, ...more });
    const respond = (more) => openai.responses.create({ ...ASK_RESPONSE, ...more });
    const message = (more) => anthropic.messages.create({ ...ASK_CLAUDE, ...more });
    const cases = [
      ['web_search_options', chat({ web_search_options: {} })],
      ['input_audio', chat({ messages: [{ role: 'user', content: [{ type: 'input_audio' }] }] })],
      ['modalities', chat({ modalities: ['text', 'audio'] })],
      ['max_tokens', chat({ max_tokens: -1 })],
      ['mystery-1', chat({ model: 'mystery-1' })],
      ['ultrafast', chat({ service_tier: 'ultrafast' })],
      ['background', respond({ background: true })],
      ['prompt', respond({ prompt: { id: 'pmpt_1' } })],
      ['additional_tools', respond({ input: [{ type: 'additional_tools', tools: [{ type: 'web_search' }] }] })],
      ['code_interpreter', respond({ tools: [{ type: 'code_interpreter' }] })],
      ['code_execution', message({ tools: [{ type: 'code_execution_20250825', name: 'code_execution' }] })],
      ['fallbacks', message({ fallbacks: [{ model: 'other' }] })],
      ['speed', message({ speed: 'fast' })],
      ['POST /images/generations', openai.images.generate({ prompt: 'A cat.' })],
      ['GET /responses/resp_1', openai.responses.retrieve('resp_1')],
      ['not valid JSON', openai.post('/responses', { body: '{', headers: { 'content-type': 'application/json' } })],
      ['nested', respond({ metadata: JSON.parse('['.repeat(300) + ']'.repeat(300)), instructions: '\\' })],
      ['values', respond({ input: Array(500_000).fill(0) })],
      ['larger than', respond({ input: 'a'.repeat(65 * 1024 * 1024) })],
    ];
    const errors = await Promise.all(cases.map(([, call]) => failure(call)));
    expect(errors.map((error) => error.message)).toEqual(
      cases.map(([name]) => expect.stringMatching(new RegExp(`^4\\d\\d .*${name as string}`))),
    );
    expect([gpt.requests, claude.requests, await holds()]).toEqual([[], [], []]);
  });

  test("a provider's errors pass on without its key, and only a refusal frees the hold", async () => {
    const { openai, costs } = await start();
    const body = { error: { message: `About ${KEY}.` } };
    gpt.replies.push(...[429, 500, 401, 308].map((status) => ({ status, body })));
    const errors = [];
    for (let call = 0; call < 4; call++) errors.push((await failure(openai.chat.completions.create(ASK))).message);
    expect(errors).toEqual([
      '429 About [key].',
      '500 About [key].',
      '403 The provider does not accept the key that Bursar holds for it.',
      expect.stringMatching(/^503 .*redirects/),
    ]);
    expect(await costs()).toEqual(['released', 'unknown', 'released', 'released']);
  });

  test('only the token of an open run is a key', async () => {
    const { tenant, run, openai, anthropic } = await start();
    for (const key of [tenant.tokens.service, tenant.tokens.owner, `${run.token}x`, KEY]) {
      expect((await failure(clientsOf(key).openai.chat.completions.create(ASK))).status).toBeOneOf([401, 403]);
    }
    await tenant.service.cancelRun({ run_id: run.id });
    for (const call of [openai.chat.completions.create(ASK), anthropic.models.list()].map(failure)) {
      expect(await call).toMatchObject({ status: 403, message: expect.stringContaining('canceled') });
    }
    expect([gpt.requests, claude.requests]).toEqual([[], []]);
  });

  test('a provider that is not reached costs nothing, and one with no key is named', async () => {
    const other = await startBursar({
      server: { upstreams: { openai: { url: `http://127.0.0.1:${await freePort()}/v1`, key: KEY } } },
    });
    const tenant = await other.tenant({ policy: POLICY });
    const { openai, anthropic } = clientsOf((await tenant.startRun()).token, other.url);
    const errors = await Promise.all(
      [openai.chat.completions.create(ASK), anthropic.messages.create(ASK_CLAUDE)].map(failure),
    );
    const { items } = await tenant.service.listReservations();
    await other.close();
    expect([errors, items]).toMatchObject([
      [{ status: 503 }, { message: expect.stringContaining('BURSAR_ANTHROPIC_KEY') }],
      [{ state: 'released' }],
    ]);
  });
});
