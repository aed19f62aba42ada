import { beforeEach, expect, test } from 'vitest';
import { z } from 'zod';
import { defineTool } from '../../src/index.ts';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { key, refusal } from '../helpers/tenants.ts';

// Each test says how the tool behaves, and sees every call that it got.
let behaviour;
let calls;
beforeEach(() => {
  calls = { execute: [], reconcile: [], check: [] };
  behaviour = { execute: () => ({ outcome: 'succeeded', result: 'done' }) };
});

const spy = (step) => (args, context) => {
  // Earlier tests' tenants may still have work that falls due.
  if (context.tenant !== behaviour.tenant) return undefined;
  calls[step].push({ args, context });
  return behaviour[step]?.(args, context);
};

const common = {
  description: 'A test tool.',
  schema: z.object({
    account: z.string(),
    count: z.coerce.number().transform((count) => count * 2),
    lines: z.array(z.object({ sku: z.string() }).nullable()).optional(),
  }),
  uniqueBy: ['account'],
  timeoutSeconds: 1,
  check: spy('check'),
  describe: ({ count }) => ({ summary: `Pay ${count}`, resources: ['account'] }),
  execute: spy('execute'),
};
const tools = [
  defineTool({ ...common, name: 'keyed', idempotent: true, reconcile: spy('reconcile') }),
  defineTool({ ...common, name: 'unkeyed', reconcile: spy('reconcile') }),
];
const lostReply = () => Promise.reject(new Error('socket closed while sending card 4242'));

