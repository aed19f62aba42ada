import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { findChainBreak } from '../../src/core/events.ts';
import { SUPPORT_POLICY } from '../../src/support/index.ts';
import { newDatabase, suite, withPostgres } from '../helpers/databases.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { refundsOf, startTicket } from '../helpers/support.ts';
import { ADMIN_TOKEN, createTenant, key, refusal, tally } from '../helpers/tenants.ts';

const SUPPORT = ['--config', path.resolve('test/fixtures/support.config.ts')];
const sqlOn =
  ({ databaseUrl }) =>
  (text, values) =>
    withPostgres(databaseUrl, async (client) => (await client.query(text, values)).rows);

suite('separate processes on one PostgreSQL', () => {
  let database;
  let servers;
  beforeAll(async () => {
    database = await newDatabase();
    // All at once on an empty database, so that their migrations race too.
    const workers = [spawnBursar(['worker', ...SUPPORT], database), spawnBursar(['worker', ...SUPPORT], database)];
    servers = await Promise.all([serve(database, ...SUPPORT), serve(database, ...SUPPORT)]);
    await Promise.all(workers.map((worker) => worker.printed(/working/)));
  });
  afterAll(stopProcesses);

  /** Makes `count` calls at once, half through each server. */
  const fromBoth = (count, token, call) =>
    Array.from({ length: count }, (_, index) => call(servers[index % 2].as(token), index));

  test('50 reservations of $0.04 fill a $0.25 run with 6', async () => {
    const tenant = await createTenant(servers[0].as);
    for (let round = 0; round < 5; round++) {
      const run = await tenant.startRun();
      const calls = fromBoth(50, tenant.tokens.service, (service) =>
        service.reserve({ run_id: run.id, ...key(), usd: '0.04' }),
      );
      expect(await tally(calls)).toEqual({ ok: 6, budget_exceeded: 44 });
      expect((await tenant.run(run)).reserved_usd).toBe('0.24');
    }
  });

  test('16 busy runs never pass their shared budget, and leave one unbroken chain', async () => {
    const tenant = await createTenant(servers[0].as);
    await tenant.putBudget('daily', { limit: '1', window: 'total' });
    const spendAll = async (service) => {
      const { id: run_id } = await service.startRun({ agent: 'spender' });
      for (;;) {
        const { id: reservation_id } = await service.reserve({ run_id, ...key(), usd: '0.01' });
        await service.settle({ reservation_id, usd: '0.01' });
      }
    };
    expect(await tally(fromBoth(16, tenant.tokens.service, spendAll))).toEqual({ budget_exceeded: 16 });
    expect(await tenant.budget()).toMatchObject({ settled: '1', reserved: '0' });
    const events = await tenant.events();
    expect([events.length > 200, findChainBreak(tenant.id, events)]).toEqual([true, undefined]);
  });

  test('one idempotency key, one claim and one new tenant each happen once', async () => {
    const tenant = await createTenant(servers[0].as);
    const { run, action } = await tenant.approvedRefund();
    const request = { run_id: run.id, ...key(), usd: '0.01' };
    const holds = await Promise.all(fromBoth(20, tenant.tokens.service, (service) => service.reserve(request)));
    expect(new Set(holds.map(({ id }) => id)).size).toBe(1);
    const claims = fromBoth(20, tenant.tokens.service, (service) => service.claim({ action_id: action.id, ...key() }));
    expect(await tally(claims)).toEqual({ ok: 1, wrong_state: 19 });
    for (const id of ['one', 'two', 'three', 'four']) {
      expect(await tally(fromBoth(6, ADMIN_TOKEN, (admin) => admin.createTenant({ id })))).toEqual({
        ok: 1,
        already_exists: 5,
      });
    }
  });

  test('a cancel and a claim are ordered: the action is executing or canceled, as the claimant was told', async () => {
    const tenant = await createTenant(servers[0].as);
    for (let round = 0; round < 10; round++) {
      const { run, action } = await tenant.approvedRefund({}, { payment_id: `pay_${round}` });
      const cancel = servers[1].as(tenant.tokens.service).cancelRun({ run_id: run.id });
      const [{ ok }] = await Promise.all([tally([tenant.claim(action)]), cancel]);
      expect((await tenant.action(action)).state).toBe(ok ? 'executing' : 'canceled');
    }
  });

  test('a role or a key taken away in one process is gone in the other', async () => {
    const tenant = await createTenant(servers[0].as);
    const { id: key_id, token } = await servers[0].as(ADMIN_TOKEN).createKey({ tenant: tenant.id, kind: 'service' });
    const { action } = await tenant.approvedRefund();
    await servers[0].as(token).startRun({ agent: 'a' });
    const otherAdmin = servers[1].as(ADMIN_TOKEN);
    await otherAdmin.putMember({ tenant: tenant.id, member: 'finance', roles: [] });
    await otherAdmin.revokeKey({ tenant: tenant.id, key_id });
    expect(await refusal(servers[0].as(token).startRun({ agent: 'a' }))).toMatchObject({ status: 401 });
    expect(await refusal(tenant.claim(action))).toMatchObject({ code: 'approver_revoked' });
  });

  test('20 approvals at once and 4 workers pay one refund', async () => {
    const tenant = await createTenant(servers[0].as, { policy: SUPPORT_POLICY });
    const sql = sqlOn(database);
    const run = await startTicket(sql, tenant, 1001);
    await expect.poll(async () => (await tenant.run(run)).status).toBe('suspended');
    const [{ id: action_id, hash }] = await tenant.actions({ state: 'pending' });
    const approvals = fromBoth(20, tenant.tokens.finance, (finance) =>
      finance.decide({ action_id, decision: 'approve', hash }),
    );
    // The job is repeated on purpose, so that every worker goes for it.
    const job = { type: 'execute', tenant_id: tenant.id, id: action_id };
    expect(
      await tally([
        ...approvals,
        sql(`insert into bursar_jobs.job (name, data) select 'actions', $1 from generate_series(1, 60)`, [job]),
      ]),
    ).toEqual({ ok: 2, wrong_state: 19 });
    await expect.poll(async () => (await tenant.actions({ state: 'pending' }))[0]?.tool).toBe('send_reply');
    await expect.poll(() => sql('select from bursar_jobs.job')).toEqual([]);
    expect(await refundsOf(sql, tenant)).toEqual([{ payment_id: 'pay_1001', amount_minor: 4900, requests: 1 }]);
  });
});

suite('a restart', () => {
  afterAll(stopProcesses);

  test('a run proposed in a killed process is approved through a new one: one effect, counters intact', async () => {
    const database = await newDatabase();
    const sql = sqlOn(database);
    let server = await serve(database, ...SUPPORT);
    const current = (token) => new Proxy({}, { get: (_target, name) => server.as(token)[name] });
    const tenant = await createTenant(current, { policy: SUPPORT_POLICY });
    const run = await startTicket(sql, tenant, 1001);
    const waitingFor = async () =>
      (await tenant.run(run)).status === 'suspended' && (await tenant.actions({ state: 'pending' }))[0];

    for (const tool of ['propose_refund', 'send_reply']) {
      await expect.poll(waitingFor).toMatchObject({ tool });
      await server.stop('SIGKILL');
      server = await serve(database, ...SUPPORT);
      await tenant.decide(await waitingFor());
    }
    await expect
      .poll(() => tenant.run(run))
      .toMatchObject({ status: 'succeeded', settled: { model_calls: 7, tool_calls: 4 } });
    expect(await refundsOf(sql, tenant)).toMatchObject([{ requests: 1 }]);
    expect(findChainBreak(tenant.id, await tenant.events())).toBeUndefined();
  });
});
