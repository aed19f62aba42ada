import fs from 'node:fs';
import path from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, beforeEach, describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import { defineTool, z } from '../../src/index.ts';
import { checkServers } from '../../src/runtime/upstream/settings.ts';
import { HOUR, startBursar } from '../helpers/bursar.ts';
import { scratchFolder, suite } from '../helpers/databases.ts';
import { startMockMcp } from '../helpers/mock-mcp.ts';
import { ADMIN_TOKEN, POLICY, key, refusal } from '../helpers/tenants.ts';

const FILESYSTEM = path.resolve('node_modules/@modelcontextprotocol/server-filesystem/dist/index.js');
const PROTOCOLS = { legacy: 'legacy', modern: { pin: '2026-07-28' } };
const ALLOW = { decision: 'allow' };
const APPROVE = { decision: 'approve', role: 'finance' };

const textOf = ({ content }) => content.map(({ text }) => text).join('\n');
const idOf = ({ _meta }) => _meta['bursar/action_id'];
const stateOf = ({ _meta }) => _meta['bursar/state'] ?? _meta['bursar/code'];

const greet = defineTool({
  name: 'greet',
  description: 'Greets.',
  schema: z.object({ name: z.string() }),
  execute: ({ name }) => ({ outcome: name === 'nobody' ? 'not_executed' : 'succeeded', result: `Hello, ${name}` }),
});

