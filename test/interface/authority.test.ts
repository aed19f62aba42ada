import { expect, test } from 'vitest';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, key, refusal, tally, withRefund } from '../helpers/tenants.ts';

const CALL = { model: 'house-model', input_tokens: 1000, max_output_tokens: 10_000 };
const LOOKUP = { tool: 'lookup_order', arguments: { order_id: '1' } };
const ROOMY = { limits: { usd: null, active_seconds: null, tool_calls: null } };

const eventsOf = async (tenant, type) => (await tenant.events()).filter((event) => event.type === type);

suite('caps and dry runs', () => {
  const bursar = useBursar();

  /** A run in a tenant that has used `usd` of its $10. */
  async function having(usd, caps) {
    const tenant = await bursar.tenant({ policy: { ...POLICY, caps } });
    const run = await tenant.startRun(ROOMY);
    await tenant.reserve(run, { usd });
    return { tenant, run, dryRun: (request) => tenant.service.dryRun({ run_id: run.id, ...request }) };
  }

  test('caps start at their share, and the tightest of several wins', async () => {
    const { tenant, run } = await having('7.99999999', [
      { budget: 'daily', above_percent: 80, max_output_tokens: 500, tools: ['lookup_order', 'refund'] },
      { budget: 'daily', above_percent: 90, max_output_tokens: 100, deny_tools: ['refund'] },
    ]);
    const capsAfter = async (usd) => (await tenant.reserve(run, { usd })).caps;
    expect(await tenant.reserve(run, { usd: '0.00000001' })).toMatchObject({ decision: 'ALLOW' });
    expect(await capsAfter('1')).toEqual({
      budgets: ['daily'],
      max_output_tokens: 500,
      tools: ['lookup_order', 'refund'],
    });
    expect(await capsAfter('0')).toMatchObject({ max_output_tokens: 100, tools: ['lookup_order'] });
  });

  test('a call that would not fit lands softly, but only if its caller accepts the cap', async () => {
    const { tenant, run } = await having('9.99', [{ budget: 'daily', above_percent: 80, max_output_tokens: 500 }]);
    expect(await refusal(tenant.reserve(run, CALL))).toMatchObject({ requested: '0.051' });
    expect(await tenant.reserve(run, { ...CALL, accept_caps: true })).toMatchObject({
      decision: 'ALLOW_WITH_CAPS',
      usd: '0.0035',
    });
  });

  test('steps are counted down for the whole run tree', async () => {
    const { tenant, run } = await having('8', [{ budget: 'daily', above_percent: 80, max_steps: 2 }]);
    const child = await tenant.startRun({ parent_id: run.id });
    const left = [await tenant.reserve(run, CALL), await tenant.reserve(child, CALL)].map(
      ({ caps }) => caps.max_steps_remaining,
    );
    expect(left).toEqual([1, 0]);
    expect(await refusal(tenant.reserve(child, CALL))).toMatchObject({ status: 402, budget: 'daily', unit: 'steps' });
    expect((await tenant.reserve(await tenant.startRun(), CALL)).caps.max_steps_remaining).toBe(1);
  });

  test("a capped tool is refused when proposed and when claimed, on a run's own limit too", async () => {
    const tenant = await bursar.tenant({
      policy: { ...POLICY, caps: [{ budget: 'run.usd', above_percent: 50, tools: ['lookup_order'] }] },
    });
    const { run, action } = await tenant.approvedRefund();
    const hold = await tenant.reserve(run, { usd: '0.125' });
    expect(await refusal(tenant.propose(run, { payment_id: 'pay_2' }))).toMatchObject({
      status: 403,
      code: 'capped',
      budget: 'run.usd',
    });
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'capped' });
    await tenant.propose(run, {}, LOOKUP);
    await tenant.service.release({ reservation_id: hold.id });
    expect(await tenant.claim(action)).toMatchObject({ attempt: 1 });
  });

  test('a dry run gives each of the three decisions, leaves an event, and uses nothing', async () => {
    const { tenant, run, dryRun } = await having('1', [
      { budget: 'daily', above_percent: 80, max_steps: 1, deny_tools: ['refund'] },
    ]);
    expect(await dryRun(CALL)).toEqual({
      decision: 'ALLOW',
      estimate: { usd: '0.051', tokens: 11_000, model_calls: 1 },
    });
    expect(await dryRun({ tool: 'refund' })).toMatchObject({ decision: 'ALLOW', estimate: { risk_points: 10 } });
    await tenant.reserve(run, { usd: '7' });
    for (let count = 0; count < 4; count++) {
      expect(await dryRun({ ...CALL, operation_id: 'a' })).toMatchObject({
        decision: 'ALLOW_WITH_CAPS',
        caps: { max_steps_remaining: 0 },
      });
    }
    expect(await dryRun({ usd: '3' })).toMatchObject({
      decision: 'DENY',
      problem: { budget: 'daily', remaining: '2' },
    });
    expect(await dryRun({ tool: 'refund' })).toMatchObject({ decision: 'DENY', problem: { code: 'capped' } });
    expect(await refusal(dryRun({}))).toMatchObject({ status: 400 });
    expect([(await tenant.run(run)).reserved, (await eventsOf(tenant, 'request.dry_run')).length]).toEqual([
      { usd: '8' },
      8,
    ]);
  });
});

