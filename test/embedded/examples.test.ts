// Runs examples/ against a real server. The model and Supabase's sign-in are mocks.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { createHandler } from '../../examples/supabase/functions/refunds/handler.js';
import { STATUS_BY_CODE } from '../../src/api/problem.ts';
import { formatMoney, revealHidden } from '../../src/client/index.ts';
import { useExampleBursar } from '../helpers/examples.ts';
import { scratchFolder } from '../helpers/databases.ts';
import { calls, says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { freePort } from '../helpers/programs.ts';
import { listenOnLoopback } from '../helpers/sign-in.ts';

// As the function's deno.json does.
vi.mock('bursar/client', () => import('../../dist/bursar-client.js'));

const REFUND = { payment_id: 'pay_1001', amount_minor: 4900, currency: 'USD', reason: 'The lamp arrived broken.' };
const MODEL_FAILURES = [
  [429, 'released'],
  [500, 'unknown'],
];

const bursar = useExampleBursar();
let model, tenant, env;
beforeAll(async () => void (model = await startMockOpenAi()));
afterAll(() => model?.close());
beforeEach(async () => {
  tenant = await bursar.tenant();
  Object.assign(model, { requests: [], replies: [], reply: () => says(REFUND.reason) });
  env = {
    BURSAR_URL: bursar.url,
    BURSAR_TOKEN: tenant.tokens.service,
    OPENAI_BASE_URL: model.url,
    OPENAI_API_KEY: 'mock',
  };
});

const runs = async () => (await tenant.service.listRuns({})).items;
const reservations = async () => (await tenant.service.listReservations({})).items;

const runner =
  (file) =>
  (args = [], more = {}) =>
    new Promise((resolve) => {
      execFile(process.execPath, [`examples/${file}`, ...args], { env: { ...env, ...more } }, (error, out, err) =>
        resolve(`${out}${err}exit ${error?.code ?? 0}`),
      );
    });

test('openai-agents.mjs hands off, waits, and refunds once in another process', async () => {
  const example = runner('openai-agents.mjs');
  const stateFile = `${scratchFolder()}/state.json`;
  model.replies.push(
    calls(['lookup_order', { order_id: 'o_1001' }]),
    calls(['transfer_to_billing', {}]),
    calls(['refund', REFUND]),
    says('Refunded.'),
  );
  expect(await example([stateFile])).toMatch(/^Waiting for act_.*\nexit 0$/);
  await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
  expect(await example([stateFile])).toMatch(/^Mock refund of 4900 .*act_.*\nRefunded.\nexit 0$/);
  expect(await runs()).toMatchObject([{ agent: 'billing', status: 'succeeded' }, { status: 'succeeded' }]);
});

describe('fetch.mjs', () => {
  const example = runner('fetch.mjs');

  test.each([
    [undefined, 'succeeded', 'succeeded'],
    ['decline', 'failed', 'failed'],
    ['timeout', 'unknown', 'suspended'],
  ])('pays only after approval, and once, with MOCK_PAYMENTS=%s', async (MOCK_PAYMENTS, state, status) => {
    const printed = await example();
    const [action] = await tenant.actions();
    expect(printed).toBe(`${action.id} is pending.\nexit 0`);
    expect(action.arguments).toEqual(REFUND);
    expect(await example([action.id])).toMatch(/^(approval_required|wrong_state): .*\nexit 1$/);

    await tenant.decide(action);
    expect(await example([action.id], { MOCK_PAYMENTS })).toBe(`Outcome: ${state}.\nexit 0`);
    expect(await example([action.id])).toMatch(/^wrong_state: .*\nexit 1$/);
    expect(await tenant.actions()).toMatchObject([{ state, attempt: 1 }]);
    expect(await runs()).toMatchObject([{ status, settled_usd: '0.00021' }]);
  });

  test.each(MODEL_FAILURES)("the model's %i leaves the reservation %s", async (status, state) => {
    model.replies.push({ status });
    expect(await example()).toBe(`The model answered ${status}.\nexit 1`);
    expect(await reservations()).toMatchObject([{ state }]);
    expect(await runs()).toMatchObject([{ status: 'failed' }]);
  });

  test('calls no model without a budget, or without Bursar', async () => {
    await tenant.putBudget('daily', { limit: '0.00000001' });
    expect(await example()).toMatch(/^budget_exceeded: .*"daily".*\nexit 1$/);
    expect(await example([], { BURSAR_URL: `http://127.0.0.1:${await freePort()}` })).toMatch(/not answer.*\nexit 1$/);
    expect(model.requests).toEqual([]);
  });

  test('counts each call once when its first answer is lost', async () => {
    const seen = new Set();
    const proxy = await listenOnLoopback(async (request, response) => {
      const { authorization } = request.headers;
      const headers = { authorization, 'content-type': 'application/json' };
      const answer = await fetch(bursar.url + request.url, { method: 'POST', headers, body: await text(request) });
      if (seen.has(request.url)) return response.writeHead(answer.status).end(await answer.text());
      seen.add(request.url);
      return response.destroy();
    });
    onTestFinished(proxy.close);
    expect(await example([], { BURSAR_URL: proxy.url })).toMatch(/is pending.\nexit 0$/);
    expect(await runs()).toMatchObject([{ settled: { model_calls: 1, tool_calls: 1 }, reserved_usd: '0' }]);
  });
});

describe('the Supabase function', () => {
  let handler, site;
  beforeAll(async () => {
    site = await listenOnLoopback(async (request, response) => {
      const { method, headers } = request;
      const answer = await handler(new Request(site.url + request.url, { method, headers, body: await text(request) }));
      response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
    });
  });
  afterAll(() => site?.close());
  beforeEach(async () => {
    const destination = { kind: 'webhook', url: `${site.url}/refunds/webhook`, topics: ['action.ready'] };
    const { secret } = await bursar.admin.putDestination({ tenant: tenant.id, name: 'refunds', ...destination });
    handler = createHandler({ ...env, BURSAR_TENANT: tenant.id, BURSAR_WEBHOOK_SECRET: secret });
  });

  async function ask(fields, token) {
    const response = await fetch(`${site.url}/refunds`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token ?? (await bursar.issuer.sign({ sub: 'operator' }))}` },
      body: JSON.stringify({ payment_id: 'pay_1001', complaint: 'My lamp came in pieces.', ...fields }),
    });
    return [response.status, await response.json()];
  }

  test.each([
    ['approve', { state: 'succeeded', attempt: 1, result: { amount_minor: 4900 } }, 'succeeded'],
    ['reject', { state: 'rejected', attempt: 0 }, 'failed'],
  ])('proposes a refund as its user, and the webhook resumes it: %s', async (decision, ending, status) => {
    const answer = await ask();
    const [action] = await tenant.actions();
    expect(answer).toMatchObject([200, { status: 'waiting', action_id: action.id }]);
    expect(action).toMatchObject({ initiator: 'operator', arguments: REFUND, facts: { item: 'Desk lamp' } });

    await tenant.decide(action, decision);
    await bursar.drain();
    expect(await tenant.actions()).toMatchObject([ending]);
    expect(await runs()).toMatchObject([{ status, user: 'operator', settled_usd: '0.00021' }]);
    expect((await tenant.owner.listDeliveries({})).items).toMatchObject([{ state: 'delivered', attempts: 1 }]);
  });

  test('refuses a second refund of a payment while the first waits', async () => {
    await ask();
    expect(await ask()).toMatchObject([200, { status: 'refused' }]);
    expect(await runs()).toMatchObject([{ status: 'failed' }, { status: 'suspended' }]);
  });

  test('pays the arguments that a person edited', async () => {
    await ask();
    const [{ id: action_id, hash }] = await tenant.actions();
    const edited = await tenant.finance2.editAction({ action_id, hash, arguments: { ...REFUND, amount_minor: 900 } });
    await bursar.drain();
    await tenant.decide(edited);
    await bursar.drain();
    expect(await tenant.action(edited)).toMatchObject({ state: 'succeeded', result: { amount_minor: 900 } });
  });

  test('calls no model for a stranger, bad input or a spent budget', async () => {
    for (const token of ['', tenant.tokens.service, await bursar.issuer.sign({ sub: 'stranger' })]) {
      expect((await ask({}, token))[0]).toBe(401);
    }
    expect((await ask({ complaint: 'x'.repeat(2001) }))[0]).toBe(400);
    expect((await ask({ payment_id: 'pay_0' }))[0]).toBe(404);
    await tenant.putBudget('daily', { limit: '0.00000001' });
    expect(await ask()).toMatchObject([402, { code: 'budget_exceeded' }]);
    expect(model.requests).toEqual([]);
  });

  test.each(MODEL_FAILURES)("the model's %i leaves the reservation %s", async (status, state) => {
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    model.replies.push({ status });
    expect((await ask())[0]).toBe(502);
    expect(await reservations()).toMatchObject([{ state }]);
    expect(await runs()).toMatchObject([{ status: 'failed' }]);
  });
});

describe('the prompt for Lovable', () => {
  const prompt = fs.readFileSync('examples/supabase/lovable-prompt.md', 'utf8');
  const namesIn = (cell) => cell.match(/(?<=`)[\w.]+(?=`)/g) ?? [];

  async function call(method, path, body, sub = 'finance') {
    const headers = { authorization: `Bearer ${await bursar.issuer.sign({ sub })}`, 'bursar-tenant': tenant.id };
    const sent = method === 'POST' && {
      body: JSON.stringify(body),
      headers: { ...headers, 'content-type': 'application/json' },
    };
    const query = sent ? '' : new URLSearchParams(body).toString().replace(/^./, '&$&');
    return (await fetch(`${bursar.url}/api/v1${path}${query}`, { method, headers, ...sent })).json();
  }

  test('names calls and fields that the server has', async () => {
    const run = await tenant.startRun();
    const { id, hash } = await tenant.propose(run, {}, { facts: { item: 'Desk lamp' } });
    await tenant.propose(run, { payment_id: 'pay_2' });
    const { next_cursor: cursor } = await call('GET', '/actions?state=pending', { limit: 1 });
    const values = { cursor, hash, decision: 'approve', note: 'Fine.' };

    const rows = [...prompt.matchAll(/^\| `(GET|POST) (\S+)` \|(.*)\|(.*)\|$/gm)];
    expect(rows).toHaveLength(4);
    for (const [, method, path, sends, uses] of rows) {
      const body = Object.fromEntries(namesIn(sends).map((name) => [name, values[name] ?? 'unknown']));
      const answer = await call(method, path.replace('{id}', id), body);
      for (const field of namesIn(uses)) expect(answer).toHaveProperty(field);
    }
  });

  test('names the errors that a decision gets', async () => {
    const { id, hash } = await tenant.propose(await tenant.startRun());
    const decide = (sub, fields) =>
      call('POST', `/actions/${id}/decision`, { decision: 'approve', hash, ...fields }, sub);
    const refusals = [await decide('stranger'), await decide('viewer'), await decide('operator')];
    refusals.push(await decide('finance', { hash: 'other' }));
    await decide('finance', { decision: 'reject' });
    refusals.push(await decide('finance2'), { status: STATUS_BY_CODE.unavailable, code: 'unavailable' });

    const rows = [...prompt.matchAll(/^\| (\d+) \|(.*?)\|/gm)];
    const named = rows.flatMap(([, status, codes]) => namesIn(codes).map((code) => `${status} ${code}`));
    expect(new Set(named)).toEqual(new Set(refusals.map(({ status, code }) => `${status} ${code}`)));
  });

  test('shows money and hidden characters as Bursar does', () => {
    for (const [, decimals, codes] of prompt.matchAll(/^ {2}- (\d): (.*)$/gm)) {
      for (const currency of codes.split(' ')) {
        expect(formatMoney({ amount_minor: 0, currency })).toBe(`${(0).toFixed(Number(decimals))} ${currency}`);
      }
    }
    const characters = String.fromCharCode(...Array.from({ length: 0x10000 }, (_, code) => code));
    const hidden = characters.match(new RegExp(/^`\/(.*)\/gu`$/m.exec(prompt)[1], 'gu'));
    expect(revealHidden(characters).filter(({ isHidden }) => isHidden)).toHaveLength(hidden.length);
  });
});
