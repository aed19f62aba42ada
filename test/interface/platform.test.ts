import { beforeAll, expect, test } from 'vitest';
import { findChainBreak } from '../../src/core/events.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite, unique } from '../helpers/databases.ts';
import { ADMIN_TOKEN, POLICY, REFUND, key, refusal, tally, withRefund } from '../helpers/tenants.ts';

suite('a platform with many tenants', () => {
  const bursar = useBursar();
  let token;
  beforeAll(async () => {
    ({ token } = await bursar.admin.createPlatformKey());
    await bursar.admin.putDefaultPolicy({ ...POLICY, limits: { usd: '5', model_calls: 3 } });
    await bursar.admin.putDefaultBudget({ name: 'monthly', unit: 'usd', limit: '2', window: 'month' });
  });

  async function spend(tenant, usd) {
    const backend = bursar.as(token, tenant);
    return backend.reserve({ run_id: (await backend.startRun({ agent: 'a' })).id, ...key(), usd });
  }

  test('one key serves 300 tenants, each with its own balance of the one budget', async () => {
    const tenants = Array.from({ length: 300 }, () => unique('shop'));
    await Promise.all(tenants.map((id) => bursar.as(token).createTenant({ id })));
    expect(await tally(tenants.flatMap((id) => [spend(id, '1.5'), spend(id, '1.5')]))).toEqual({
      ok: 300,
      budget_exceeded: 300,
    });
    await bursar.admin.putDefaultBudget({ name: 'monthly', unit: 'usd', limit: '3', window: 'month' });
    expect(await tally(tenants.map((id) => spend(id, '1.5')))).toEqual({ ok: 300 });
    expect((await bursar.as(token, tenants[0]).listBudgets()).items).toMatchObject([
      { name: 'daily', inherited: true, reserved: '3' },
      { name: 'monthly', inherited: true, limit: '3', reserved: '3' },
    ]);
  });

  test("a tenant's own entries replace the defaults one by one", async () => {
    const tenant = await bursar.tenant({
      policy: { limits: { usd: '1' }, tools: { lookup_order: { decision: 'deny' } } },
    });
    const run = await tenant.startRun();
    expect(run.limits).toMatchObject({ usd: '1', model_calls: 3, tool_calls: 12 });
    expect((await tenant.propose(run)).state).toBe('pending');
    expect(await refusal(tenant.propose(run, {}, { tool: 'lookup_order' }))).toMatchObject({
      code: 'tool_not_allowed',
    });
    expect((await tenant.events(run))[1].data).toMatchObject({
      policy_version: 2,
      default_policy_version: expect.any(Number),
    });

    await tenant.reserve(run, { usd: '0.5' });
    expect(await tenant.putBudget('daily', { limit: '0.6' })).toMatchObject({ inherited: false, reserved: '0.5' });
    const remove = () => bursar.admin.deleteBudget({ tenant: tenant.id, name: 'daily' });
    await remove();
    expect(await tenant.budget()).toMatchObject({ inherited: true, limit: '10', reserved: '0.5' });
    expect((await refusal(remove())).detail).toContain('is inherited');
  });

  test("changing or deleting a default lifts no tenant's freeze on it", async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const budget = { name: 'shared', unit: 'usd', limit: '5', window: 'month' };
    const freeze = (frozen) =>
      tenant.owner.freezeBudget({ tenant: tenant.id, name: 'shared', frozen, reason: 'Audit.' });
    await bursar.admin.putDefaultBudget(budget);
    await freeze(true);
    await bursar.admin.putDefaultBudget({ ...budget, match: { agent: 'another' } });
    expect(await refusal(tenant.reserve(run, { usd: '0' }))).toMatchObject({ code: 'frozen' });
    await bursar.admin.deleteDefaultBudget({ name: 'shared' });
    expect(await refusal(tenant.reserve(run, { usd: '0' }))).toMatchObject({ code: 'frozen' });
    await freeze(false);
    expect((await tenant.viewer.listBudgets()).items.map(({ name }) => name)).not.toContain('shared');
  });

  test('a change to the default policy reaches the very next claim', async () => {
    const tenant = await bursar.tenant({ policy: {} });
    const { action } = await tenant.approvedRefund();
    const { policy } = await bursar.admin.getDefaultPolicy();
    await bursar.admin.putDefaultPolicy(withRefund({ decision: 'deny' }));
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'tool_not_allowed' });
    await bursar.admin.putDefaultPolicy(policy);
    expect(await tenant.claim(action)).toMatchObject({ arguments: REFUND });
  });

  test('a platform key syncs members, but neither approves, configures nor mints keys', async () => {
    const tenant = await bursar.tenant();
    const platform = bursar.as(token, tenant.id);
    await bursar.as(token).putMember({ tenant: tenant.id, member: 'synced', roles: ['finance'] });
    const action = await tenant.propose(await platform.startRun({ agent: 'a', user: 'synced' }));
    const attempts = [
      platform.decide({ action_id: action.id, decision: 'approve', hash: action.hash }),
      platform.createKey({ tenant: tenant.id, kind: 'member', member: 'synced' }),
      platform.createSignInLink({ tenant: tenant.id, member: 'synced' }),
      platform.putPolicy({ tenant: tenant.id }),
      platform.putDefaultPolicy({}),
      platform.createPlatformKey(),
      tenant.owner.putDefaultPolicy({}),
      tenant.owner.createPlatformKey(),
      tenant.owner.listPlatformEvents(),
    ];
    expect(await tally(attempts)).toEqual({ forbidden: attempts.length });
  });

  test('it acts only in the tenant that it names, and no other key can name one', async () => {
    const [a, b] = [await bursar.tenant(), await bursar.tenant()];
    const { id: run_id } = await a.startRun();
    const statusOf = async (call) => (await refusal(call)).status;
    expect(await statusOf(bursar.as(token, b.id).getRun({ run_id }))).toBe(404);
    expect(await statusOf(bursar.as(token, b.id).putMember({ tenant: a.id, member: 'x', roles: [] }))).toBe(404);
    expect(await statusOf(bursar.as(token).getRun({ run_id }))).toBe(400);
    expect(await statusOf(bursar.as(b.tokens.service, a.id).getRun({ run_id }))).toBe(403);
    expect(await statusOf(bursar.as(`${token}x`, a.id).getRun({ run_id }))).toBe(401);
    for (const tenant of ['nobody', '_platform']) {
      expect(await statusOf(bursar.as(token, tenant).listBudgets())).toBe(404);
      expect(await statusOf(bursar.as(token, tenant).startRun({ agent: 'a' }))).toBe(404);
      expect(await statusOf(bursar.admin.createKey({ tenant, kind: 'service' }))).toBe(404);
    }
    expect((await bursar.as(ADMIN_TOKEN, a.id).getPolicy()).policy).toEqual(POLICY);
  });

  test("a revoked platform key stops at once, and the platform's own log verifies", async () => {
    const tenant = await bursar.tenant();
    const spare = await bursar.admin.createPlatformKey();
    const start = () => bursar.as(spare.token, tenant.id).startRun({ agent: 'a' });
    for (let count = 0; count < 3; count++) await start();
    await bursar.admin.revokePlatformKey({ key_id: spare.id });
    expect(await refusal(start())).toMatchObject({ status: 401 });
    const { items } = await bursar.admin.listPlatformEvents();
    expect([items.at(-1).type, findChainBreak('_platform', items)]).toEqual(['key.revoked', undefined]);
  });
});
