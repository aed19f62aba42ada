import { expect, test } from 'vitest';
import { BursarError, NothingHappened, callTool, resumeTool, withBudget } from '../../src/client/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { mockTool } from '../helpers/loopback.ts';
import { REFUND, refusal } from '../helpers/tenants.ts';

const ORDER = { order_id: '1' };
const MODEL_CALL = { model: 'house-model', input_tokens: 10_000, max_output_tokens: 1000 };
const fail = (error) => () => Promise.reject(error);

suite("the client's helpers", () => {
  const bursar = useBursar();

  async function start() {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    return {
      tenant,
      run,
      spend: (spending, work) => withBudget(tenant.service, { run_id: run.id, ...spending }, work),
      call: (tool, args, more) => callTool(tenant.service, tool, { run_id: run.id, arguments: args, ...more }),
      resume: (tool, { action }) => resumeTool(tenant.service, tool, action.id),
      lastHold: async () => (await tenant.service.listReservations()).items[0],
    };
  }

  test.each([
    ['what was stated', { usd: '0.1' }, 'settled', '0.1'],
    ['its cost', { usd: '0.1', cost: (usd) => ({ usd }) }, 'settled', '0.04'],
    [
      'its usage',
      { ...MODEL_CALL, cost: () => ({ usage: { input_tokens: 1000, output_tokens: 200 } }) },
      'settled',
      '0.002',
    ],
    ['the hold, without usage', MODEL_CALL, 'unknown', '0.015'],
    [
      'the hold, if usage makes no sense',
      { ...MODEL_CALL, cost: () => ({ usage: { input_tokens: -1 } }) },
      'unknown',
      '0.015',
    ],
  ])('withBudget charges %s', async (_, spending, state, usd) => {
    const { spend, lastHold } = await start();
    expect([await spend(spending, () => '0.04'), await lastHold()]).toMatchObject(['0.04', { state, usd }]);
  });

  test.each([
    [new Error('timed out'), 'unknown', '0.1'],
    [new NothingHappened('closed today'), 'released', '0'],
  ])('withBudget passes on %s, and the hold is %s', async (error, state, reserved) => {
    const { tenant, spend, lastHold } = await start();
    await expect(spend({ usd: '0.1' }, fail(error))).rejects.toBe(error);
    expect([await lastHold(), await tenant.budget()]).toMatchObject([{ state }, { reserved, settled: '0' }]);
  });

  test('withBudget does no work past the budget, and reports a mistake in a cost', async () => {
    const { spend, lastHold } = await start();
    const error = await spend({ usd: '1' }, fail(new Error('ran'))).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(BursarError);
    expect(error).toMatchObject({ code: 'budget_exceeded', status: 402, problem: { budget: 'run.usd' } });
    const mistaken = spend({ usd: '0.1', cost: () => ({ usd: 0.04 }) }, () => 1);
    expect(await refusal(mistaken)).toMatchObject({ errors: [{ field: 'usd' }] });
    expect(await lastHold()).toMatchObject({ state: 'unknown' });
  });

  test.each([
    [() => ({ found: 1 }), 'succeeded', /^{"found":1}$/, { settled: '0.001', reserved: '0' }],
    [fail(new NothingHappened('No such order.')), 'failed', /^Failed.*No such order/, { settled: '0', reserved: '0' }],
    [fail(new Error('card 4242')), 'unknown', /^Outcome unknown\D*$/, { settled: '0', reserved: '0.001' }],
  ])('an allowed tool runs at once (%#)', async (execute, status, message, budget) => {
    const { tenant, call } = await start();
    const done = await call({ name: 'lookup_order', execute }, ORDER);
    expect(done).toMatchObject({ status, message: expect.stringMatching(message) });
    expect([await tenant.action(done.action), await tenant.budget()]).toMatchObject([{ state: status }, budget]);
  });

  test('a result that cannot be stored is still a success', async () => {
    const { tenant, call } = await start();
    const done = await call({ name: 'lookup_order', execute: () => 1n }, ORDER);
    expect([done.result, (await tenant.action(done.action)).state]).toEqual([1n, 'succeeded']);
  });

  test('a refused call runs nothing, and an ended run throws', async () => {
    const { tenant, run, call } = await start();
    const tool = mockTool('lookup_order');
    for (const [changes, args, code] of [
      [{ name: 'unlisted' }, ORDER, 'tool_not_allowed'],
      [{}, { order_id: 1 }, 'invalid_request'],
      [{ stage: 'mock' }, ORDER, 'stage_mismatch'],
      [{ check: () => `Not yours.${'!🙂'.repeat(300)}` }, ORDER, 'ineligible'],
      [{ check: () => `${'!'.repeat(499)}🙂` }, ORDER, 'ineligible'],
    ]) {
      expect(await call({ ...tool, ...changes }, args)).toMatchObject({ status: 'refused', problem: { code } });
    }
    await expect(call({ ...tool, check: () => false }, ORDER)).rejects.toThrow('check must return a reason');
    await tenant.service.cancelRun({ run_id: run.id });
    expect([(await refusal(call(tool, ORDER))).code, tool.effects]).toEqual(['run_ended', []]);
  });

  test('an approved call has one effect, however often it is resumed', async () => {
    const { tenant, call, resume } = await start();
    const tool = mockTool('refund', { describe: () => ({ facts: { paid: 1000 } }), usd: () => '0.004' });
    const waiting = await call(tool, REFUND);
    expect([waiting, await resume(tool, waiting), tool.effects]).toMatchObject([
      { status: 'waiting', action: { facts: { paid: 1000 } } },
      { status: 'waiting' },
      [],
    ]);
    await tenant.decide(waiting.action);
    await expect(resume(mockTool('lookup_order'), waiting)).rejects.toThrow('is a call of "refund"');
    await Promise.all([1, 2, 3].map(() => resume(tool, waiting)));
    expect(await resume(tool, waiting)).toMatchObject({ status: 'succeeded', result: 'done' });
    expect([tool.effects, (await tenant.budget()).settled]).toEqual([[REFUND], '0.004']);
  });

  test('the check runs again before the claim', async () => {
    const { tenant, call, resume } = await start();
    const answers = [undefined, 'Already refunded.'];
    const tool = mockTool('refund', { check: () => answers.shift() });
    const waiting = await call(tool, REFUND);
    await tenant.decide(waiting.action);
    expect([await resume(tool, waiting), tool.effects]).toMatchObject([
      { status: 'refused', message: expect.stringContaining('Already refunded.'), action: { state: 'canceled' } },
      [],
    ]);
  });

  test('an edited call runs as edited and says so, and a rejected one never runs', async () => {
    const { tenant, call, resume } = await start();
    const [tool, smaller] = [mockTool('refund'), { ...REFUND, amount_minor: 250 }];
    const [edited, rejected] = [await call(tool, REFUND), await call(tool, { ...REFUND, payment_id: 'pay_2' })];
    const { id: action_id, hash } = edited.action;
    await tenant.decide(await tenant.finance2.editAction({ action_id, hash, arguments: smaller }));
    await tenant.decide(rejected.action, 'reject');
    expect(JSON.parse((await resume(tool, edited)).message)).toMatchObject({ arguments: smaller, result: 'done' });
    expect(await resume(tool, rejected)).toMatchObject({
      status: 'refused',
      message: expect.stringMatching(/^Rejected/),
    });
    expect(tool.effects).toEqual([smaller]);
  });

  test('a repeated key finds the first call, even after its effect has changed what the check says', async () => {
    const { call } = await start();
    const tool = mockTool('lookup_order', { check: () => (tool.effects.length > 0 ? 'Already done.' : undefined) });
    const again = (args) => call(tool, args, { idempotency_key: 'job-1' });
    const first = await again(ORDER);
    expect(await again(ORDER)).toMatchObject({ status: 'succeeded', result: 'done', action: { id: first.action.id } });
    expect(await again({ order_id: '2' })).toMatchObject({
      status: 'refused',
      problem: { code: 'idempotency_mismatch' },
    });
    expect(tool.effects).toEqual([ORDER]);
  });
});
