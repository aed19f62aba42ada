import { once } from 'node:events';
import http from 'node:http';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { MAX_BODY_BYTES, MAX_VALUES } from '../../src/api/json-limits.ts';
import { defineTool, z } from '../../src/index.ts';
import { MAX_WAITING_READS } from '../../src/store/reader.ts';
import { MAX_QUEUED_PER_TENANT } from '../../src/store/writer.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { startMockOpenAi } from '../helpers/mock-openai.ts';
import { ADMIN_TOKEN, key, refusal, tally } from '../helpers/tenants.ts';

const RATE_LIMIT = 2100;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);

suite('limits', () => {
  const started = [];
  const slow = defineTool({
    name: 'slow',
    description: 'A mock that runs until the test ends it.',
    stage: 'mock',
    schema: z.object({ by: z.string() }),
    execute: ({ by }) => new Promise((resolve) => started.push({ by, end: () => resolve({ outcome: 'succeeded' }) })),
  });
  const upstreams = {};
  beforeAll(async () => {
    const mock = await startMockOpenAi();
    upstreams.openai = { url: mock.url, key: 'mock' };
    return () => mock.close();
  });
  const bursar = useBursar({
    rateLimit: RATE_LIMIT,
    concurrency: 2,
    config: { tools: [slow] },
    server: { upstreams },
  });
  let tenant, other, run;
  beforeAll(async () => {
    [tenant, other] = [await bursar.tenant(), await bursar.tenant()];
    run = await tenant.startRun();
  });
  const library = (token = tenant.tokens.service) => bursar.runtime.as(token);
  const nextSecond = () => bursar.advance(1);

  const DOORS = {
    API: () => ['/api/v1/runs', tenant.tokens.service],
    Cycles: () => ['/v1/decide', tenant.tokens.service],
    gateway: () => ['/gateway/openai/v1/chat/completions', run.token],
    MCP: () => ['/mcp', run.token],
  };
  const headersFor = (token, type = 'application/json') => ({
    authorization: `Bearer ${token}`,
    'x-cycles-api-key': token,
    'content-type': type,
  });
  async function send([path, token], body, { method = 'POST', type } = {}) {
    const response = await fetch(bursar.url + path, { method, body, headers: headersFor(token, type) });
    return { status: response.status, retryAfter: response.headers.get('retry-after'), text: await response.text() };
  }
  const refused = (status, words) => ({ status, text: expect.stringContaining(words) });

  /** Announces a body, and sends none of it yet. */
  function announce([path, token], bytes) {
    const headers = { ...headersFor(token), 'content-length': bytes, expect: '100-continue' };
    const request = http.request(bursar.url + path, { method: 'POST', headers, agent: false }).on('error', () => {});
    onTestFinished(() => void request.destroy());
    const status = new Promise((resolve) => request.on('response', ({ statusCode }) => resolve(statusCode)));
    return { request, status, isSeen: once(request, 'continue') };
  }

  test.each(Object.keys(DOORS))('%s refuses a body that is too deep, full or large, and a bad token', async (name) => {
    const door = DOORS[name]();
    expect(await send(door, nested(201))).toMatchObject(refused(413, 'nested more than 200 deep'));
    expect((await send(door, nested(200))).status).not.toBe(413);
    expect(await send(door, `[${'0,'.repeat(MAX_VALUES)}0]`)).toMatchObject(refused(413, 'more than 500000 values'));
    expect(await announce(door, 1e9).status).toBe(413);
    expect(await announce([door[0], `${door[1]}x`], 1e6).status).toBe(401);
  });

  test('signing in takes only a small body, and a webhook no more than the API', async () => {
    expect(await send(['/console/session', ''], ' '.repeat(20_000))).toMatchObject(refused(413, '16384 bytes'));
    expect(await announce(['/hooks/any', ''], MAX_BODY_BYTES + 1).status).toBe(413);
    expect((await send(['/hooks/any', ''], ' '.repeat(20_000))).status).toBe(404);
    expect((await send(['/api/v1/nothing', ''], `"${' '.repeat(20_000)}"`)).status).toBe(404);
  });

  const loop = {};
  loop.self = loop;
  test.each([
    ['100,000 levels', times(1e5, Number).reduce((inner) => [inner], []), 'nested more than 200 deep'],
    ['too many bytes', 'é'.repeat(MAX_BODY_BYTES / 2), 'larger than 4194304 bytes'],
    ['a loop', loop, 'circular'],
    ['a bigint', 1n, 'BigInt'],
  ])('the library and the client refuse %s by name', async (_name, input, words) => {
    for (const door of [library(), tenant.service]) {
      expect((await refusal(door.startRun({ agent: 'a', input }))).detail).toContain(words);
    }
  });

  const putYaml = (text) =>
    send([`/api/v1/tenants/${other.id}/policy`, ADMIN_TOKEN], text, { method: 'PUT', type: 'application/yaml' });
  const doubling = (make) =>
    `a0: &a0 {x: 1}\n${times(60, (n) => `a${n + 1}: &a${n + 1} ${make(`*a${n}`)}`).join('\n')}`;
  test.each([
    ['aliases that double', doubling((last) => `[${last}, ${last}]`), 413, 'aliases that expand'],
    ['merges that double', doubling((last) => `{<<: [${last}, ${last}]}`), 413, 'aliases that expand'],
    ['an alias inside its anchor', 'a: &a [*a]', 400, 'must follow the whole of its anchor at line 1'],
    ['deep nesting', nested(5000), 413, 'nested more than 200 deep'],
    ['a repeated key', 'tools: {}\ntools: {}', 400, 'unique at line 2'],
    ['infinity, which JSON would turn into no limit', 'limits: {tokens: .inf}', 400, 'not a finite number'],
    ['too much text', '#'.repeat(300_000), 413, 'send JSON'],
  ])('YAML with %s is refused', async (_name, text, status, words) => {
    expect(await putYaml(text)).toMatchObject(refused(status, words));
  });

  test('YAML may use one anchor for hundreds of tools', async () => {
    const tools = times(300, (n) => `  t${n}: {<<: *base, usd: "${n}"}`).join('\n');
    expect((await putYaml(`tools:\n  base: &base {decision: allow, usd: "1"}\n${tools}`)).status).toBe(200);
    expect((await other.viewer.getPolicy()).policy.tools.t299).toEqual({ decision: 'allow', usd: '299' });
  });

  test("a policy's schemas are bounded in size, and in the references that a check follows", async () => {
    const entries = (count, make) => Object.fromEntries(times(count, (n) => [`n${n}`, make(n)]));
    const wide = (count, part = {}) => ({ properties: entries(count, () => part) });
    const put = (count, schema) => other.putPolicy({ tools: entries(count, () => ({ decision: 'allow', schema })) });
    const twice = (n) => (n === 0 ? { minProperties: 0 } : { allOf: times(2, () => ({ $ref: `#/$defs/n${n - 1}` })) });
    const $defs = entries(40, twice);
    for (const [count, schema, words] of [
      [1001, undefined, 'at most 1000 tools'],
      [1, wide(501), 'at most 500 fields'],
      [1, wide(400, wide(1)), 'at most 1000 objects'],
      [30, wide(400), 'at most 10000 objects'],
      [1, { $defs, $ref: '#/$defs/n39' }, 'follows more than 1000000'],
    ]) {
      expect((await refusal(put(count, schema))).detail).toContain(words);
    }
    await put(1, { $defs, properties: { ...wide(499, { type: 'string' }).properties, a: { $ref: '#/$defs/n39' } } });
    const call = { run_id: (await other.startRun()).id, ...key(), tool: 'n0', arguments: { a: {} } };
    expect((await refusal(other.service.propose(call))).detail).toContain('follows more than 1000000');
  });

  test('past its rate a tenant gets 429 at every door, while its brakes and other tenants pass', async () => {
    const hold = await tenant.reserve(run, { usd: '0.01' });
    nextSecond();
    const missing = () => library().reserve({ run_id: 'none', ...key(), usd: '0' });
    expect(await tally(times(RATE_LIMIT + 5, missing))).toEqual({ not_found: RATE_LIMIT, rate_limited: 5 });
    const estimate = { unit: 'USD_MICROCENTS', amount: 1 };
    for (const [name, body, words] of [
      ['API', { agent: 'a' }, 'rate_limited'],
      ['Cycles', { ...key(), subject: { agent: 'a' }, action: { kind: '', name: '' }, estimate }, 'LIMIT_EXCEEDED'],
      ['gateway', { model: 'gpt-4o-mini', messages: [] }, '2100 calls a second'],
      ['MCP', {}, 'rate_limited'],
    ]) {
      expect(await send(DOORS[name](), JSON.stringify(body))).toMatchObject({
        ...refused(429, words),
        retryAfter: '1',
      });
    }
    expect(await tenant.service.settle({ reservation_id: hold.id, usd: '0' })).toMatchObject({ state: 'settled' });
    await other.startRun();
    nextSecond();
    await tenant.startRun();
  });

  test("made-up and revoked tokens use neither a tenant's rate nor its queue", async () => {
    const revoked = await bursar.admin.createKey({ tenant: tenant.id, kind: 'service' });
    await library(revoked.token).listBudgets();
    await bursar.admin.revokeKey({ tenant: tenant.id, key_id: revoked.id });
    expect(await refusal(library(revoked.token).listBudgets())).toMatchObject({ status: 401 });
    nextSecond();
    const start = (token) => library(token).startRun({ agent: 'a' });
    const calls = [
      ...times(MAX_QUEUED_PER_TENANT, (n) => start(`bursar_service.${tenant.id}.${n % 500}`)),
      ...times(RATE_LIMIT, () => start(revoked.token)),
    ];
    expect(await tally([...calls, start(), start(tenant.tokens.operator)])).toEqual({
      unauthenticated: calls.length,
      ok: 2,
    });
  });

  test("large bodies wait for room, which is given back when their clients leave, and others' pass", async () => {
    const body = JSON.stringify({ agent: 'a' }).padEnd(100_000);
    const stalled = times(8, () => announce(DOORS.API(), MAX_BODY_BYTES));
    for (const { isSeen } of stalled) await isSeen;
    const waiting = announce(DOORS.API(), body.length);
    await waiting.isSeen;
    waiting.request.end(body);
    expect((await send(['/api/v1/runs', other.tokens.service], body)).status).toBe(201);
    expect((await send(DOORS.API(), body.trim())).status).toBe(201);
    expect(await Promise.race([waiting.status, Promise.resolve('waiting')])).toBe('waiting');
    stalled[0].request.destroy();
    expect(await waiting.status).toBe(201);
  });

  test("a tenant's reads queue up to a bound, and another's passes them", async () => {
    nextSecond();
    const { readers } = bursar.runtime.internals;
    const release = await readers.take(tenant.id, 6);
    const queued = times(MAX_WAITING_READS, () => readers.inTurn(tenant.id, async () => {}));
    expect(await refusal(library().listBudgets())).toMatchObject({
      status: 503,
      detail: expect.stringContaining('too many reads'),
    });
    await other.service.listBudgets();
    release();
    await Promise.all(queued);
    await tenant.service.listBudgets();
  });

  test("a backlog of slow actions does not hold up another tenant's", async () => {
    for (const [owner, by] of [...times(4, () => [tenant, 'busy']), [other, 'quiet']]) {
      await owner.putPolicy({ tools: { slow: { decision: 'approve', role: 'finance' } } });
      const { id: run_id } = await owner.startRun();
      await owner.decide(await owner.service.propose({ run_id, ...key(), tool: 'slow', arguments: { by } }));
    }
    const draining = bursar.drain();
    for (const wanted of [['busy', 'busy', 'quiet'], times(2, () => 'busy')]) {
      await expect.poll(() => started.map(({ by }) => by).sort((a, b) => a.localeCompare(b))).toEqual(wanted);
      for (const { end } of started.splice(0)) end();
    }
    await draining;
  });
});
