import { expect, test } from 'vitest';
import { HOUR, MINUTE, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, refusal } from '../helpers/tenants.ts';

const LOOKUP = { tool: 'lookup_order', arguments: { order_id: '1' } };

suite('runs', () => {
  const bursar = useBursar();

  test('limits come from the request, then policy, then the built-in values', async () => {
    const tenant = await bursar.tenant({ policy: { limits: { usd: '2', retries: null } } });
    expect((await tenant.startRun({ limits: { tool_calls: null, tokens: 500 } })).limits).toEqual({
      usd: '2',
      tokens: 500,
      credits: null,
      risk_points: null,
      model_calls: 8,
      tool_calls: null,
      active_seconds: 120,
      retries: null,
    });
  });

  test('a service key may raise limits up to max_limits, and a member may only lower them', async () => {
    const tenant = await bursar.tenant({ policy: { max_limits: { usd: '5', model_calls: 4 } } });
    expect((await tenant.startRun({ limits: { usd: '5' } })).limits).toMatchObject({ usd: '5', model_calls: 4 });
    const asMember = (limits) => tenant.operator.startRun({ agent: 'billing', limits });
    expect(await asMember({ usd: '0.1' })).toMatchObject({ user: 'operator', limits: { usd: '0.1' } });
    for (const call of [
      () => tenant.startRun({ limits: { usd: '5.01' } }),
      () => tenant.startRun({ limits: { usd: null } }),
      () => asMember({ usd: '0.26' }),
      () => asMember({ retries: null }),
    ]) {
      expect(await refusal(call())).toMatchObject({ status: 403, code: 'limit_not_allowed' });
    }
  });

  test("nobody can pass a run off as another user's or agent's", async () => {
    const tenant = await bursar.tenant();
    const codeOf = async (call) => (await refusal(call)).code;
    expect(await codeOf(tenant.operator.startRun({ agent: 'a', user: 'finance' }))).toBe('forbidden');
    expect(await codeOf(tenant.operator.startRun({ agent: 'a', labels: { team: 'x' } }))).toBe('forbidden');
    expect(await codeOf(tenant.viewer.startRun({ agent: 'a' }))).toBe('forbidden');
    expect(await codeOf(tenant.startRun({ user: 'stranger' }))).toBe('not_a_member');
    expect(await codeOf(tenant.startRun({ labels: { agent: 'other' } }))).toBe('invalid_request');
    expect(await codeOf(tenant.startRun({ user: undefined, labels: { user: 'finance' } }))).toBe('invalid_request');
  });

  test('a child inherits its user and labels, and draws on every ancestor', async () => {
    const tenant = await bursar.tenant();
    const root = await tenant.startRun({ labels: { team: 'red' }, limits: { usd: '0.1' } });
    const child = await tenant.service.startRun({ agent: 'helper', parent_id: root.id, limits: { usd: '5' } });
    const grandchild = await tenant.service.startRun({ agent: 'intern', parent_id: child.id });
    expect(grandchild).toMatchObject({ user: 'operator', labels: { team: 'red', agent: 'intern', user: 'operator' } });
    await tenant.reserve(grandchild, { usd: '0.08' });
    expect(await refusal(tenant.reserve(child, { usd: '0.03' }))).toMatchObject({ budget: 'run.usd', run_id: root.id });
    for (const run of [root, child, grandchild]) expect((await tenant.run(run)).reserved_usd).toBe('0.08');
    for (const change of [{ labels: { team: 'blue' } }, { user: 'finance' }]) {
      expect(await refusal(tenant.startRun({ parent_id: root.id, ...change }))).toMatchObject({ status: 400 });
    }
  });

  test('`tools` only narrows, down the whole tree', async () => {
    const tenant = await bursar.tenant();
    const parent = await tenant.startRun({ tools: ['lookup_order', 'unlisted'] });
    const child = await tenant.startRun({ parent_id: parent.id, tools: ['lookup_order', 'refund'] });
    expect(await tenant.propose(child, {}, LOOKUP)).toMatchObject({ state: 'approved' });
    expect(await refusal(tenant.propose(child))).toMatchObject({ status: 403, code: 'tool_not_allowed' });
    expect(await refusal(tenant.propose(parent, {}, { tool: 'unlisted' }))).toMatchObject({ code: 'tool_not_allowed' });
  });

  test('delegation stops at 16 levels', async () => {
    const tenant = await bursar.tenant();
    let run = await tenant.startRun();
    for (let depth = 2; depth <= 16; depth++) run = await tenant.startRun({ parent_id: run.id });
    expect(await refusal(tenant.startRun({ parent_id: run.id }))).toMatchObject({ code: 'limit_reached' });
  });

  test('cancel stops every new dispatch in the tree, and work in flight still reports', async () => {
    const tenant = await bursar.tenant();
    const root = await tenant.startRun();
    const child = await tenant.startRun({ parent_id: root.id });
    const hold = await tenant.reserve(child, { usd: '0.05' });
    const executing = await tenant.propose(child, {}, { ...LOOKUP, claim: true });
    const pending = await tenant.propose(child, { payment_id: 'pay_1' });
    const approved = await tenant.decide(await tenant.propose(child, { payment_id: 'pay_2' }));

    expect(await tenant.operator.cancelRun({ run_id: root.id })).toMatchObject({ status: 'canceled' });
    expect((await tenant.run(child)).status).toBe('canceled');
    for (const call of [
      () => tenant.reserve(child, { usd: '0.01' }),
      () => tenant.propose(root, {}, LOOKUP),
      () => tenant.startRun({ parent_id: child.id }),
      () => tenant.decide(pending),
      () => tenant.claim(approved),
      () => tenant.service.finishRun({ run_id: root.id, status: 'succeeded' }),
    ]) {
      expect(await refusal(call())).toMatchObject({ status: 409, state: 'canceled' });
    }
    await tenant.service.settle({ reservation_id: hold.id, usd: '0.04' });
    await tenant.report(executing, 'succeeded');
    expect(await tenant.service.cancelRun({ run_id: root.id })).toMatchObject({
      settled_usd: '0.041',
      reserved_usd: '0',
    });
  });

  test('finishing a run cancels what it never claimed', async () => {
    const tenant = await bursar.tenant();
    const { run, action } = await tenant.approvedRefund();
    expect(await tenant.service.finishRun({ run_id: run.id, status: 'failed' })).toMatchObject({ status: 'failed' });
    expect(await tenant.action(action)).toMatchObject({ state: 'canceled', reason: 'Its run ended.' });
  });

  test("a run that uses its active seconds is refused at once, and so are its parent's other children", async () => {
    const tenant = await bursar.tenant();
    const root = await tenant.startRun({ limits: { active_seconds: 10 } });
    const child = await tenant.startRun({ parent_id: root.id });
    bursar.advance(9);
    await tenant.reserve(child, { usd: '0.01' });
    bursar.advance(1);
    expect(await refusal(tenant.reserve(child, { usd: '0.01' }))).toMatchObject({
      code: 'run_ended',
      state: 'expired',
    });
    expect(await tenant.run(root)).toMatchObject({ status: 'expired', reason: 'It used its 10 active seconds.' });
  });

  test('waiting for a person is not active time, for the run or its parent', async () => {
    const tenant = await bursar.tenant();
    const root = await tenant.startRun();
    const child = await tenant.startRun({ parent_id: root.id });
    bursar.advance(5);
    const action = await tenant.propose(child);
    bursar.advance(10 * MINUTE);
    await bursar.drain();
    for (const run of [root, child])
      expect(await tenant.run(run)).toMatchObject({ status: 'suspended', active_seconds: 5 });
    await tenant.decide(action);
    bursar.advance(10 * MINUTE);
    await tenant.claim(action);
    bursar.advance(7);
    await tenant.report(action, 'succeeded');
    for (const run of [root, child]) {
      expect(await tenant.run(run)).toMatchObject({ status: 'running', active_seconds: 12, settled_usd: '0.01' });
    }
  });

  test('a pending action does not stop the clock while other work is in flight', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    await tenant.propose(run);
    const hold = await tenant.reserve(run, { usd: '0.01' });
    bursar.advance(30);
    await tenant.service.release({ reservation_id: hold.id });
    bursar.advance(HOUR);
    expect(await tenant.run(run)).toMatchObject({ status: 'suspended', active_seconds: 30 });
  });

  test('a run and its proposal wait at most 24 hours', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const action = await tenant.propose(run);
    bursar.advance(24 * HOUR - 1);
    await bursar.drain();
    expect((await tenant.action(action)).state).toBe('pending');
    bursar.advance(1);
    await bursar.drain();
    expect([(await tenant.action(action)).state, (await tenant.run(run)).status]).toEqual(['expired', 'expired']);
  });

  test('lists newest first, in pages', async () => {
    const tenant = await bursar.tenant({ policy: POLICY });
    const ids = [];
    for (let count = 0; count < 5; count++) ids.unshift((await tenant.startRun()).id);
    await tenant.service.cancelRun({ run_id: ids[3] });
    const first = await tenant.viewer.listRuns({ limit: 3 });
    const second = await tenant.viewer.listRuns({ limit: 3, cursor: first.next_cursor });
    expect([...first.items, ...second.items].map(({ id }) => id)).toEqual(ids);
    expect(second.next_cursor).toBeNull();
    expect((await tenant.viewer.listRuns({ status: 'canceled' })).items).toMatchObject([{ id: ids[3] }]);
  });
});
