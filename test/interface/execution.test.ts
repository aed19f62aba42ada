import { expect, test } from 'vitest';
import { MINUTE, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { key, refusal, tally, withRefund } from '../helpers/tenants.ts';

const LOOKUP = { tool: 'lookup_order', arguments: { order_id: '1' } };

suite("tools in the caller's backend", () => {
  const bursar = useBursar();

  async function claimed(changes = {}) {
    const tenant = await bursar.tenant({ policy: withRefund(changes) });
    const { run, action } = await tenant.approvedRefund();
    return { tenant, run, action, claim: await tenant.claim(action) };
  }

  test('`claim: true` claims an allowed tool, and never one that needs approval', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const lookup = await tenant.propose(run, {}, { ...LOOKUP, claim: true });
    expect(lookup).toMatchObject({ state: 'executing', attempt: 1, provider_key: `bursar-${lookup.id}` });
    expect((await tenant.run(run)).reserved_usd).toBe('0.001');
    const refund = await tenant.propose(run, {}, { claim: true });
    expect([refund.state, refund.provider_key]).toEqual(['pending', undefined]);
  });

  test('of 20 claims at once, one passes', async () => {
    const tenant = await bursar.tenant();
    const { action } = await tenant.approvedRefund();
    expect(await tally(Array.from({ length: 20 }, () => tenant.claim(action)))).toEqual({ ok: 1, wrong_state: 19 });
  });

  test('a claim replays only while its attempt is live', async () => {
    const tenant = await bursar.tenant();
    const { run, action } = await tenant.approvedRefund();
    const [claimKey, proposal] = [key(), { ...LOOKUP, ...key(), claim: true }];
    const first = [await tenant.claim(action, claimKey), await tenant.propose(run, {}, proposal)];
    expect([await tenant.claim(action, claimKey), await tenant.propose(run, {}, proposal)]).toEqual(first);
    bursar.advance(MINUTE);
    expect(await refusal(tenant.claim(action, claimKey))).toMatchObject({ status: 409, code: 'stale_attempt' });
    expect(await refusal(tenant.propose(run, {}, proposal))).toMatchObject({ code: 'stale_attempt', state: 'unknown' });
  });

  test('a lapsed claim is unknown, keeps its money and cannot be claimed again; a late report ends it', async () => {
    const { tenant, run, action } = await claimed({ claim_seconds: 1 });
    bursar.advance(3);
    await bursar.drain();
    expect((await tenant.action(action)).state).toBe('unknown');
    expect((await tenant.service.listReservations({ state: 'unknown' })).items).toMatchObject([
      { action_id: action.id, usd: '0.01' },
    ]);
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 409, state: 'unknown' });
    await tenant.report(action, 'succeeded');
    await tenant.report(action, 'succeeded');
    expect(await tenant.run(run)).toMatchObject({ settled_usd: '0.01', reserved_usd: '0' });
  });

  test("an action's hold cannot be released behind its back", async () => {
    const { tenant } = await claimed();
    const [{ id: reservation_id }] = (await tenant.service.listReservations({ state: 'reserved' })).items;
    expect(await refusal(tenant.service.release({ reservation_id }))).toMatchObject({ status: 409 });
  });

  test("an old attempt's report never reopens an action", async () => {
    const { tenant, run, action, claim } = await claimed();
    expect(await tenant.report(action, 'not_executed')).toMatchObject({ state: 'approved' });
    expect((await tenant.run(run)).reserved_usd).toBe('0');
    expect(await tenant.claim(action)).toEqual({ ...claim, attempt: 2 });
    expect(await refusal(tenant.report(action, 'not_executed'))).toMatchObject({ code: 'stale_attempt' });
    expect(await refusal(tenant.claim(action))).toMatchObject({ state: 'executing' });
    expect(await tenant.action(action)).toMatchObject({ state: 'executing', attempt: 2 });
  });

  test("attempts count against the run's retries", async () => {
    const { tenant, action } = await claimed();
    for (const attempt of [1, 2]) {
      await tenant.report(action, 'not_executed', { attempt });
      await tenant.claim(action);
    }
    await tenant.report(action, 'not_executed', { attempt: 3 });
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 402, budget: 'run.retries' });
    expect((await tenant.action(action)).state).toBe('canceled');
  });

  test('under an honoured key an unknown action is sent again, and charged once', async () => {
    const { tenant, run, action, claim } = await claimed({ idempotent: true });
    await tenant.report(action, 'unknown');
    expect(await tenant.claim(action)).toEqual({ ...claim, attempt: 2 });
    await tenant.report(action, 'succeeded', { attempt: 2 });
    expect(await tenant.run(run)).toMatchObject({
      settled_usd: '0.01',
      reserved_usd: '0',
      settled: { risk_points: 10 },
    });
  });

  test('doubt outlasts a later attempt that did nothing, a lapsed approval and a cancel', async () => {
    const { tenant, run, action } = await claimed({ idempotent: true });
    await tenant.report(action, 'unknown');
    await tenant.claim(action);
    expect((await tenant.report(action, 'not_executed', { attempt: 2 })).state).toBe('unknown');
    bursar.advance(15 * MINUTE);
    expect((await refusal(tenant.claim(action))).detail).toBe('Its approval has lapsed.');
    await tenant.service.cancelRun({ run_id: run.id });
    await bursar.drain();
    expect([(await tenant.action(action)).state, (await tenant.run(run)).reserved_usd]).toEqual(['unknown', '0.01']);
    expect((await tenant.report(action, 'succeeded', { attempt: 1 })).state).toBe('succeeded');
  });

  test('a submitted action can succeed, and a success can be reversed but not undone', async () => {
    const { tenant, run, action } = await claimed();
    await tenant.report(action, 'submitted');
    expect(await refusal(tenant.report(action, 'not_executed'))).toMatchObject({ state: 'submitted' });
    await tenant.report(action, 'succeeded', { result: 'paid' });
    expect(await refusal(tenant.report(action, 'unknown'))).toMatchObject({ state: 'succeeded' });
    expect(await tenant.report(action, 'failed', { error: 'returned' })).toMatchObject({
      state: 'failed',
      error: 'returned',
    });
    expect(await refusal(tenant.report(action, 'succeeded'))).toMatchObject({ state: 'failed' });
    expect((await tenant.run(run)).settled_usd).toBe('0.01');
  });

  test('a result with text that PostgreSQL refuses is still recorded whole', async () => {
    const { tenant, action } = await claimed();
    const result = { text: 'nul \u0000 and half \ud83d' };
    await tenant.report(action, 'succeeded', { result, ...key() });
    expect((await tenant.action(action)).result).toEqual(result);
  });

  test('a business key is held while its action is open or unknown, across runs', async () => {
    const { tenant, action } = await claimed();
    const again = async () => tenant.propose(await tenant.startRun(), { amount_minor: 5, reason: 'reworded' });
    expect(await refusal(again())).toMatchObject({ status: 409, code: 'duplicate_action', action_id: action.id });
    await tenant.report(action, 'unknown');
    expect(await refusal(again())).toMatchObject({ action_id: action.id, state: 'unknown' });
    await tenant.owner.resolveAction({ action_id: action.id, outcome: 'failed', reason: 'The bank has no record.' });
    expect(await again()).toMatchObject({ state: 'pending', previous_action_id: null });
  });

  test('after a success the same call is refused in its run tree, and needs a person elsewhere', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ decision: 'allow' }) });
    const run = await tenant.startRun();
    const first = await tenant.propose(run, {}, { claim: true });
    await tenant.report(first, 'succeeded');
    const partial = await tenant.propose(run, { amount_minor: 5 }, { claim: true });
    expect(partial).toMatchObject({ state: 'executing', previous_action_id: first.id });
    await tenant.report(partial, 'succeeded');

    const child = await tenant.startRun({ parent_id: run.id });
    expect(await refusal(tenant.propose(child))).toMatchObject({ code: 'duplicate_action', action_id: first.id });
    const elsewhere = await tenant.propose(await tenant.startRun(), {}, { claim: true });
    expect(elsewhere).toMatchObject({ state: 'pending', role: 'finance', previous_action_id: first.id });
    await tenant.decide(elsewhere);
    expect(await tenant.claim(elsewhere)).toMatchObject({ attempt: 1 });
  });

  test('money stays reserved while submitted, and the last report gives the cost without losing the first', async () => {
    const { tenant, run, action } = await claimed();
    await tenant.report(action, 'submitted', { result: 're_1', usd: '0.1' });
    expect(await tenant.run(run)).toMatchObject({ settled_usd: '0', reserved_usd: '0.01' });
    expect(await tenant.report(action, 'succeeded', { usd: '0.2' })).toMatchObject({ result: 're_1' });
    expect(await tenant.run(run)).toMatchObject({ settled_usd: '0.2', reserved_usd: '0' });
  });

  test('a success that arrives after a failure in doubt is believed, and cancels the second try', async () => {
    const { tenant, run, action } = await claimed({ idempotent: true });
    await tenant.report(action, 'unknown');
    await tenant.claim(action);
    await tenant.report(action, 'failed', { attempt: 2 });
    const again = await tenant.decide(await tenant.propose(run));
    expect((await tenant.report(action, 'succeeded', { attempt: 1 })).state).toBe('succeeded');
    expect(await refusal(tenant.claim(again))).toMatchObject({ state: 'canceled' });
  });

  test('reversing a second success does not erase the first', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ decision: 'allow' }) });
    const propose = async () => tenant.propose(await tenant.startRun(), {}, { claim: true });
    const first = await tenant.report(await propose(), 'succeeded');
    const second = await tenant.decide(await propose());
    await tenant.claim(second);
    await tenant.report(second, 'succeeded');
    await tenant.report(second, 'failed');
    expect(await propose()).toMatchObject({ state: 'pending', previous_action_id: first.id });
  });

  test('a second try that a late success has overtaken gets no further attempt', async () => {
    for (const [outcome, state] of [
      ['not_executed', 'canceled'],
      ['unknown', 'unknown'],
    ]) {
      const { tenant, run, action } = await claimed({ idempotent: true });
      await tenant.report(action, 'unknown');
      await tenant.owner.resolveAction({ action_id: action.id, outcome: 'failed', reason: 'The bank has no record.' });
      const again = await tenant.decide(await tenant.propose(run));
      await tenant.claim(again);
      await tenant.report(action, 'succeeded');
      await tenant.report(again, outcome);
      expect(await refusal(tenant.claim(again))).toMatchObject({ code: 'duplicate_action', action_id: action.id });
      expect(await tenant.action(again)).toMatchObject({ state, attempt: 1 });
    }
  });

  test('reversing a late success does not erase the one that was made in its place', async () => {
    const { tenant, run, action } = await claimed();
    await tenant.report(action, 'unknown');
    await tenant.owner.resolveAction({ action_id: action.id, outcome: 'failed', reason: 'The bank has no record.' });
    const again = await tenant.decide(await tenant.propose(run));
    await tenant.claim(again);
    await tenant.report(again, 'succeeded');
    await tenant.report(action, 'succeeded');
    await tenant.report(action, 'failed');
    expect(await refusal(tenant.propose(run))).toMatchObject({ code: 'duplicate_action', action_id: again.id });
    expect(await tenant.propose(await tenant.startRun())).toMatchObject({ previous_action_id: again.id });
  });

  test('an attempt that was not executed leaves no reported cost to the next', async () => {
    const { tenant, run, action } = await claimed();
    await tenant.report(action, 'unknown', { usd: '0' });
    await tenant.report(action, 'not_executed');
    await tenant.claim(action);
    await tenant.report(action, 'succeeded', { attempt: 2 });
    expect(await tenant.run(run)).toMatchObject({ settled_usd: '0.01', reserved_usd: '0' });
  });
});