suite('the MCP gateway', () => {
  let bursar, mock, folder, config;
  beforeAll(async () => {
    vi.stubEnv('BURSAR_OPENAI_KEY', 'not-for-upstreams');
    [mock, folder] = [await startMockMcp(), fs.realpathSync(scratchFolder())];
    const mcpServers = {
      files: { command: process.execPath, args: [FILESYSTEM, folder] },
      program: { command: process.execPath, args: ['mcp-program.mjs'], cwd: 'test/fixtures', env: { OWN: '1' } },
      missing: { command: path.join(folder, 'no-such-program') },
      mock: { url: mock.url, headers: { authorization: 'Bearer upstream-key' } },
      hasty: { url: mock.url, timeoutSeconds: 1 },
    };
    config = { tools: [greet], mcpServers };
    bursar = await startBursar({ config });
  });
  beforeEach(() => void mock.reset());
  afterAll(async () => {
    await bursar?.close();
    mock?.close();
  });

  async function connect(url, token, protocol = 'modern') {
    const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: PROTOCOLS[protocol] } });
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', url), { requestInit }));
    onTestFinished(() => client.close());
    return client;
  }

  async function agentWith(tools, { protocol, on = bursar, ...runOptions } = {}) {
    const tenant = await on.tenant({ policy: { tools } });
    const run = await tenant.startRun(runOptions);
    const client = await connect(on.url, run.token, protocol);
    return {
      tenant,
      run,
      client,
      call: (name, args, options) => client.callTool({ name, arguments: args }, options),
      names: async () => (await client.listTools()).tools.map(({ name }) => name).sort(),
      decide: async (result, decision) => tenant.decide(await tenant.action({ id: idOf(result) }), decision),
    };
  }

  describe.each(Object.keys(PROTOCOLS))('to a %s client', (protocol) => {
    test('hides and refuses whatever policy and the run do not allow', async () => {
      const tools = {
        greet: ALLOW,
        files__read_text_file: ALLOW,
        files__invented: ALLOW,
        files__move_file: { decision: 'deny' },
        missing__tool: ALLOW,
        lookup_order: POLICY.tools.lookup_order,
      };
      const options = { protocol, tools: Object.keys(tools) };
      const { tenant, run, call, names } = await agentWith({ ...tools, files__write_file: ALLOW }, options);
      expect(await names()).toEqual(['files__read_text_file', 'greet']);

      const hidden = ['files__write_file', 'files__move_file', 'files__edit_file', 'lookup_order', 'files__invented'];
      const file = path.join(folder, 'hidden.txt');
      for (const name of hidden) expect(textOf(await call(name, { path: file, content: 'x' }))).toMatch(/^Refused/);
      const denials = (await tenant.events(run)).filter(({ type }) => type === 'request.denied');
      expect(denials.map(({ data }) => data.tool)).toEqual(hidden);
      expect(fs.existsSync(file)).toBe(false);
      expect(textOf(await call('missing__tool'))).toMatch(/^Unavailable: The MCP server "missing"/);
      expect(await call('greet', { name: 'you' })).toMatchObject({ content: [{ text: 'Hello, you' }], isError: false });
    });

    test('writes a file once, after approval, and reads it back whole', async () => {
      const tools = { files__write_file: APPROVE, files__read_text_file: ALLOW, files__read_media_file: ALLOW };
      const { tenant, call, client, decide } = await agentWith(tools, { protocol });
      // Having seen an output schema, the client throws on a result that neither fits it nor is an error.
      const listed = (await client.listTools()).tools.find(({ name }) => name === 'files__write_file');
      expect(listed).toMatchObject({ outputSchema: {}, inputSchema: { properties: { bursar_again: {} } } });
      const args = { path: path.join(folder, `${protocol}.png`), content: 'é'.repeat(500_000) };
      const waiting = await call('files__write_file', args);
      expect(waiting.isError).toBe(true);
      expect(textOf(waiting)).toMatch(new RegExp(`^Waiting[^]*${idOf(waiting)}`));
      expect(await call('files__write_file', args)).toEqual(waiting);
      expect(await tenant.actions()).toHaveLength(1);
      expect(fs.existsSync(args.path)).toBe(false);

      await decide(waiting);
      const done = await call('files__write_file', args);
      expect(done).toMatchObject({ isError: false, structuredContent: { content: expect.stringContaining('wrote') } });
      const read = await call('files__read_text_file', { path: args.path });
      expect([textOf(read), read.structuredContent.content]).toEqual([args.content, args.content]);
      expect((await call('files__read_media_file', { path: args.path })).content).toEqual([
        { type: 'image', mimeType: 'image/png', data: Buffer.from(args.content).toString('base64') },
      ]);
      fs.rmSync(args.path);
      expect(await call('files__write_file', args)).toEqual(done);
      expect(fs.existsSync(args.path)).toBe(false);
    });

    test('records the outcome of a call whose client has left', async () => {
      const { tenant, call } = await agentWith({ mock__act: ALLOW }, { protocol });
      const leaving = new AbortController();
      let finish;
      mock.answer = () => new Promise((resolve) => (finish = resolve) && leaving.abort());
      await expect(call('mock__act', {}, { signal: leaving.signal })).rejects.toThrow(/abort/i);
      finish({ result: { content: [] } });
      await expect.poll(tenant.actions).toMatchObject([{ state: 'succeeded' }]);
    });
  });

  test('gives one result to concurrent callers and the worker, through any process', async () => {
    const { run, call, decide, tenant } = await agentWith({ mock__act: APPROVE });
    // The embedded database serves one process.
    const other = inject('database') === 'postgres' && (await startBursar({ config, database: bursar.database }));
    onTestFinished(() => other && other.close());
    const second = await connect((other || bursar).url, run.token, 'legacy');
    const ask = () =>
      Promise.all([1, 2, 3].flatMap(() => [call('mock__act'), second.callTool({ name: 'mock__act', arguments: {} })]));
    const [waiting] = await ask();
    expect(await tenant.actions()).toHaveLength(1);
    await decide(waiting);
    const [results] = await Promise.all([ask(), bursar.drain()]);
    expect(results.map(({ content }) => content[0].text)).toEqual(Array(6).fill('effect 1'));
    expect(mock.calls).toEqual([{}]);
    expect(mock.headers.authorization).toBe('Bearer upstream-key');
  });

  test('does an approved thing again only when the call names the ended action', async () => {
    const { call, decide } = await agentWith({ mock__act: APPROVE });
    const first = await call('mock__act', { bursar_again: null });
    const again = { bursar_again: idOf(first) };
    expect(await call('mock__act', again)).toEqual(first);
    await decide(first);
    expect(textOf(await call('mock__act'))).toContain(`"bursar_again": "${idOf(first)}"`);
    const second = await call('mock__act', again);
    expect(stateOf(second)).toBe('pending');
    await decide(second);
    for (const args of [again, again, {}]) expect(textOf(await call('mock__act', args))).toMatch(/^effect 2/);
    expect(mock.calls).toEqual([{}, {}]);
  });

  test('tells of a rejection, an edit and an expiry', async () => {
    const { tenant, call, decide } = await agentWith({ mock__act: APPROVE }, { limits: { active_seconds: null } });
    const act = (text, more) => call('mock__act', { text, ...more });
    const rejected = await decide(await act('no'), 'reject');
    expect(textOf(await act('no', { bursar_again: rejected.id }))).toMatch(/^Rejected/);

    const { id: action_id, hash } = await tenant.action({ id: idOf(await act('draft')) });
    const edit = (args) => tenant.finance2.editAction({ action_id, hash, arguments: args });
    expect(await refusal(edit({ other: 1 }))).toMatchObject({ code: 'invalid_request' });
    await tenant.decide(await edit({ text: 'final' }));
    expect(textOf(await act('draft'))).toMatch(/^effect 1\nA person changed the arguments.*"final"/);

    const lapsing = await decide(await act('late'));
    bursar.advance(HOUR);
    expect(textOf(await act('late'))).toMatch(/^Not done: it was not approved and run in time/);
    expect(stateOf(await act('late', { bursar_again: lapsing.id }))).toBe('pending');
    expect(mock.calls).toEqual([{ text: 'final' }]);
    bursar.advance(-HOUR);
  });

  test.each([
    { description: 'Acts, and tells everyone.' },
    { inputSchema: { type: 'object' } },
    { outputSchema: { type: 'object' } },
    { annotations: { readOnlyHint: true } },
    { name: 'renamed' },
  ])('voids an approval when the definition gains %j', async (change) => {
    const { call, decide } = await agentWith({ mock__act: APPROVE });
    await decide(await call('mock__act'));
    Object.assign(mock.tools[0], change);
    expect(textOf(await call('mock__act'))).toMatch(/^Not done.*definition has changed/);
    expect(mock.calls).toEqual([]);
  });

  test('runs each allowed call within budget, and forgets a denial that has passed', async () => {
    const { tenant, call } = await agentWith({ mock__act: { ...ALLOW, usd: '0.01' } });
    await tenant.putBudget('daily', { limit: '0.02' });
    expect([textOf(await call('mock__act')), textOf(await call('mock__act'))]).toEqual(['effect 1', 'effect 2']);
    expect(stateOf(await call('mock__act'))).toBe('budget_exceeded');
    await tenant.putBudget('daily', { limit: '1' });
    expect(textOf(await call('mock__act'))).toBe('effect 3');
    expect(await tenant.budget()).toMatchObject({ settled: '0.03' });
  });

  test('keeps an approval through a freeze and an outage, from backends too', async () => {
    const { tenant, run, call, decide } = await agentWith({ mock__act: APPROVE });
    const action = await decide(await call('mock__act'));
    const freeze = (frozen) => bursar.admin.freezeTenant({ tenant: tenant.id, frozen, reason: 'A drill.' });
    await freeze(true);
    expect(textOf(await call('mock__act'))).toMatch(/^Waiting: it is approved.*frozen/);
    await freeze(false);
    mock.isDown = true;
    expect(stateOf(await call('mock__act'))).toBe('approved');
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'forbidden' });
    const proposal = { run_id: run.id, ...key(), tool: 'mock__act', arguments: {}, claim: true };
    expect(await refusal(tenant.service.propose(proposal))).toMatchObject({ code: 'unavailable' });
    mock.isDown = false;
    expect(textOf(await call('mock__act'))).toMatch(/^effect 1/);
    mock.isDown = true;
    expect(textOf(await call('mock__act'))).toMatch(/^effect 1/);
  });

  test("checks arguments against the server's schema, in its dialect, and against policy's", async () => {
    const { call } = await agentWith({ mock__act: { ...ALLOW, schema: { properties: { count: { maximum: 5 } } } } });
    mock.tools[0].inputSchema = {
      $schema: 'http://json-schema.org/draft-07/schema#',
      type: 'object',
      properties: {
        count: { type: 'integer', format: 'uint32', 'x-unit': 'items' },
        name: { type: 'string', pattern: '^(?!\\.)' },
        code: { type: 'string', pattern: '^[A-Z]+$' },
        pair: { type: 'array', items: [{ type: 'string' }, { type: 'number' }] },
        labels: { type: 'object', additionalProperties: { type: 'string' } },
        place: { $ref: '#/definitions/place' },
      },
      definitions: { place: { type: 'object', properties: { city: { type: 'string' } } } },
    };
    const good = { count: 5, name: 'a', code: 'A', pair: ['a', 1], labels: { any: 'x' }, place: { city: 'Oslo' } };
    const flaws = { count: 6, code: 'a', pair: [1, 1], labels: { any: 1 }, place: { street: 'x' }, extra: 1 };
    for (const [field, value] of Object.entries(flaws)) {
      expect(textOf(await call('mock__act', { ...good, [field]: value }))).toContain(`arguments.${field}`);
    }
    expect(stateOf(await call('mock__act', good))).toBe('succeeded');
    expect(mock.calls).toEqual([good]);
  });

  test.each([
    ['failed', { result: { isError: true, content: [{ type: 'text', text: 'private words' }] } }],
    ['failed', { error: { code: -32602, message: 'private words' } }],
    ['unknown', { error: { code: -32603, message: 'private words' } }],
  ])('counts as %s the answer %j, and keeps its words out of the records', async (state, answer) => {
    const { tenant, call } = await agentWith({ mock__act: ALLOW });
    mock.answer = () => answer;
    const result = await call('mock__act');
    expect([result.isError, stateOf(result)]).toEqual([true, state]);
    expect(textOf(result).includes('private words')).toBe(state === 'failed');
    expect(JSON.stringify([await tenant.events(), bursar.log])).not.toContain('private words');
  });

  test.each([
    ['before its answer', (response) => void response.destroy()],
    [
      'within its stream',
      (response) =>
        void response.writeHead(200, { 'content-type': 'text/event-stream' }).write(':\n\n', () => response.destroy()),
    ],
  ])('never resends a call that was cut off %s', async (_when, drop) => {
    const { tenant, call, decide } = await agentWith({ mock__act: { ...APPROVE, usd: '0.01', idempotent: true } });
    mock.tools[0].annotations = { idempotentHint: true, readOnlyHint: true };
    mock.answer = drop;
    const { id } = await decide(await call('mock__act'));
    expect(textOf(await call('mock__act', {}, { timeout: 10_000 }))).toMatch(/^Outcome unknown/);
    bursar.advance(60);
    await bursar.drain();
    expect(stateOf(await call('mock__act', { bursar_again: id }))).toBe('unknown');
    expect(mock.calls).toHaveLength(1);
    expect(await tenant.budget()).toMatchObject({ reserved: '0.01' });
    bursar.advance(-60);
  });

  test('counts a hang as unknown, until a late answer comes', async () => {
    const { tenant, call } = await agentWith({ hasty__act: ALLOW });
    let finish;
    mock.answer = () => new Promise((resolve) => (finish = resolve));
    expect(stateOf(await call('hasty__act'))).toBe('unknown');
    finish({ result: { content: [] } });
    await expect.poll(tenant.actions).toMatchObject([{ state: 'succeeded', attempt: 1 }]);
  });

  test('cancels an allowed call that sent nothing, so that it cannot run after its caller has left', async () => {
    const { tenant, run, call } = await agentWith({ greet: ALLOW });
    expect(stateOf(await call('greet', { name: 'nobody' }))).toBe('canceled');
    expect((await tenant.events(run)).map(({ type }) => type)).toContain('action.not_executed');
  });

  test('gives a program none of its secrets, restarts it after a crash, and ends it on closing', async () => {
    const on = await startBursar({ config });
    onTestFinished(() => on.close());
    const { call } = await agentWith({ program__about: ALLOW, program__crash: ALLOW }, { on });
    const first = (await call('program__about')).structuredContent;
    expect(first.variables.filter((name) => !/^(HOME|LOGNAME|PATH|SHELL|TERM|USER|__CF.*)$/.test(name))).toEqual([
      'OWN',
    ]);
    expect(stateOf(await call('program__crash'))).toBe('unknown');
    const { pid } = (await call('program__about')).structuredContent;
    expect(pid).not.toBe(first.pid);
    await on.runtime.close();
    expect(() => process.kill(pid, 0)).toThrow('ESRCH');
  });

  test('lets in only a run token, from no other origin, with a bounded body', async () => {
    const { tenant, run, client, call } = await agentWith({ greet: ALLOW });
    const send = async (token, { headers, ...init } = {}) => {
      const response = await fetch(`${bursar.url}/mcp`, {
        method: 'POST',
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' }),
        headers: {
          accept: 'application/json, text/event-stream',
          'content-type': 'application/json',
          ...(token && { authorization: `Bearer ${token}` }),
          ...headers,
        },
        ...init,
      });
      await response.text();
      return response.status;
    };
    const others = [undefined, `${run.token}x`, ADMIN_TOKEN, tenant.tokens.service, tenant.tokens.owner];
    for (const token of others) expect(await send(token)).toBe(401);
    expect(await send(run.token, { headers: { origin: 'https://other.example' } })).toBe(403);
    expect(await send(run.token, { headers: { origin: bursar.runtime.internals.publicUrl } })).toBe(200);
    expect(await send(run.token, { method: 'GET', body: undefined })).toBe(405);
    for (const body of ['{', '', '7']) expect(await send(run.token, { body })).toBe(400);
    expect(await send(run.token, { body: ' '.repeat(4 * 1024 * 1024 + 1) })).toBe(413);

    await tenant.service.cancelRun({ run_id: run.id });
    await expect(client.listTools()).rejects.toThrow('The run has ended');
    expect(stateOf(await call('greet', { name: 'you' }))).toBe('run_ended');
  });

  test("refuses a tool whose name is under a server's", async () => {
    const clashing = { ...config, tools: [{ ...greet, name: 'files__greet' }] };
    await expect(startBursar({ config: clashing })).rejects.toThrow('"files__greet" belongs to one of mcpServers');
  });
});

test.each([
  [{ a__b: { command: 'x' } }, 'mcpServers.a__b: must be letters and digits'],
  [{ a: {} }, 'mcpServers.a: needs either command or url'],
  [{ a: { command: 'x', url: 'http://127.0.0.1' } }, 'mcpServers.a: needs either command or url'],
  [{ a: { command: 'x', arg: [] } }, 'mcpServers.a.arg: is not a known field'],
  [{ a: { command: 'x', env: { KEY: undefined } } }, 'mcpServers.a.env.KEY: is required'],
  [{ a: { url: 'localhost' } }, 'mcpServers.a.url: must be an http'],
])('the config %j is refused by name', (servers, message) => {
  expect(() => checkServers(servers)).toThrow(message);
});
