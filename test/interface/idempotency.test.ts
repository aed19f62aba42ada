import { expect, test } from 'vitest';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { key, refusal } from '../helpers/tenants.ts';

suite('idempotency keys', () => {
  const bursar = useBursar();

  test('repeats, even at once or after the state has moved, get the first answer', async () => {
    const tenant = await bursar.tenant();
    const start = { ...key(), labels: { a: '1', b: '2' } };
    const run = await tenant.startRun(start);
    expect(await tenant.startRun({ ...start, labels: { b: '2', a: '1' } })).toEqual(run);

    const request = { ...key(), usd: '0.1' };
    const [first, ...repeats] = await Promise.all(Array.from({ length: 10 }, () => tenant.reserve(run, request)));
    await tenant.service.settle({ reservation_id: first.id, usd: '0.02' });
    await tenant.service.cancelRun({ run_id: run.id });
    for (const repeat of [...repeats, await tenant.reserve(run, request)]) expect(repeat).toEqual(first);
    expect(await tenant.budget()).toMatchObject({ settled: '0.02', reserved: '0' });
  });

  test('the same key with another body is a conflict', async () => {
    const tenant = await bursar.tenant();
    const [run, same] = [await tenant.startRun(), key()];
    await tenant.propose(run, {}, same);
    expect(await refusal(tenant.propose(run, { amount_minor: 4900 }, same))).toMatchObject({
      status: 409,
      code: 'idempotency_mismatch',
    });
  });

  test('a key is scoped to its tenant, route and run', async () => {
    const same = key();
    const ids = [];
    for (const tenant of [await bursar.tenant(), await bursar.tenant()]) {
      const [first, second] = [await tenant.startRun(same), await tenant.startRun()];
      const answers = [first, await tenant.propose(first, {}, same)];
      for (const run of [first, second]) answers.push(await tenant.reserve(run, { ...same, usd: '0.01' }));
      ids.push(...answers.map(({ id }) => id));
    }
    expect(new Set(ids).size).toBe(8);
  });

  test('a denial is an answer, but a mistake leaves the key unused', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    await tenant.putBudget('daily', { limit: '0' });
    const denied = { ...key(), usd: '0.1' };
    const first = await refusal(tenant.reserve(run, denied));
    await tenant.putBudget('daily', { limit: '10' });
    expect(await refusal(tenant.reserve(run, denied))).toEqual(first);

    const corrected = key();
    await refusal(tenant.propose(run, { amount_minor: 0 }, corrected));
    expect(await tenant.propose(run, {}, corrected)).toMatchObject({ state: 'pending' });
  });

  test("one member's answer is not replayed to another", async () => {
    const tenant = await bursar.tenant();
    const action = await tenant.propose(await tenant.startRun());
    const decision = { action_id: action.id, ...key(), decision: 'approve', hash: action.hash };
    expect(await tenant.finance.decide(decision)).toEqual(await tenant.finance.decide(decision));
    expect(await refusal(tenant.viewer.decide(decision))).toMatchObject({ code: 'idempotency_mismatch' });
  });

  test('changing a request or an answer afterwards changes nothing inside', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    run.limits.usd = '100';
    expect(await refusal(tenant.reserve(run, { usd: '1' }))).toMatchObject({ limit: '0.25' });
  });

  test("a key never replays one holder's sign-in or action to another", async () => {
    const tenant = await bursar.tenant();
    const same = key();
    const signIn = async (member) =>
      bursar.as((await bursar.admin.createSignInLink({ tenant: tenant.id, member })).token).signIn(same);
    await signIn('finance');
    expect(await refusal(signIn('viewer'))).toMatchObject({ code: 'idempotency_mismatch' });

    const [run, other] = [await tenant.startRun(), await tenant.startRun()];
    const proposal = { run_id: run.id, ...same, tool: 'lookup_order', arguments: { order_id: '1' } };
    await bursar.as(run.token).propose(proposal);
    expect(await refusal(bursar.as(other.token).propose(proposal))).toMatchObject({ code: 'idempotency_mismatch' });
  });
});