suite('freezes, raises, thresholds and observing', () => {
  const bursar = useBursar();

  test('a frozen tenant starts nothing, and still accounts for what is in flight', async () => {
    const tenant = await bursar.tenant();
    const { run, action } = await tenant.approvedRefund();
    const hold = await tenant.reserve(run, { usd: '0.1' });
    const lookup = { ...LOOKUP, ...key(), claim: true };
    const executing = await tenant.propose(run, {}, lookup);
    await tenant.owner.freezeTenant({ tenant: tenant.id, frozen: true, reason: 'Incident 12.' });
    for (const call of [
      () => tenant.startRun(),
      () => tenant.reserve(run, { usd: '0' }),
      () => tenant.propose(run, {}, LOOKUP),
      () => tenant.propose(run, {}, lookup),
      () => tenant.claim(action),
    ]) {
      expect(await refusal(call())).toMatchObject({
        status: 403,
        code: 'frozen',
        detail: 'This tenant is frozen. Incident 12.',
      });
    }
    await tenant.service.settle({ reservation_id: hold.id, usd: '0.1' });
    await tenant.report(executing, 'succeeded');
    expect((await tenant.viewer.whoAmI()).frozen).toMatchObject({ by: 'member:owner' });
    await tenant.owner.freezeTenant({ tenant: tenant.id, frozen: false, reason: 'Over.' });
    expect(await tenant.claim(action)).toMatchObject({ attempt: 1 });
  });

  test("a tenant's admin cannot lift the platform owner's freeze, or edit it away", async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('billing', { limit: '5', match: { agent: 'billing' } });
    const [budget, lift] = [
      { tenant: tenant.id, name: 'billing' },
      { frozen: false, reason: 'Mine.' },
    ];
    await bursar.admin.freezeBudget({ ...budget, frozen: true, reason: 'Unpaid.' });
    await bursar.admin.freezeTenant({ tenant: tenant.id, frozen: true, reason: 'Unpaid.' });
    const attempts = [
      tenant.owner.freezeTenant({ tenant: tenant.id, ...lift }),
      tenant.owner.freezeBudget({ ...budget, ...lift }),
      tenant.service.freezeBudget({ ...budget, ...lift }),
      tenant.owner.deleteBudget(budget),
      tenant.owner.putBudget({ ...budget, unit: 'usd', limit: '5', window: 'day', match: { agent: 'nobody' } }),
    ];
    expect(await tally(attempts)).toEqual({ forbidden: 3, wrong_state: 2 });
  });

  test('a frozen budget stops every call that it matches, whatever the unit, and no other', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('billing', { unit: 'tokens', limit: 5, match: { agent: 'billing' }, mode: 'observe' });
    await tenant.owner.freezeBudget({ tenant: tenant.id, name: 'billing', frozen: true, reason: 'Looping.' });
    expect(await refusal(tenant.propose(await tenant.startRun()))).toMatchObject({ code: 'frozen', budget: 'billing' });
    expect(await tenant.propose(await tenant.startRun({ agent: 'sales' }))).toMatchObject({ state: 'pending' });
  });

  test('a raise lapses by itself, and can be for one value of `each`', async () => {
    bursar.setTime('2027-03-01T01:00:00Z');
    const tenant = await bursar.tenant();
    await tenant.putBudget('users', { limit: '1', each: 'user' });
    const raise = (name, request) =>
      tenant.owner.raiseBudget({ tenant: tenant.id, name, seconds: HOUR, reason: 'Launch.', ...request });
    expect(await raise('daily', { amount: '5' })).toMatchObject({
      limit: '10',
      inherited: true,
      raises: [{ amount: '5', until: '2027-03-01T02:00:00.000Z' }],
    });
    await raise('users', { amount: '20', value: 'operator' });
    const [raised, other] = [await tenant.startRun(ROOMY), await tenant.startRun({ ...ROOMY, user: 'finance' })];
    await tenant.reserve(raised, { usd: '12' });
    expect(await refusal(tenant.reserve(other, { usd: '2' }))).toMatchObject({ budget: 'users', limit: '1' });
    bursar.advance(HOUR);
    expect(await refusal(tenant.reserve(other, { usd: '0.01' }))).toMatchObject({ budget: 'daily', limit: '10' });
    expect((await tenant.budget()).raises).toEqual([]);
    expect(await refusal(raise('daily', { amount: 5 }))).toMatchObject({ errors: [{ field: 'amount' }] });
  });

  test('each threshold leaves one event in a window, when what is settled reaches it', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('users', { limit: '1', each: 'user', thresholds: [100, 60] });
    const run = await tenant.startRun(ROOMY);
    const spend = async (usd) =>
      tenant.service.settle({ reservation_id: (await tenant.reserve(run, { usd: '0.3' })).id, usd });
    for (const usd of ['0.59', '0.01', '0.01', '7.39']) await spend(usd);
    bursar.advance(24 * HOUR);
    await spend('0.6');
    const crossed = (await eventsOf(tenant, 'budget.threshold_crossed')).map(
      ({ data }) => `${data.budget} ${data.value} ${data.percent} ${data.settled}`,
    );
    expect(crossed).toEqual([
      'users operator 60 0.6',
      'daily undefined 50 8',
      'daily undefined 80 8',
      'users operator 100 8',
      'users operator 60 0.6',
    ]);
  });

  test('an observed budget counts, records what it would have denied, and caps nothing', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('trial', { limit: '0.05', mode: 'observe' });
    await tenant.putBudget('calls', { unit: 'tool_calls', limit: 0, mode: 'observe' });
    await tenant.putPolicy({ ...POLICY, caps: [{ budget: 'trial', above_percent: 0, max_steps: 0 }] });
    const run = await tenant.startRun();
    await tenant.reserve(run, { usd: '0.05' });
    expect((await tenant.reserve(run, CALL)).decision).toBe('ALLOW');
    await tenant.propose(run, {}, { ...LOOKUP, claim: true });
    expect((await eventsOf(tenant, 'budget.would_deny')).map(({ data }) => [data.budget, data.requested])).toEqual([
      ['trial', '0.051'],
      ['calls', 1],
      ['trial', '0.001'],
    ]);
    expect(await refusal(tenant.reserve(run, { usd: '1' }))).toMatchObject({ budget: 'run.usd' });
    await tenant.putBudget('trial', { limit: '0.05' });
    expect(await refusal(tenant.reserve(run, { usd: '0' }))).toMatchObject({ budget: 'trial' });
  });
});

