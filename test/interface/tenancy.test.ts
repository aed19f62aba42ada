import { expect, test } from 'vitest';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, REFUND, key, refusal, withRefund } from '../helpers/tenants.ts';

suite('tenants and credentials', () => {
  const bursar = useBursar();

  test("another tenant's ids get the same answers as missing ones", async () => {
    const [a, b] = [await bursar.tenant(), await bursar.tenant()];
    const run = await a.startRun();
    const action = await a.propose(run);
    const hold = await a.reserve(run, { usd: '0.01' });
    const attempts = (ids) => [
      () => b.finance.getAction({ action_id: ids.action }),
      () => b.decide({ id: ids.action, hash: action.hash }),
      () => b.decide({ id: ids.action, hash: action.hash }, 'reject'),
      () => b.claim({ id: ids.action }),
      () => b.report({ id: ids.action }, 'succeeded'),
      () => b.run({ id: ids.run }),
      () => b.service.cancelRun({ run_id: ids.run }),
      () => b.reserve({ id: ids.run }, { usd: '0.01' }),
      () => b.propose({ id: ids.run }),
      () => b.startRun({ parent_id: ids.run }),
      () => b.service.getReservation({ reservation_id: ids.hold }),
      () => b.service.release({ reservation_id: ids.hold }),
      () => b.owner.putMember({ tenant: ids.tenant, member: 'owner', roles: ['finance'] }),
    ];
    const answers = (ids) => Promise.all(attempts(ids).map((attempt) => refusal(attempt())));
    const real = await answers({ action: action.id, run: run.id, hold: hold.id, tenant: a.id });
    expect(real).toEqual(await answers({ action: 'act_0', run: 'run_0', hold: 'res_0', tenant: 'nobody' }));
    expect(new Set(real.map(({ status }) => status))).toEqual(new Set([404]));

    const lists = [
      b.finance.listActions(),
      b.finance.listRuns(),
      b.finance.listReservations(),
      b.finance.listEvents({ run_id: run.id }),
    ];
    expect((await Promise.all(lists)).flatMap(({ items }) => items)).toEqual([]);
    expect((await a.action(action)).state).toBe('pending');
    expect(await b.propose(await b.startRun())).toMatchObject({ state: 'pending' });
  });

  test('a token works only as it was issued', async () => {
    const [a, b] = [await bursar.tenant(), await bursar.tenant()];
    const { service, viewer } = a.tokens;
    for (const token of [
      'nonsense',
      service.replace(a.id, b.id),
      service.replace(a.id, 'nobody'),
      viewer.replace('member', 'service'),
      `${service}x`,
    ]) {
      expect(await refusal(bursar.as(token).listBudgets())).toMatchObject({ status: 401 });
      expect(await refusal(bursar.as(token).startRun({ agent: 'a' }))).toMatchObject({ status: 401 });
    }
  });

  test('a run token proposes in its one run and does nothing else', async () => {
    const tenant = await bursar.tenant();
    const [run, other] = [await tenant.startRun(), await tenant.startRun()];
    const agent = bursar.as(run.token);
    const propose = (request) =>
      agent.propose({ run_id: run.id, ...key(), tool: 'refund', arguments: REFUND, ...request });
    const action = await tenant.decide(await propose());
    const { id: reservation_id } = await tenant.reserve(run, { usd: '0.01' });
    expect(await refusal(propose({ run_id: other.id }))).toMatchObject({ status: 404 });
    for (const call of [
      () => propose({ facts: { verified: true } }),
      () => propose({ resources: ['x'] }),
      () => propose({ claim: true }),
      () => agent.startRun({ agent: 'fresh' }),
      () => agent.startRun({ agent: 'child', parent_id: run.id }),
      () => agent.reserve({ run_id: run.id, ...key(), usd: '0.01' }),
      () => agent.settle({ reservation_id, usd: '0' }),
      () => agent.release({ reservation_id }),
      () => agent.claim({ action_id: action.id, ...key() }),
      () => agent.reportOutcome({ action_id: action.id, attempt: 1, outcome: 'failed' }),
      () => agent.listActions(),
      () => agent.listEvents(),
    ]) {
      expect(await refusal(call())).toMatchObject({ status: 403 });
    }
  });

  test('only the admin token and admin members configure, and a member mints no key for another', async () => {
    const tenant = await bursar.tenant();
    const budget = { tenant: tenant.id, name: 'daily', unit: 'usd', limit: '99', window: 'day' };
    for (const call of [
      () => tenant.service.putBudget(budget),
      () => tenant.operator.putPolicy({ tenant: tenant.id }),
      () => tenant.finance.reserve({ run_id: 'run_0', ...key(), usd: '1' }),
      () => tenant.owner.createTenant({ id: 'mine' }),
      () => tenant.owner.createKey({ tenant: tenant.id, kind: 'member', member: 'finance' }),
      () => tenant.owner.createSignInLink({ tenant: tenant.id, member: 'finance' }),
      () => bursar.admin.listBudgets(),
    ]) {
      expect(await refusal(call())).toMatchObject({ status: 403 });
    }
    expect(await tenant.owner.putBudget(budget)).toMatchObject({ limit: '99' });
  });

  test("a revoked key stops at once, and a removed member's keys stay dead", async () => {
    const tenant = await bursar.tenant();
    const { id: key_id, token } = await bursar.admin.createKey({ tenant: tenant.id, kind: 'service' });
    await bursar.as(token).startRun({ agent: 'a' });
    await bursar.admin.revokeKey({ tenant: tenant.id, key_id });
    expect(await refusal(bursar.as(token).startRun({ agent: 'a' }))).toMatchObject({ status: 401 });
    await bursar.admin.removeMember({ tenant: tenant.id, member: 'finance' });
    await tenant.setRoles('finance', ['finance']);
    expect(await refusal(tenant.finance.whoAmI())).toMatchObject({ status: 401 });
  });

  test('a sign-in link works once, for an hour, and only for signing in', async () => {
    const tenant = await bursar.tenant();
    const newLink = async () =>
      bursar.as((await bursar.admin.createSignInLink({ tenant: tenant.id, member: 'finance' })).token);
    const [link, late] = [await newLink(), await newLink()];
    expect(await refusal(link.listActions())).toMatchObject({ status: 403 });
    const session = bursar.as((await link.signIn()).token);
    expect(await refusal(link.signIn())).toMatchObject({ status: 401 });
    bursar.advance(HOUR);
    expect(await refusal(late.signIn())).toMatchObject({ status: 401 });
    expect(await session.whoAmI()).toMatchObject({
      tenant: tenant.id,
      kind: 'member',
      member: 'finance',
      roles: ['finance', 'support'],
    });
    await session.signOut();
    expect(await refusal(session.whoAmI())).toMatchObject({ status: 401 });
  });

  test('member ids may be email addresses or hold slashes', async () => {
    const tenant = await bursar.tenant();
    for (const member of ['finance+eu@example.com', 'auth0|a/b?c#d $& é']) {
      expect(await tenant.setRoles(member, ['operator'])).toEqual({ id: member, roles: ['operator'], email: null });
      expect((await tenant.startRun({ user: member })).user).toBe(member);
    }
  });

  test('a tenant is created once, and an unknown one is not found', async () => {
    const { id } = await bursar.tenant();
    expect(await refusal(bursar.admin.createTenant({ id }))).toMatchObject({ status: 409, code: 'already_exists' });
    expect(await refusal(bursar.admin.putPolicy({ tenant: 'nobody' }))).toMatchObject({ status: 404 });
    expect(await refusal(bursar.admin.createTenant({ id: 'mars', time_zone: 'Mars/Olympus' }))).toMatchObject({
      errors: [{ field: 'time_zone' }],
    });
    expect(await bursar.admin.createTenant({ id: 'mars' })).toMatchObject({ time_zone: 'UTC', policy_version: 1 });
  });

  test.each([
    [{ limits: { usd: 0.25 } }, 'limits.usd'],
    [{ limits: { dollars: '1' } }, 'limits.dollars'],
    [{ tool: {} }, 'tool'],
    [withRefund({ decision: 'maybe' }), 'tools.refund.decision'],
    [withRefund({ schema: { type: 'object', propertys: {} } }), 'tools.refund.schema'],
    [withRefund({ schema: { type: 'thing' } }), 'tools.refund.schema'],
    [withRefund({ schema: { $ref: 'https://example.com/schema' } }), 'tools.refund.schema'],
    [withRefund({ schema: { $ref: '#' } }), 'tools.refund.schema'],
    [withRefund({ schema: { propertyNames: { pattern: '(?=a)' } } }), 'tools.refund.schema'],
    [withRefund({ auto_approve: [{ name: 'all', when: {}, max_per_day: 1 }] }), 'tools.refund.auto_approve.0.when'],
    [
      withRefund({ auto_approve: [{ name: 'a', when: { amount: { max: 1 } }, max_per_day: 1 }] }),
      'tools.refund.auto_approve',
    ],
    [withRefund({ decision: 'allow', approvers: 2 }), 'tools.refund.decision'],
    [{ caps: [{ budget: 'dayly', above_percent: 80, max_steps: 1 }] }, 'caps.0.budget'],
    [{ caps: [{ budget: 'daily', above_percent: 80 }] }, 'caps.0'],
    [withRefund({ unique_by: ['paymentId'] }), 'tools.refund.unique_by'],
    [{ prices: { m: { input: '1' } } }, 'prices.m.output'],
  ])('bad policy %# is refused by field, and the old one stays', async (policy, field) => {
    const tenant = await bursar.tenant();
    expect(await refusal(tenant.putPolicy(policy))).toMatchObject({ status: 400, errors: [{ field }] });
    expect(await tenant.viewer.getPolicy()).toEqual({ version: 2, policy: POLICY, effective: POLICY });
  });

  test.each([
    [{ limit: 10 }, 'limit'],
    [{ unit: 'tokens', limit: '10' }, 'limit'],
    [{ limit: '1', window: 'year' }, 'window'],
    [{ limit: '1', match: { agent: 1 } }, 'match.agent'],
  ])('the budget %j is refused for its %s', async (budget, field) => {
    const tenant = await bursar.tenant();
    expect(await refusal(tenant.putBudget('daily', budget))).toMatchObject({ status: 400, errors: [{ field }] });
  });
});