suite('tools that run in Bursar', () => {
  const bursar = useBursar({ config: { tools } });

  async function propose(tool, entry = {}) {
    const tenant = await bursar.tenant({
      policy: { tools: { [tool]: { decision: 'approve', role: 'finance', usd: '0.01', ...entry } } },
    });
    behaviour.tenant = tenant.id;
    const run = await tenant.startRun();
    const request = { run_id: run.id, ...key(), tool, arguments: { account: 'a', count: '3' } };
    const again = (changes) => bursar.as(run.token).propose({ ...request, ...changes });
    return { tenant, run, again, action: await again() };
  }

  async function approveAndWork(tenant, action) {
    await tenant.decide(action);
    await bursar.drain();
  }

  async function pass(seconds) {
    bursar.advance(seconds);
    await bursar.drain();
  }

  test('arguments are parsed once, and that value is shown and run', async () => {
    const { tenant, run, action } = await propose('keyed');
    expect(action).toMatchObject({ runs_in: 'bursar', arguments: { count: 6 } });
    expect(await tenant.action(action)).toMatchObject({ summary: 'Pay 6', resources: ['account'] });
    await approveAndWork(tenant, action);
    expect(calls.execute).toMatchObject([
      { args: { count: 6 }, context: { tenant: tenant.id, run: { id: run.id, user: 'operator' } } },
    ]);
    expect(await tenant.action(action)).toMatchObject({ state: 'succeeded', result: 'done' });
  });

  test('an allowed tool answers with its result, and a repeat does not run it again', async () => {
    const { action, again } = await propose('keyed', { decision: 'allow' });
    expect(action).toMatchObject({ state: 'succeeded', result: 'done' });
    expect(await again()).toEqual(action);
    expect(calls.execute).toHaveLength(1);
  });

  test("unknown fields are refused, and policy's schema tightens the code's", async () => {
    const { again } = await propose('keyed', { schema: { properties: { count: { maximum: 6 } } } });
    const refusedFor = async (args) => (await refusal(again({ ...key(), arguments: args }))).errors[0].field;
    expect(await refusedFor({ account: 'b', count: 1, to: 'x' })).toBe('arguments.to');
    expect(await refusedFor({ account: 'b', count: 1, lines: [null, { sku: 'a', free: true }] })).toBe(
      'arguments.lines.1.free',
    );
    expect(await refusedFor({ account: 'b', count: 4 })).toBe('arguments.count');
  });

  test('a service key can neither claim it, report on it nor supply its facts', async () => {
    const { tenant, run, action } = await propose('keyed');
    await tenant.decide(action);
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 403 });
    expect(await refusal(tenant.report(action, 'succeeded'))).toMatchObject({ status: 403 });
    const withFacts = tenant.propose(run, {}, { tool: 'keyed', arguments: { account: 'b', count: 1 }, facts: {} });
    expect(await refusal(withFacts)).toMatchObject({ errors: [{ field: 'facts' }] });
  });

  test('its code does not run for a call that is not allowed', async () => {
    const { tenant, run, again } = await propose('keyed');
    expect(await refusal(again({ run_id: 'run_0' }))).toMatchObject({ status: 404 });
    expect(await refusal(again({ ...key(), tool: 'unkeyed' }))).toMatchObject({ code: 'tool_not_allowed' });
    const byViewer = tenant.viewer.propose({
      run_id: run.id,
      ...key(),
      tool: 'keyed',
      arguments: { account: 'b', count: 1 },
    });
    expect(await refusal(byViewer)).toMatchObject({ code: 'forbidden' });
    expect(calls.check).toHaveLength(1);
  });

  test('its check runs when proposed and again before the claim', async () => {
    const { tenant, action, again } = await propose('keyed');
    behaviour.check = () => 'The account is closed.';
    expect(await refusal(again({ ...key(), arguments: { account: 'b', count: 1 } }))).toMatchObject({
      status: 403,
      code: 'ineligible',
    });
    await approveAndWork(tenant, action);
    expect(await tenant.action(action)).toMatchObject({ state: 'canceled', reason: 'The account is closed.' });
    expect(calls.execute).toEqual([]);
  });

  test('a check that throws or answers oddly lets nothing through, and is tried again later', async () => {
    const { tenant, action, again } = await propose('keyed');
    behaviour.check = () => false;
    expect(await refusal(again({ ...key(), arguments: { account: 'b', count: 1 } }))).toMatchObject({ status: 503 });
    behaviour.check = lostReply;
    await approveAndWork(tenant, action);
    expect(calls.execute).toEqual([]);
    behaviour.check = undefined;
    await pass(30);
    expect((await tenant.action(action)).state).toBe('succeeded');
  });

  test('a lost reply is unknown, blocks a second proposal, and is settled by a lookup', async () => {
    const { tenant, run, action, again } = await propose('keyed');
    behaviour.execute = lostReply;
    await approveAndWork(tenant, action);
    expect(await refusal(again(key()))).toMatchObject({
      code: 'duplicate_action',
      action_id: action.id,
      state: 'unknown',
    });
    behaviour.reconcile = () => ({ outcome: 'succeeded', result: 'found' });
    await pass(2);
    expect(await tenant.action(action)).toMatchObject({ state: 'succeeded', result: 'found' });
    expect([calls.execute.length, (await tenant.run(run)).settled_usd]).toEqual([1, '0.01']);
    expect(JSON.stringify([bursar.log, await tenant.events()])).not.toContain('card 4242');
  });

  test('without an honoured key, an empty lookup proves nothing: it ends with a person', async () => {
    const { tenant, run, action } = await propose('unkeyed');
    behaviour.execute = lostReply;
    behaviour.reconcile = () => (calls.reconcile.length % 2 ? undefined : { outcome: 'not_executed' });
    await approveAndWork(tenant, action);
    for (let hours = 0; hours < 10; hours++) await pass(HOUR);
    expect([calls.execute.length, calls.reconcile.length]).toEqual([1, 6]);
    expect(await tenant.action(action)).toMatchObject({
      state: 'unknown',
      waiting: false,
      reason: expect.stringContaining('A person'),
    });
    expect((await tenant.run(run)).reserved_usd).toBe('0.01');
    await tenant.owner.resolveAction({ action_id: action.id, outcome: 'succeeded', reason: 'It is in the statement.' });
    expect(await tenant.run(run)).toMatchObject({ settled_usd: '0.01', reserved_usd: '0' });
  });

  test('with an honoured key it is sent again only after a lookup, under the same key, within its retries', async () => {
    const { tenant, action } = await propose('keyed');
    behaviour.execute = behaviour.reconcile = lostReply;
    await approveAndWork(tenant, action);
    await pass(2);
    expect(calls.execute).toHaveLength(1);
    behaviour.reconcile = undefined;
    for (const seconds of [10, 30, 120, 600]) await pass(seconds);
    expect(calls.execute.map(({ context }) => context.providerKey)).toEqual(Array(3).fill(`bursar-${action.id}`));
    expect((await tenant.action(action)).state).toBe('unknown');
  });

  test('a canceled run is still reconciled, but nothing is sent again', async () => {
    const { tenant, run, action } = await propose('keyed');
    behaviour.execute = lostReply;
    await approveAndWork(tenant, action);
    await tenant.service.cancelRun({ run_id: run.id });
    await pass(2);
    behaviour.reconcile = () => ({ outcome: 'succeeded' });
    await pass(10);
    expect([calls.execute.length, (await tenant.action(action)).state]).toEqual([1, 'succeeded']);
  });

  test('slow is not dead: "not found" while the call is in flight changes nothing, and its answer counts', async () => {
    const { tenant, run, action } = await propose('unkeyed');
    let answer;
    behaviour.execute = () => new Promise((resolve) => (answer = resolve));
    await approveAndWork(tenant, action);
    await pass(2);
    expect(await tenant.action(action)).toMatchObject({ state: 'unknown', reason: 'The call timed out.' });
    answer({ outcome: 'succeeded' });
    await expect.poll(async () => (await tenant.action(action)).state).toBe('succeeded');
    expect([calls.execute.length, calls.reconcile.length, (await tenant.run(run)).settled_usd]).toEqual([1, 1, '0.01']);
  });

  test('a tool that returns no outcome has an unknown one', async () => {
    behaviour.execute = () => 'ok';
    expect((await propose('unkeyed', { decision: 'allow' })).action.state).toBe('unknown');
  });

  test("policy can neither drop the code's business key nor put more of its arguments in events", async () => {
    const { tenant, again } = await propose('keyed', { unique_by: ['count'], safe_fields: ['account'] });
    expect((await tenant.events()).at(-1).data.arguments).toEqual({});
    expect(await refusal(again({ ...key(), arguments: { account: 'a', count: 1 } }))).toMatchObject({
      code: 'duplicate_action',
    });
  });

  test('an attempt that sent nothing is tried again after a growing wait', async () => {
    const { tenant, action } = await propose('unkeyed');
    behaviour.execute = () => ({ outcome: calls.execute.length < 3 ? 'not_executed' : 'succeeded' });
    await approveAndWork(tenant, action);
    const attempts = [];
    for (const seconds of [4, 1, 19, 1]) attempts.push(await pass(seconds).then(() => calls.execute.length));
    expect([attempts, (await tenant.action(action)).state]).toEqual([[1, 2, 2, 3], 'succeeded']);
  });
});
