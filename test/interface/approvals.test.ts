import { expect, test } from 'vitest';
import { MINUTE, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, REFUND, key, refusal, tally, withRefund } from '../helpers/tenants.ts';

suite('approvals', () => {
  const bursar = useBursar();

  async function proposed() {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    return { tenant, run, action: await tenant.propose(run) };
  }

  test('what is claimed is what was approved, once', async () => {
    const { tenant, run, action } = await proposed();
    expect(action).toMatchObject({
      state: 'pending',
      role: 'finance',
      stage: 'live',
      money: { amount_minor: 1000, currency: 'USD' },
    });
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 409, state: 'pending' });
    expect(await tenant.decide(action)).toMatchObject({ state: 'approved', decided_by: ['finance'] });
    expect(await tenant.claim(action)).toEqual({
      attempt: 1,
      provider_key: `bursar-${action.id}`,
      stage: 'live',
      arguments: REFUND,
    });
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 409, state: 'executing' });
    await tenant.report(action, 'succeeded', { result: { refund_id: 're_1' }, usd: '0.004' });
    expect(await tenant.action(action)).toMatchObject({ state: 'succeeded', result: { refund_id: 're_1' } });
    expect((await tenant.run(run)).settled).toEqual({ usd: '0.004', tool_calls: 1, risk_points: 10 });
  });

  test('only another person with the role decides', async () => {
    const { tenant, run, action } = await proposed();
    expect(await refusal(tenant.decide(action, 'approve', 'operator'))).toMatchObject({
      status: 403,
      code: 'self_approval',
    });
    const others = [tenant.viewer, tenant.owner, tenant.service, bursar.admin, bursar.as(run.token)];
    for (const other of others) {
      const decision = other.decide({ action_id: action.id, decision: 'approve', hash: action.hash });
      expect(await refusal(decision)).toMatchObject({ status: 403, code: 'forbidden' });
    }
    expect((await tenant.action(action)).state).toBe('pending');
  });

  test("the root run's initiator cannot approve a child's action", async () => {
    const { tenant, run } = await proposed();
    const child = await tenant.service.startRun({ agent: 'helper', parent_id: run.id });
    const action = await tenant.propose(child, { payment_id: 'pay_2' });
    expect(await refusal(tenant.decide(action, 'approve', 'operator'))).toMatchObject({ code: 'self_approval' });
  });

  test('changed arguments need a new approval, and reordered keys hash the same', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ unique_by: undefined }) });
    const { run, action } = await tenant.approvedRefund();
    const raised = await tenant.propose(run, { amount_minor: 4900 });
    expect(raised.state).toBe('pending');
    expect(await refusal(tenant.decide({ ...raised, hash: action.hash }))).toMatchObject({
      status: 409,
      code: 'hash_mismatch',
    });
    expect(await refusal(tenant.claim(raised))).toMatchObject({ state: 'pending' });
    const reordered = Object.fromEntries(Object.entries(REFUND).reverse());
    expect((await tenant.propose(run, {}, { arguments: reordered })).hash).toBe(action.hash);
    expect((await tenant.propose(run, {}, { resources: ['order:1'] })).hash).not.toBe(action.hash);
    expect((await tenant.propose(await tenant.startRun())).hash).not.toBe(action.hash);
  });

  test('an approval lasts 15 minutes from the decision', async () => {
    const { tenant, run, action } = await proposed();
    const other = await tenant.propose(run, { payment_id: 'pay_2' });
    bursar.advance(60 * MINUTE);
    await Promise.all([tenant.decide(action), tenant.decide(other)]);
    bursar.advance(15 * MINUTE - 1);
    await tenant.claim(other);
    bursar.advance(1);
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 409, state: 'expired' });
  });

  const remove = (tenant, member) => bursar.admin.removeMember({ tenant: tenant.id, member });
  const { schema } = POLICY.tools.refund;
  test.each([
    ['the approver lost the role', 'approver_revoked', (tenant) => tenant.setRoles('finance', ['support'])],
    ['the approver was removed', 'approver_revoked', (tenant) => remove(tenant, 'finance')],
    [
      'the approver was removed and added again',
      'approver_revoked',
      (tenant) => remove(tenant, 'finance').then(() => tenant.setRoles('finance', ['finance'])),
    ],
    ['the initiator was removed', 'not_a_member', (tenant) => remove(tenant, 'operator')],
    ['policy names another role', 'approver_revoked', (tenant) => tenant.putPolicy(withRefund({ role: 'cfo' }))],
    ['policy denies the tool', 'tool_not_allowed', (tenant) => tenant.putPolicy(withRefund({ decision: 'deny' }))],
    ['policy dropped the tool', 'tool_not_allowed', (tenant) => tenant.putPolicy({})],
    [
      'the schema changed',
      'tool_changed',
      (tenant) => tenant.putPolicy(withRefund({ schema: { ...schema, required: [] } })),
    ],
    ['the stage changed', 'tool_changed', (tenant) => tenant.putPolicy(withRefund({ stage: 'mock' }))],
    ['the dollars are gone', 'budget_exceeded', (tenant) => tenant.putBudget('daily', { limit: '0.009' })],
    [
      'the risk points are gone',
      'budget_exceeded',
      (tenant) => tenant.putBudget('risk', { unit: 'risk_points', limit: 9 }),
    ],
  ])('an approval authorises nothing once %s', async (_change, code, change) => {
    const tenant = await bursar.tenant();
    const { run, action } = await tenant.approvedRefund();
    await change(tenant);
    const refused = await refusal(tenant.claim(action));
    expect(refused.code).toBe(code);
    expect(await tenant.action(action)).toMatchObject({ attempt: 0, reason: refused.detail });
    expect((await tenant.events(run)).at(-1)).toMatchObject({
      type: 'request.denied',
      action_id: action.id,
      data: { code },
    });
  });

  test('an allowed action does not run once policy wants an approval', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ decision: 'allow' }) });
    const action = await tenant.propose(await tenant.startRun());
    await tenant.putPolicy(POLICY);
    expect(await refusal(tenant.claim(action))).toMatchObject({ status: 403, code: 'approval_required' });
  });

  test("the claim states its stage, and carries the backend's own check", async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ stage: 'mock' }) });
    const { action } = await tenant.approvedRefund();
    expect(await refusal(tenant.claim(action, { stage: 'live' }))).toMatchObject({ code: 'stage_mismatch' });
    expect(await refusal(tenant.claim(action, { ineligible: 'Already refunded.' }))).toMatchObject({
      code: 'ineligible',
    });
    expect(await tenant.action(action)).toMatchObject({ state: 'canceled', reason: 'Already refunded.' });
  });

  test('after a rejection there is no second way in', async () => {
    const { tenant, run, action } = await proposed();
    await tenant.finance.decide({ action_id: action.id, decision: 'reject', hash: action.hash, note: 'No receipt.' });
    const child = await tenant.startRun({ parent_id: run.id });
    for (const call of [
      () => tenant.decide(action, 'approve', 'finance2'),
      () => tenant.claim(action),
      () => tenant.report(action, 'succeeded'),
      () => tenant.report(action, 'not_executed'),
      () => tenant.owner.resolveAction({ action_id: action.id, outcome: 'succeeded', reason: 'Trust me.' }),
      () => tenant.propose(run, {}, { claim: true }),
      () => tenant.propose(child),
    ]) {
      expect(await refusal(call())).toMatchObject({ status: 409, state: 'rejected', action_id: action.id });
    }
    expect(await tenant.action(action)).toMatchObject({ state: 'rejected', attempt: 0, note: 'No receipt.' });
  });

  test('of 20 decisions at once, one wins and the rest are told so', async () => {
    const { tenant, run, action } = await proposed();
    const decisions = Array.from({ length: 20 }, (_, index) =>
      index % 2 ? tenant.decide(action) : tenant.decide(action, 'reject', 'finance2'),
    );
    expect(await tally(decisions)).toEqual({ ok: 1, wrong_state: 19 });
    expect((await tenant.events(run)).filter(({ type }) => /approved|rejected/.test(type))).toHaveLength(1);
  });

  test.each([
    [{ amount_minor: 5001 }, 'arguments.amount_minor'],
    [{ amount_minor: '1000' }, 'arguments.amount_minor'],
    [{ amount_minor: 2 ** 53 }, 'arguments.amount_minor'],
    [{ currency: 'EUR' }, 'arguments.currency'],
    [{ reason: undefined }, 'arguments.reason'],
    [{ reason: 'half \ud83d' }, 'arguments.reason'],
    [{ destination: 'acct_9' }, 'arguments.destination'],
  ])('the arguments %j are refused for %s', async (args, field) => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    expect(await refusal(tenant.propose(run, args))).toMatchObject({ status: 400, errors: [{ field }] });
    expect([await tenant.actions(), (await tenant.run(run)).settled]).toEqual([[], {}]);
  });

  test.each(['delete_customer', 'constructor', 'toString'])(
    'the unlisted tool %s is denied, on the record',
    async (tool) => {
      const { tenant, run } = await proposed();
      const proposal = bursar.as(run.token).propose({ run_id: run.id, ...key(), tool, arguments: {} });
      expect(await refusal(proposal)).toMatchObject({ status: 403, code: 'tool_not_allowed' });
      expect((await tenant.events(run)).at(-1)).toMatchObject({
        type: 'request.denied',
        actor: `run:${run.id}`,
        data: { tool },
      });
    },
  );

  test('private parts are shown only to those who need them', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const { id: action_id } = await tenant.propose(run, {}, { facts: { tier: 'gold' } });
    for (const holder of ['service', 'finance2', 'owner', 'operator']) {
      expect(await tenant[holder].getAction({ action_id })).toMatchObject({
        arguments: REFUND,
        facts: { tier: 'gold' },
      });
    }
    const seenByViewer = [await tenant.viewer.getAction({ action_id }), await tenant.viewer.listActions()];
    expect(JSON.stringify(seenByViewer)).not.toMatch(/pay_1|gold|broken/);
    expect(await bursar.as(run.token).getAction({ action_id })).not.toHaveProperty('facts');
  });

  test.each([
    ['support', 'finance', 'finance2'],
    [undefined, 'owner', 'finance'],
  ])(
    'when policy changes the role to %s, its holders see and decide, and the old ones do not',
    async (role, now, before) => {
      const { tenant, action } = await proposed();
      await tenant.putPolicy(withRefund({ role }));
      expect(await tenant[now].getAction({ action_id: action.id })).toMatchObject({
        role: role ?? 'admin',
        arguments: REFUND,
      });
      expect(await tenant[before].getAction({ action_id: action.id })).not.toHaveProperty('arguments');
      expect(await refusal(tenant.decide(action, 'approve', before))).toMatchObject({ code: 'forbidden' });
      expect(await tenant.claim(await tenant.decide(action, 'approve', now))).toMatchObject({ attempt: 1 });
    },
  );

  test('a rejection also stops a twin that was proposed before it', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ unique_by: undefined }) });
    const { run, action } = await tenant.approvedRefund();
    await tenant.decide(await tenant.propose(run), 'reject');
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'already_rejected' });
  });

  test("a map's keys are the model's text, and stay out of the log", async () => {
    const schema = { type: 'object', patternProperties: { '': { type: 'integer' } } };
    const tenant = await bursar.tenant({ policy: { tools: { refund: { decision: 'allow', schema } } } });
    await refusal(tenant.propose(await tenant.startRun(), {}, { arguments: { 'card 4242': 'x' } }));
    expect((await tenant.events()).at(-1).data.reason).toBe('The arguments are not valid: must be integer');
  });
});
