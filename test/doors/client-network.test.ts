import { expect, test } from 'vitest';
import { callTool, createClient, decisionHandler, resumeTool, withBudget } from '../../src/client/index.ts';
import { Webhook } from 'standardwebhooks';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { mockTool, startHandler } from '../helpers/loopback.ts';
import { REFUND, refusal } from '../helpers/tenants.ts';

const ORDER = { order_id: '1' };

suite('the client, over a network', () => {
  const bursar = useBursar({ allowPrivateWebhooks: true });

  /** `alter` gets Bursar's reply and the last word of its path. The reply is dropped if it returns nothing. */
  async function behindProxy(alter, options) {
    const [tenant, sent] = [await bursar.tenant(), []];
    const url = await startHandler(async (request) => {
      const { pathname } = new URL(request.url);
      const { method, headers } = request;
      const body = method === 'GET' ? undefined : await request.text();
      sent.push(pathname.split('/').at(-1));
      return alter(await fetch(bursar.url + pathname, { method, headers, body }), sent);
    });
    const client = createClient({ url, token: tenant.tokens.service, ...options });
    const { id: run_id } = await tenant.startRun();
    return {
      tenant,
      client,
      sent,
      run_id,
      spend: (work) => withBudget(client, { run_id, usd: '0.1' }, work),
      call: (tool, args = ORDER) => callTool(client, tool, { run_id, arguments: args }),
    };
  }

  test('a wrapped call and an allowed tool take two round trips each', async () => {
    const { sent, spend, call } = await behindProxy((reply) => reply);
    await spend(() => 1);
    await call(mockTool('lookup_order', { check: () => undefined }));
    expect(sent).toEqual(['reservations', 'settle', 'actions', 'outcome']);
  });

  test('with every first reply dropped, there is one run, one hold and one effect of each action', async () => {
    const { tenant, client, run_id, spend, call } = await behindProxy((reply, sent) => sent.length % 2 === 0 && reply);
    const [lookup, refund] = [mockTool('lookup_order'), mockTool('refund')];
    await spend(lookup.execute);
    await call(lookup);
    const { action } = await call(refund, REFUND);
    await tenant.decide(action);
    expect(await resumeTool(client, refund, action.id)).toMatchObject({ status: 'succeeded' });
    expect([lookup.effects.length, refund.effects.length]).toEqual([2, 1]);
    expect((await tenant.actions()).map(({ state }) => state)).toEqual(['succeeded', 'succeeded']);
    expect(await tenant.budget()).toMatchObject({ settled: '0.111', reserved: '0' });

    const other = await client.startRun({ agent: 'other' });
    expect(await client.cancelRun({ run_id: other.id })).toMatchObject({ status: 'canceled' });
    expect(await client.finishRun({ run_id, status: 'succeeded' })).toMatchObject({ status: 'succeeded' });
    expect((await tenant.service.listRuns()).items).toHaveLength(2);
  });

  test.each([
    ['no reply', () => undefined],
    ["a proxy's error", () => new Response('Bad gateway', { status: 502 })],
    ['a redirect', () => new Response(null, { status: 302, headers: { location: '/login' } })],
    ['a web page', () => new Response('<html>')],
    ["another service's yes", () => Response.json({ ok: true })],
    ['silence', () => new Promise(() => {})],
  ])('nothing runs on %s', async (_, alter) => {
    const { spend, call } = await behindProxy(alter, { retries: 0, timeoutMs: 300 });
    const tool = mockTool('lookup_order');
    const problems = await Promise.all([refusal(spend(tool.execute)), refusal(call(tool))]);
    expect([problems, tool.effects]).toMatchObject([[{ code: 'unavailable' }, { code: 'unavailable' }], []]);
  });

  test('it tries three times, but a refusal or a PUT only once', async () => {
    const lossy = await behindProxy(() => undefined);
    await refusal(lossy.spend(() => 1));
    await refusal(lossy.client.putPolicy({ tenant: lossy.tenant.id }));
    expect(lossy.sent).toEqual(['reservations', 'reservations', 'reservations', 'policy']);
    expect(await lossy.tenant.budget()).toMatchObject({ reserved: '0.1' });

    const { client, run_id, sent } = await behindProxy((reply) => reply);
    expect([(await refusal(client.reserve({ run_id, usd: '1' }))).status, sent.length]).toEqual([402, 1]);
  });

  test('a result is not thrown away when its report gets no answer', async () => {
    const { spend, call } = await behindProxy((reply, sent) => sent.length % 2 === 1 && reply, { retries: 0 });
    expect([await spend(() => 7), await call(mockTool('lookup_order'))]).toMatchObject([7, { result: 'done' }]);
  });

  async function withWebhook(onDecision) {
    const [tenant, tool, deliveries, decisions] = [await bursar.tenant(), mockTool('refund'), [], []];
    const url = await startHandler(async (request) => {
      const delivery = { headers: Object.fromEntries(request.headers), body: await request.text() };
      if (delivery.body.includes('action.ready')) deliveries.push(delivery);
      return post(delivery);
    });
    const { secret } = await tenant.owner.putDestination({ tenant: tenant.id, name: 'app', kind: 'webhook', url });
    const handle = decisionHandler({
      bursar: (id) => bursar.as(tenant.tokens.service, id),
      secret,
      tools: [tool],
      onDecision: (decision) => decisions.push(decision) && onDecision?.(decisions),
    });
    const post = (delivery) => handle(new Request(url, { method: 'POST', ...delivery }));
    const run = await tenant.startRun();
    const { action } = await callTool(tenant.service, tool, { run_id: run.id, arguments: REFUND });
    return { tenant, run, action, secret, effects: tool.effects, deliveries, decisions, post };
  }

  async function pass(seconds) {
    bursar.advance(seconds);
    await bursar.drain();
  }

  test("an approval's webhook runs the tool once, through a redelivery and a replay", async () => {
    const { tenant, run, action, effects, deliveries, decisions, post } = await withWebhook((heard) => {
      if (heard.length === 1) throw new Error('The queue is down.');
    });
    await tenant.decide(action);
    await pass(0);
    await pass(5);
    expect([deliveries.length, (await post(deliveries[0])).status, effects]).toEqual([2, 204, [REFUND]]);
    const decision = { tenant: tenant.id, rootRunId: run.id, action: { id: action.id }, result: { result: 'done' } };
    expect(decisions).toMatchObject([decision, decision, decision]);
  });

  test('a rejection is passed on, and a request that is altered, unsigned, old or huge is not', async () => {
    const { tenant, action, secret, effects, deliveries, decisions, post } = await withWebhook();
    await tenant.decide(action, 'reject');
    await pass(0);
    const [{ headers, body }] = deliveries;
    const signed = (key, time) => ({
      ...headers,
      'webhook-timestamp': String(Math.floor(time / 1000)),
      'webhook-signature': new Webhook(key).sign(headers['webhook-id'], new Date(time), body),
    });
    const answers = await Promise.all([
      post({ headers, body: body.replace('rejected', 'approved') }),
      post({ body }),
      post({ headers: signed(`whsec_${'A'.repeat(32)}`, Date.now()), body }),
      post({ headers: signed(secret, Date.now() - 301_000), body }),
      post({ headers, body: body.padEnd(100_000) }),
    ]);
    expect(answers.map(({ status }) => status)).toEqual([401, 401, 401, 401, 413]);
    expect([decisions, effects]).toMatchObject([[{ result: { status: 'refused' } }], []]);
    expect(() => decisionHandler({ bursar: tenant.service, secret: undefined })).toThrow('whsec_');
  });

  test.each([
    [false, 5, 'succeeded', [REFUND]],
    [true, HOUR, 'expired', []],
  ])('an approval that meets a freeze is tried again (still frozen: %s)', async (frozen, seconds, state, expected) => {
    const { tenant, action, effects, decisions } = await withWebhook();
    const freeze = (value) => bursar.admin.freezeTenant({ tenant: tenant.id, frozen: value, reason: 'A drill.' });
    await tenant.decide(action);
    await freeze(true);
    await pass(0);
    expect(decisions).toEqual([]);
    await freeze(frozen);
    await pass(seconds);
    expect([decisions, effects]).toMatchObject([[{ action: { state } }], expected]);
  });
});