suite('automatic and double approval', () => {
  const bursar = useBursar();
  const small = { name: 'small', when: { amount_minor: { max: 499 }, currency: { equals: 'USD' } }, max_per_day: 3 };

  test('a rule approves only what it covers, so many times a day, and each use is on the record', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ auto_approve: [small] }) });
    const run = await tenant.startRun(ROOMY);
    const stateOf = async (payment_id, amount_minor = 499) =>
      (await tenant.propose(run, { payment_id, amount_minor }, { claim: true })).state;
    expect(await stateOf('large', 500)).toBe('pending');
    const states = await Promise.all(['a', 'b', 'c', 'd', 'e'].map((id) => stateOf(id)));
    expect(states.toSorted()).toEqual(['executing', 'executing', 'executing', 'pending', 'pending']);
    expect(
      (await eventsOf(tenant, 'action.auto_approved')).map(({ data }) => `${data.rule} ${data.used_today}`),
    ).toEqual(['small 1', 'small 2', 'small 3']);
    bursar.advance(12 * HOUR);
    expect(await stateOf('f')).toBe('executing');
  });

  test('the role that a rule stands in for sees what it approved', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ auto_approve: [small] }) });
    const { id } = await tenant.propose(await tenant.startRun(), { amount_minor: 499 });
    expect((await tenant.finance.getAction({ action_id: id })).arguments).toMatchObject({ amount_minor: 499 });
    expect((await tenant.viewer.getAction({ action_id: id })).arguments).toBeUndefined();
  });

  test('a large refund cannot pass as several small ones', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ auto_approve: [small] }) });
    const run = await tenant.startRun();
    await tenant.report(await tenant.propose(run, { amount_minor: 499 }, { claim: true }), 'succeeded');
    expect(await tenant.propose(run, { amount_minor: 498 })).toMatchObject({ state: 'pending', auto_rule: null });
  });

  test('an argument that is missing or of another type meets no condition', async () => {
    const schema = { properties: { amount_minor: {}, currency: {} } };
    const tenant = await bursar.tenant({ policy: withRefund({ schema, unique_by: undefined, auto_approve: [small] }) });
    const run = await tenant.startRun();
    for (const args of [
      { amount_minor: '400', currency: 'USD' },
      { amount_minor: null, currency: 'USD' },
      { amount_minor: 400 },
    ]) {
      expect((await tenant.propose(run, {}, { arguments: args })).state).toBe('pending');
    }
  });

  test('the claim checks that the rule still covers it', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ auto_approve: [small] }) });
    const action = await tenant.propose(await tenant.startRun(), { amount_minor: 400 });
    expect(action).toMatchObject({ state: 'approved', auto_rule: 'small' });
    await tenant.putPolicy(withRefund({ auto_approve: [{ ...small, when: { amount_minor: { max: 100 } } }] }));
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'approval_required' });
  });

  async function halfApproved() {
    const tenant = await bursar.tenant({ policy: withRefund({ approvers: 2 }) });
    return { tenant, ...(await tenant.approvedRefund()) };
  }

  test('two approvers are two different people, neither of them the initiator', async () => {
    const { tenant, action } = await halfApproved();
    expect(action).toMatchObject({ state: 'pending', approvals_needed: 2, decided_by: ['finance'] });
    expect(
      await tally([tenant.decide(action), tenant.decide(action, 'approve', 'operator'), tenant.claim(action)]),
    ).toEqual({ wrong_state: 2, self_approval: 1 });
    bursar.advance(HOUR);
    await tenant.decide(action, 'approve', 'finance2');
    await tenant.claim(action);
    expect((await eventsOf(tenant, 'action.executing'))[0].data.approved_by).toEqual(['finance', 'finance2']);
  });

  test('either of them can still reject, and both must still hold the role', async () => {
    const changedMind = await halfApproved();
    expect((await changedMind.tenant.decide(changedMind.action, 'reject')).state).toBe('rejected');

    const { tenant, action } = await halfApproved();
    await tenant.setRoles('finance', []);
    expect((await tenant.decide(action, 'approve', 'finance2')).state).toBe('pending');
    await tenant.setRoles('viewer', ['finance']);
    expect((await tenant.decide(action, 'approve', 'viewer')).state).toBe('approved');
    await tenant.setRoles('finance2', []);
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'approver_revoked' });
  });

  test('an approval already given is enough once policy wants only one', async () => {
    const { tenant, action } = await halfApproved();
    await tenant.putPolicy(withRefund({ approvers: 1 }));
    expect(await tenant.decide(action)).toMatchObject({ state: 'approved', decided_by: ['finance'] });
    expect(await tenant.claim(action)).toMatchObject({ attempt: 1 });
  });

  test('one approval is not enough once policy wants two', async () => {
    const tenant = await bursar.tenant();
    const { action } = await tenant.approvedRefund();
    await tenant.putPolicy(withRefund({ approvers: 2 }));
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'approval_required' });
  });
});
