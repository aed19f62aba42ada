import { expect, test } from 'vitest';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, refusal, tally } from '../helpers/tenants.ts';

const UNLIMITED = { limits: { usd: null, active_seconds: null, model_calls: null, tool_calls: null } };

suite('budgets', () => {
  const bursar = useBursar();

  test('a new tenant has $10 a day', async () => {
    const tenant = await bursar.tenant();
    expect(await tenant.budget()).toMatchObject({ limit: '10', window: 'day', settled: '0', reserved: '0' });
  });

  test('50 reservations of $0.04 at once fill a $0.25 run with 6', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const calls = Array.from({ length: 50 }, () => tenant.reserve(run, { usd: '0.04' }));
    expect(await tally(calls)).toEqual({ ok: 6, budget_exceeded: 44 });
    expect(await tenant.run(run)).toMatchObject({ reserved_usd: '0.24', settled_usd: '0' });
  });

  test('admits up to the limit exactly, and a denial names the budget, what is left and the reset', async () => {
    bursar.setTime('2027-03-01T12:00:00Z');
    const tenant = await bursar.tenant();
    const run = await tenant.startRun(UNLIMITED);
    await tenant.reserve(run, { usd: '9.99999999' });
    const denied = await refusal(tenant.reserve(run, { usd: '0.00000002' }));
    expect(denied).toMatchObject({ status: 402, code: 'budget_exceeded', budget: 'daily', remaining: '0.00000001' });
    expect(denied.detail).toBe(
      'The budget "daily" has $0.00000001 left of $10, and this call needs $0.00000002. It resets at 2027-03-02T00:00:00.000Z.',
    );
    await tenant.reserve(run, { usd: '0.00000001' });
    expect((await tenant.budget()).reserved).toBe('10');
    expect((await tenant.events(run)).filter(({ type }) => type === 'request.denied')).toMatchObject([
      { data: { command: 'reserve', code: 'budget_exceeded', budget: 'daily', policy_version: 2 } },
    ]);
  });

  test("a Shanghai tenant's day ends at 16:00 UTC", async () => {
    bursar.setTime('2027-03-01T15:59:59Z');
    const tenant = await bursar.tenant({ time_zone: 'Asia/Shanghai' });
    const run = await tenant.startRun(UNLIMITED);
    await tenant.reserve(run, { usd: '10' });
    expect(await refusal(tenant.reserve(run, { usd: '0.01' }))).toMatchObject({
      resets_at: '2027-03-01T16:00:00.000Z',
    });
    bursar.advance(1);
    expect(await tenant.reserve(run, { usd: '10' })).toMatchObject({ state: 'reserved' });
  });

  test('after idle days the window still ends at midnight, and a hold counts in the day it was made', async () => {
    bursar.setTime('2027-03-01T09:00:00Z');
    const tenant = await bursar.tenant();
    const run = await tenant.startRun(UNLIMITED);
    bursar.setTime('2027-03-04T15:00:00Z');
    await tenant.reserve(run, { usd: '1' });
    expect((await tenant.budget()).resets_at).toBe('2027-03-05T00:00:00.000Z');
    bursar.setTime('2027-03-04T23:59:00Z');
    const hold = await tenant.reserve(run, { usd: '3' });
    bursar.setTime('2027-03-05T00:01:00Z');
    await tenant.service.settle({ reservation_id: hold.id, usd: '2' });
    expect(await tenant.budget()).toMatchObject({ settled: '0', reserved: '0' });
    bursar.setTime('2027-03-04T23:59:30Z');
    expect(await tenant.budget()).toMatchObject({ settled: '2', reserved: '1' });
  });

  test.each([
    ['hour', '2027-03-03T11:00:00.000Z'],
    ['day', '2027-03-04T00:00:00.000Z'],
    ['week', '2027-03-08T00:00:00.000Z'],
    ['month', '2027-04-01T00:00:00.000Z'],
  ])('a budget by the %s opens again at %s', async (window, resets_at) => {
    bursar.setTime('2027-03-03T10:30:00Z');
    const tenant = await bursar.tenant();
    await tenant.putBudget('cap', { limit: '1', window });
    const run = await tenant.startRun(UNLIMITED);
    await tenant.reserve(run, { usd: '1' });
    expect(await refusal(tenant.reserve(run, { usd: '1' }))).toMatchObject({ budget: 'cap', resets_at });
    bursar.setTime(resets_at);
    expect(await tenant.reserve(run, { usd: '1' })).toMatchObject({ usd: '1' });
  });

  test('a total budget never resets, and changing its limit keeps its balance', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('cap', { limit: '1', window: 'total' });
    const run = await tenant.startRun(UNLIMITED);
    await tenant.reserve(run, { usd: '1' });
    bursar.advance(400 * 24 * HOUR);
    expect(await tenant.putBudget('cap', { limit: '1.5', window: 'total' })).toMatchObject({
      limit: '1.5',
      reserved: '1',
    });
    expect(await refusal(tenant.reserve(run, { usd: '1' }))).toMatchObject({ remaining: '0.5', resets_at: null });
    await bursar.admin.deleteBudget({ tenant: tenant.id, name: 'cap' });
    expect(await tenant.reserve(run, { usd: '1' })).toMatchObject({ usd: '1' });
  });

  const MODEL_CALL = { model: 'house-model', input_tokens: 60, max_output_tokens: 40 };
  const LOOKUP = { tool: 'lookup_order', arguments: { order_id: '1' }, claim: true };
  test.each([
    ['tokens', 250, (tenant, run) => tenant.reserve(run, MODEL_CALL)],
    ['model_calls', 2, (tenant, run) => tenant.reserve(run, MODEL_CALL)],
    ['credits', 10, (tenant, run) => tenant.reserve(run, { credits: 5 })],
    ['risk_points', 8, (tenant, run) => tenant.propose(run, {}, LOOKUP)],
    ['tool_calls', 2, (tenant, run) => tenant.propose(run, {}, LOOKUP)],
  ])('a limit in %s holds, as a budget and on a run', async (unit, limit, call) => {
    const lookup_order = { ...POLICY.tools.lookup_order, risk_points: 4 };
    const tenant = await bursar.tenant({ policy: { ...POLICY, tools: { lookup_order } } });
    await tenant.putBudget('cap', { unit, limit, match: { agent: 'capped' } });
    const runs = {
      cap: await tenant.startRun({ agent: 'capped' }),
      [`run.${unit}`]: await tenant.startRun({ limits: { [unit]: limit } }),
    };
    for (const [budget, run] of Object.entries(runs)) {
      await call(tenant, run);
      await call(tenant, run);
      expect(await refusal(call(tenant, run))).toMatchObject({ code: 'budget_exceeded', budget, unit, limit });
      // Plain dollars count as none of these.
      await tenant.reserve(run, { usd: '0.01' });
    }
  });

  test('`match` takes only calls that have all its labels', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('eu-billing', { limit: '0.01', match: { agent: 'billing', region: 'eu' } });
    const reserveWith = async (options) => tenant.reserve(await tenant.startRun(options), { usd: '0.02' });
    await reserveWith({ labels: { region: 'us' } });
    await reserveWith({ agent: 'sales', labels: { region: 'eu' } });
    expect(await refusal(reserveWith({ labels: { region: 'eu' } }))).toMatchObject({ budget: 'eu-billing' });
  });

  test('`each` gives every value an allowance, and calls without the label share one', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('per-user', { limit: '0.1', each: 'user' });
    for (const user of ['operator', 'finance', undefined]) {
      await tenant.reserve(await tenant.startRun({ user }), { usd: '0.06' });
      const second = tenant.reserve(await tenant.startRun({ user }), { usd: '0.06' });
      expect(await refusal(second)).toMatchObject({ budget: 'per-user', remaining: '0.04' });
    }
    expect((await tenant.budget('per-user')).reserved).toBe('0.18');
    const first = await tenant.viewer.listBalances({ name: 'per-user', limit: 2 });
    const rest = await tenant.viewer.listBalances({ name: 'per-user', cursor: first.next_cursor });
    expect([...first.items, ...rest.items]).toEqual(
      [null, 'finance', 'operator'].map((value) => ({ value, limit: '0.1', settled: '0', reserved: '0.06' })),
    );
  });

  test("delegating to another agent does not escape the first one's budget", async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('billing', { limit: '0.05', match: { agent: 'billing' } });
    const child = await tenant.startRun({ agent: 'helper', parent_id: (await tenant.startRun()).id });
    expect(await refusal(tenant.reserve(child, { usd: '0.06' }))).toMatchObject({ budget: 'billing' });
    await tenant.reserve(child, { usd: '0.05' });
    expect((await tenant.budget()).reserved).toBe('0.05');
  });

  test('children with their own values of an `each` label do not share an allowance, and count once in the total', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('teams', { limit: '0.1', each: 'team' });
    await tenant.putBudget('agents', { limit: '1', each: 'agent' });
    const parent = await tenant.startRun();
    for (const team of ['a', 'b']) {
      await tenant.reserve(await tenant.startRun({ agent: 'helper', parent_id: parent.id, labels: { team } }), {
        usd: '0.1',
      });
    }
    expect([(await tenant.budget('teams')).reserved, (await tenant.budget('agents')).reserved]).toEqual(['0.2', '0.2']);
  });

  test('stays exact past what a double can hold', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('daily', { limit: '999999999999' });
    const run = await tenant.startRun(UNLIMITED);
    await tenant.reserve(run, { usd: '123456789012.12345678' });
    await tenant.reserve(run, { usd: '0.00000001' });
    expect((await tenant.budget()).reserved).toBe('123456789012.12345679');
  });
});
