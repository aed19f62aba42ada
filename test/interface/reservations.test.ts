import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseUsd } from '../../src/api/amounts.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, refusal } from '../helpers/tenants.ts';

const CALL = { model: 'house-model', input_tokens: 10_000, max_output_tokens: 1000 };

suite('reservations', () => {
  const bursar = useBursar();

  async function held(request = { usd: '0.1' }, runOptions = {}) {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun(runOptions);
    const { id: reservation_id, usd } = await tenant.reserve(run, request);
    return { tenant, run, usd, hold: { reservation_id }, service: tenant.service };
  }

  test('settles in full above the estimate, and the debt blocks the next call', async () => {
    const { tenant, run, hold, service } = await held();
    expect(await service.settle({ ...hold, usd: '0.3', provider_request_id: 'req_1' })).toMatchObject({
      state: 'settled',
      usd: '0.3',
      estimate: { usd: '0.1' },
      provider_request_id: 'req_1',
    });
    expect(await tenant.run(run)).toMatchObject({ settled_usd: '0.3', reserved_usd: '0' });
    expect(await refusal(tenant.reserve(run, { usd: '0' }))).toMatchObject({ budget: 'run.usd', remaining: '0' });
  });

  test('a repeated settlement is harmless, and a different one is refused', async () => {
    const { tenant, hold, service } = await held();
    await service.settle({ ...hold, usd: '0.05' });
    await service.settle({ ...hold, usd: '0.050' });
    expect(await refusal(service.settle({ ...hold, usd: '0.06' }))).toMatchObject({ status: 409, state: 'settled' });
    expect(await refusal(service.release(hold))).toMatchObject({ status: 409 });
    expect(await tenant.budget()).toMatchObject({ settled: '0.05', reserved: '0' });
  });

  test('a late bill settles a released reservation', async () => {
    const { tenant, hold, service } = await held();
    await service.release(hold);
    await service.release(hold);
    expect(await tenant.budget()).toMatchObject({ settled: '0', reserved: '0' });
    await service.settle({ ...hold, usd: '0.07' });
    expect(await tenant.budget()).toMatchObject({ settled: '0.07', reserved: '0' });
  });

  test('with no report it becomes unknown and stays reserved until a late one', async () => {
    const { tenant, hold, service } = await held({ usd: '0.1', ttl_seconds: 10 });
    bursar.advance(9);
    await bursar.drain();
    expect((await service.getReservation(hold)).state).toBe('reserved');
    bursar.advance(1);
    await bursar.drain();
    expect((await service.listReservations({ state: 'unknown' })).items).toMatchObject([{ id: hold.reservation_id }]);
    expect((await tenant.budget()).reserved).toBe('0.1');
    await service.settle({ ...hold, usd: '0.02' });
    expect(await tenant.budget()).toMatchObject({ settled: '0.02', reserved: '0' });
  });

  test('only an admin member resolves a hold, and only an unknown one', async () => {
    const { tenant, hold, service } = await held();
    const resolution = { ...hold, state: 'settled', usd: '0.04', reason: 'It is on the invoice.' };
    expect(await refusal(tenant.owner.resolveReservation(resolution))).toMatchObject({ code: 'wrong_state' });
    await service.markUnknown(hold);
    expect(await refusal(tenant.finance.resolveReservation(resolution))).toMatchObject({ code: 'forbidden' });
    await tenant.owner.resolveReservation(resolution);
    expect(await tenant.budget()).toMatchObject({ settled: '0.04', reserved: '0' });
    expect((await tenant.events()).at(-1)).toMatchObject({
      actor: 'member:owner',
      data: { reason: resolution.reason },
    });
  });

  test('prices a model call from its request, and its usage by the policy that admitted it', async () => {
    const { tenant, run, usd, hold, service } = await held(CALL);
    expect(usd).toBe('0.015');
    await tenant.putPolicy({});
    const usage = { input_tokens: 10_000, cache_read_tokens: 8000, output_tokens: 100 };
    expect(await service.settle({ ...hold, usage })).toMatchObject({ usd: '0.0033' });
    expect((await tenant.run(run)).settled).toEqual({ usd: '0.0033', tokens: 10_100, model_calls: 1 });
  });

  test('refuses by name what it cannot price, and a hold that it cannot settle stays', async () => {
    const { tenant, run, hold, service } = await held(CALL);
    const denied = await refusal(tenant.reserve(run, { ...CALL, model: 'mystery-1' }));
    expect(denied).toMatchObject({ status: 403, code: 'not_priced', detail: expect.stringContaining('"mystery-1"') });
    const usage = { input_tokens: 1, output_tokens: 1, service_tier: 'ultrafast' };
    expect((await refusal(service.settle({ ...hold, usage }))).detail).toContain('house-model@ultrafast');
    expect((await tenant.run(run)).reserved_usd).toBe('0.015');
  });

  test('an operation gets its first attempt and two retries, even when each is released', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const attempt = (operation_id) => tenant.reserve(run, { usd: '0.01', operation_id });
    for (let count = 0; count < 3; count++) await tenant.service.release({ reservation_id: (await attempt('a')).id });
    expect(await refusal(attempt('a'))).toMatchObject({ status: 402, budget: 'run.retries' });
    expect(await attempt('b')).toMatchObject({ state: 'reserved' });
  });

  test.each([
    [{}, 'usd'],
    [{ usd: 0.1 }, 'usd'],
    [{ usd: '-1' }, 'usd'],
    [{ usd: '1e3' }, 'usd'],
    [{ usd: '0.000000001' }, 'usd'],
    [{ usd: '0', ...CALL }, 'usd'],
    [{ usd: '1', input_tokens: 5 }, 'model'],
    [{ ...CALL, max_output_tokens: undefined }, 'max_output_tokens'],
    [{ ...CALL, input_tokens: 1.5 }, 'input_tokens'],
    [{ usd: '0.1', ttl_seconds: 0 }, 'ttl_seconds'],
    [{ usd: '0.1', operation_id: 'a\u0000b' }, 'operation_id'],
    [{ usd: '0.1', idempotency_key: '' }, 'idempotency_key'],
    [{ usd: '0.1', dollars: '1' }, 'dollars'],
  ])('%j is refused for its %s, and changes nothing', async (request, field) => {
    const { tenant, run } = await held();
    const before = await tenant.events();
    expect(await refusal(tenant.reserve(run, request))).toMatchObject({
      status: 400,
      code: 'invalid_request',
      errors: [{ field }],
    });
    expect(await tenant.events()).toEqual(before);
    expect((await tenant.budget()).reserved).toBe('0.1');
  });

  test('after 1,000 calls of every fate, the holds left are unknown and the balances are their sum', async () => {
    const tenant = await bursar.tenant({ policy: { ...POLICY, limits: { usd: '3', active_seconds: null } } });
    const run = await tenant.startRun();
    const fates = fc.sample(
      fc.tuple(fc.constantFrom('settle', 'release', 'markUnknown', 'vanish'), fc.integer({ min: 1000, max: 9999 })),
      { seed: 7, numRuns: 1000 },
    );
    let refused = 0;
    const call = async ([fate, digits]) => {
      const hold = await tenant.reserve(run, { usd: `0.00${digits}` }).catch(() => {
        refused += 1;
      });
      if (!hold || fate === 'vanish') return;
      await tenant.service[fate]({ reservation_id: hold.id, usd: fate === 'settle' ? `0.004${digits}` : undefined });
    };
    for (let start = 0; start < fates.length; start += 100)
      await Promise.all(fates.slice(start, start + 100).map(call));
    bursar.advance(300);
    await bursar.drain();

    const { items } = await tenant.service.listReservations({ limit: 1000 });
    const sum = (state) =>
      items.filter((item) => item.state === state).reduce((total, { usd }) => total + parseUsd(usd), 0n);
    expect(refused).toBeGreaterThan(0);
    expect(items).toHaveLength(1000 - refused);
    expect(new Set(items.map(({ state }) => state))).toEqual(new Set(['settled', 'released', 'unknown']));
    const [budget, { settled_usd, reserved_usd }] = [await tenant.budget(), await tenant.run(run)];
    expect([budget.settled, budget.reserved].map(parseUsd)).toEqual([sum('settled'), sum('unknown')]);
    expect([settled_usd, reserved_usd]).toEqual([budget.settled, budget.reserved]);
  });
});
