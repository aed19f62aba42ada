import { Ajv2020 } from 'ajv/dist/2020.js';
import { beforeAll, expect, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { freePort } from '../helpers/programs.ts';
import { ADMIN_TOKEN, key, refusal } from '../helpers/tenants.ts';

suite('HTTP', () => {
  const bursar = useBursar();
  let tenant;
  beforeAll(async () => void (tenant = await bursar.tenant()));

  async function send(method, path, body, headers) {
    const response = await fetch(bursar.url + path, {
      method,
      body,
      headers: {
        authorization: `Bearer ${tenant.tokens.service}`,
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...headers,
      },
    });
    return { status: response.status, headers: response.headers, body: await response.json() };
  }

  const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
  test.each([
    ['broken JSON', '{"agent":', 400, 'not valid JSON'],
    ['a list', '[]', 400, 'body: must be a JSON object'],
    ['null', 'null', 400, 'body: must be a JSON object'],
    ['no body', undefined, 400, 'agent: is required'],
    ['an unknown field', '{"agent":"a","tenant":"b"}', 400, 'tenant: is not a known field'],
    ['a wrong type', '{"agent":"a","limits":{"model_calls":"8"}}', 400, 'limits.model_calls'],
    ['NUL', '{"agent":"a\\u0000"}', 400, 'agent: must not contain NUL'],
    ['half a pair', '{"agent":"a","labels":{"x":"\\ud800"}}', 400, 'labels.x'],
    ['a bad label name', '{"agent":"a","labels":{"a b":"c"}}', 400, 'labels.a b: must be 1 to 128'],
    ['a prototype', '{"agent":"a","labels":{"__proto__":"x"}}', 400, 'prototype'],
    ['bytes that are not UTF-8', Buffer.from('{"agent":"caf\xe9"}', 'latin1'), 400, 'UTF-8'],
    ['deep nesting', `{"agent":"a","input":${nested(33)}}`, 400, 'nested more than 32 levels'],
    ['5 MB', JSON.stringify({ agent: 'a'.repeat(5e6) }), 413, 'larger than'],
  ])('%s gets a problem that names the cause', async (_name, body, status, detail) => {
    const before = await tenant.events();
    const reply = await send('POST', '/api/v1/runs', body);
    expect(reply.headers.get('content-type')).toContain('application/problem+json');
    expect(reply).toMatchObject({ status, body: { status, detail: expect.stringContaining(detail) } });
    expect(await tenant.events()).toEqual(before);
  });

  test.each([
    ['/api/v1/actions?state=maybe', 400],
    ['/api/v1/actions?sate=pending', 400],
    ['/api/v1/actions?limit=0', 400],
    ['/api/v1/events?cursor=x', 400],
    ['/api/v1/runs/%00', 400],
    ['/api/v1/runs/%zz', 400],
    [`/api/v1/runs/${'x'.repeat(300)}`, 400],
    ["/api/v1/runs/';--", 404],
    ['/api/v1/nothing', 404],
  ])('GET %s is a %i problem', async (path, status) => {
    expect(await send('GET', path)).toMatchObject({ status, body: { status, code: expect.any(String) } });
  });

  test('a search may run from the first year to the last', async () => {
    const tenant = await bursar.tenant();
    const all = await tenant.viewer.listEvents();
    expect(await tenant.viewer.listEvents({ from: '0000-01-01T00:00:00Z', to: '9999-12-31T23:59:59Z' })).toEqual(all);
  });

  test('a missing credential is 401 before anything else, and a form is 415', async () => {
    expect((await send('POST', '/api/v1/runs', '[]', { authorization: '' })).status).toBe(401);
    expect(
      (await send('POST', '/api/v1/runs', 'agent=a', { 'content-type': 'application/x-www-form-urlencoded' })).status,
    ).toBe(415);
  });

  test("a body cannot override its path's ids", async () => {
    const run = await tenant.startRun();
    const reply = await send('POST', `/api/v1/runs/${run.id}/cancel`, '{"run_id":"other"}');
    expect(reply.body.detail).toBe('run_id: is not a known field');
  });

  test('policy can be sent as YAML, with a byte order mark and CRLF, but never as nothing', async () => {
    const put = (body) =>
      send('PUT', `/api/v1/tenants/${tenant.id}/policy`, body, {
        authorization: `Bearer ${ADMIN_TOKEN}`,
        'content-type': 'application/yaml',
      });
    expect((await put('\ufefflimits:\r\n  usd: "2"  # dollars\r\n')).status).toBe(200);
    expect((await put('limits:\n  usd: "2"\n usd: "3"')).body.detail).toMatch(/line 3/);
    expect([(await put('')).status, (await put('# nothing')).status]).toEqual([400, 400]);
    expect((await tenant.viewer.getPolicy()).policy).toEqual({ limits: { usd: '2' } });
  });

  test('events carry the trace id of their request', async () => {
    const trace_id = '4bf92f3577b34da6a3ce929d0e0e4736';
    const { body: run } = await send('POST', '/api/v1/runs', '{"agent":"a"}', {
      traceparent: `00-${trace_id}-00f067aa0ba902b7-01`,
    });
    expect(await tenant.events(run)).toMatchObject([{ data: { trace_id } }]);
  });

  test("the session cookie is hidden from scripts, and useless to another site's form", async () => {
    const link = await bursar.admin.createSignInLink({ tenant: tenant.id, member: 'finance' });
    const signedIn = await send('POST', '/console/session', undefined, { authorization: `Bearer ${link.token}` });
    const setCookie = signedIn.headers.get('set-cookie');
    expect(setCookie).toMatch(/HttpOnly; SameSite=Strict/);
    const me = async (headers) =>
      (await send('GET', '/api/v1/me', undefined, { authorization: '', cookie: setCookie.split(';')[0], ...headers }))
        .status;
    expect([await me({ 'bursar-console': '1' }), await me({})]).toEqual([200, 401]);
  });

  test('real answers fit the OpenAPI document, which lists every field that they have', async () => {
    const { paths } = (await send('GET', '/api/v1/openapi.json')).body;
    const described = Object.values(paths).flatMap((methods) => Object.values(methods));
    const fresh = await bursar.tenant();
    const { run, action } = await fresh.approvedRefund();
    const answers = {
      startRun: run,
      decide: action,
      claim: await fresh.claim(action),
      reserve: await fresh.reserve(run, { usd: '0.01' }),
      putBudget: await fresh.putBudget('calls', { unit: 'tool_calls', limit: 5, each: 'user' }),
      listEvents: await fresh.viewer.listEvents(),
      listActions: await fresh.service.listActions(),
      getPolicy: await fresh.viewer.getPolicy(),
    };
    const ajv = new Ajv2020({ validateFormats: false, strictTypes: false });
    for (const [name, answer] of Object.entries(answers)) {
      const { responses } = described.find(({ operationId }) => operationId === name);
      const { schema } = (responses[200] ?? responses[201]).content['application/json'];
      ajv.validate({ ...schema, additionalProperties: false }, answer);
      expect([name, ajv.errors]).toEqual([name, null]);
    }
    const { parameters, requestBody } = paths['/api/v1/runs/{run_id}/reservations'].post;
    expect([parameters[0].name, requestBody.content['application/json'].schema.required]).toEqual([
      'run_id',
      ['idempotency_key'],
    ]);
  });

  test('the client fails closed when nothing answers, and sends no id that would change the route', async () => {
    const client = createClient({ url: `http://127.0.0.1:${await freePort()}`, token: 'x' });
    expect(await refusal(client.reserve({ run_id: 'run_0', ...key(), usd: '1' }))).toMatchObject({
      code: 'unavailable',
    });
    expect(await refusal(client.getRun({ run_id: '..' }))).toMatchObject({ errors: [{ field: 'run_id' }] });
  });
});
