import { expect, test } from 'vitest';
import { actionText } from '../../src/cli/remote/action-text.ts';
import { callTool, exportEvents, resumeTool } from '../../src/client/index.ts';
import { diagnose, prune } from '../../src/runtime/upkeep.ts';
import { SUPPORT_POLICY, supportConfig } from '../../src/support/index.ts';
import { checkpointAt, eventsIn, exportOf, verdictOn } from '../helpers/audit.ts';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { cyclesClient } from '../helpers/cycles.ts';
import { suite } from '../helpers/databases.ts';
import { messagesOf, startTicket } from '../helpers/support.ts';
import { POLICY, REFUND, key, refusal, withRefund } from '../helpers/tenants.ts';

const DAY = 24 * HOUR;
const LOOKUP = { tool: 'lookup_order', arguments: { order_id: 'o_1' }, resources: ['order:é'], claim: true };

suite('retention', () => {
  const bursar = useBursar({ config: supportConfig() });
  const pass = (days) => (bursar.advance(days * DAY), bursar.drain());
  const storage = () => bursar.runtime.internals.storage;
  const findings = async ({ id }) => (await diagnose(storage(), { tenant: id })).findings;
  const pruneOf = async ({ id }, days, isDryRun) => (await prune(storage(), { tenant: id, days, isDryRun }))[0];
  const idsIn = async (table, { id }) =>
    (await bursar.sql(`select id from bursar.${table} where tenant_id = $1 order by 1`, [id])).map((row) => row.id);
  const finish = (tenant, run) => tenant.service.finishRun({ run_id: run.id, status: 'succeeded' });
  const settle = (tenant, hold, usd = '0.01') => tenant.service.settle({ reservation_id: hold.id, usd });

  async function paid(tenant, args, outcome = 'succeeded') {
    const { run, action } = await tenant.approvedRefund({}, args);
    await tenant.claim(action);
    await tenant.report(action, outcome, { result: 're_1' });
    await finish(tenant, run);
    return { run, action };
  }

  async function spentOverCycles(tenant) {
    const cycles = cyclesClient(bursar.url, tenant.tokens.service);
    const amount = { unit: 'USD_MICROCENTS', amount: 500 };
    const request = {
      ...key(),
      subject: { tenant: tenant.id },
      action: { kind: 'llm', name: 'x' },
      estimate: amount,
      metadata: { a: 1 },
    };
    const { reservation_id: id } = (await cycles('/reservations', request)).body;
    await cycles(`/reservations/${id}/commit`, { ...key(), actual: amount });
    return { id, repeat: () => cycles('/reservations', request), read: () => cycles(`/reservations/${id}`) };
  }

  test("a hosted run's details and the mock's message go 90 days after it ends, and its record stays", async () => {
    const tenant = await bursar.tenant({ policy: SUPPORT_POLICY });
    await tenant.owner.putDestination({
      tenant: tenant.id,
      name: 'hook',
      kind: 'slack',
      url: 'https://127.0.0.1/x',
      topics: ['budget.threshold'],
    });
    await bursar.admin.createKey({ tenant: tenant.id, kind: 'service', ...key() });
    const run = await startTicket(bursar.sql, tenant, 1001);
    for (let pending; await bursar.drain(), ([pending] = await tenant.actions({ state: 'pending' })), pending;)
      await tenant.decide(pending);
    const hold = await spentOverCycles(tenant);
    await pass(89);
    const kept = [
      (await tenant.run(run)).output,
      (await hold.read()).body.metadata,
      await messagesOf(bursar.sql, tenant),
    ];
    expect(kept).toEqual([expect.any(String), { a: 1 }, [expect.anything()]]);

    await pass(2);
    expect([await idsIn('payloads', tenant), await messagesOf(bursar.sql, tenant)]).toEqual([['destination/hook'], []]);
    expect(await tenant.run(run)).toMatchObject({ status: 'succeeded', details_deleted: true });
    expect((await hold.read()).body.status).toBe('COMMITTED');
    const actions = await tenant.actions();
    expect(actions.map(({ tool }) => tool)).toContain('draft_reply');
    for (const action of actions) {
      expect([action.details_deleted, action.arguments, action.result]).toEqual([true, undefined, undefined]);
      expect(actionText(action)).toContain('Its details were deleted');
    }
    expect([(await tenant.events()).at(-1).type, await findings(tenant)]).toEqual(['details.deleted', []]);
  });

  test('anything open in a run tree keeps all its details, and the days count from when that ends', async () => {
    const tenant = await bursar.tenant();
    const unknown = await paid(tenant, {}, 'unknown');
    const parent = await tenant.startRun();
    const looked = await tenant.propose(parent, {}, LOOKUP);
    await tenant.report(looked, 'succeeded');
    const hold = await tenant.reserve(await tenant.startRun({ parent_id: parent.id }), { usd: '0.01' });
    await finish(tenant, parent);
    const areDeleted = async () => (await tenant.actions()).map(({ details_deleted }) => details_deleted === true);
    await pass(200);
    expect(await areDeleted()).toEqual([false, false]);
    await tenant.report(unknown.action, 'succeeded');
    await pass(50);
    await settle(tenant, hold);
    await pass(50);
    expect(await areDeleted()).toEqual([true, false]);
    await pass(50);
    expect(await areDeleted()).toEqual([true, true]);
  });

  test('a repeat whose answer is gone runs nothing, and a late reversal still counts', async () => {
    const tenant = await bursar.tenant();
    const start = { agent: 'billing', ...key() };
    const run = await tenant.service.startRun(start);
    let runs = 0;
    const tool = { name: 'lookup_order', execute: () => ++runs };
    const call = { run_id: run.id, arguments: LOOKUP.arguments, ...key() };
    const { action } = await callTool(tenant.service, tool, call);
    await finish(tenant, run);
    await pass(91);
    expect(await refusal(tenant.service.startRun(start))).toMatchObject({ status: 410, code: 'details_deleted' });
    expect((await callTool(tenant.service, tool, call)).message).toContain('made before');
    expect((await resumeTool(tenant.service, tool, action.id)).message).toContain('Done earlier');
    const calls = [tenant.claim(action), tenant.service.cancelAction({ action_id: action.id, reason: 'x' })];
    expect([runs, ...(await Promise.all(calls.map(refusal))).map(({ code }) => code)]).toEqual([
      1,
      'wrong_state',
      'wrong_state',
    ]);

    const reversed = await tenant.report(action, 'failed', { error: 'bounced' });
    expect(reversed).toMatchObject({ state: 'failed', error: 'bounced', details_deleted: true });
    await pass(91);
    expect(await idsIn('payloads', tenant)).toEqual([]);
    await pruneOf(tenant, 1);
    expect([(await refusal(tenant.service.startRun(start))).code, await idsIn('agent_runs', tenant)]).toEqual([
      'details_deleted',
      [],
    ]);
  });

  test('pruning removes what a dry run counts, and keeps budgets, reports and the chain', async () => {
    const auto_approve = [{ name: 'small', when: { amount_minor: { max: 10 } }, max_per_day: 5 }];
    const tenant = await bursar.tenant({ policy: withRefund({ auto_approve }) });
    await tenant.putBudget('ever', { limit: '1', window: 'total', each: 'user' });
    await tenant.owner.putDestination({ tenant: tenant.id, name: 'mail', kind: 'email', topics: ['approval.needed'] });
    await bursar.admin.createSignInLink({ tenant: tenant.id, member: 'viewer', ...key() });
    const run = await tenant.startRun();
    const child = await tenant.startRun({ parent_id: run.id, ...key() });
    const first = { operation_id: 'op', usd: '0.02', ...key() };
    await settle(tenant, await tenant.reserve(child, first), '0.03');
    await tenant.service.release({ reservation_id: (await tenant.reserve(run, { usd: '0.01' })).id });
    await tenant.report(await tenant.propose(child, {}, LOOKUP), 'succeeded');
    await tenant.decide(await tenant.propose(run), 'reject');
    await tenant.propose(run, { payment_id: 'pay_2', amount_minor: 5 });
    await finish(tenant, run);
    await spentOverCycles(tenant);
    await pass(61);
    const recent = await tenant.startRun();
    await settle(tenant, await tenant.reserve(recent, { usd: '0.01' }));
    const point = checkpointAt(tenant.id, (await tenant.events()).at(-1));

    const wouldGo = await pruneOf(tenant, 30, true);
    expect((await tenant.events()).at(-1).seq).toBe(point.seq);
    expect(await pruneOf(tenant, 30)).toEqual(wouldGo);
    expect(wouldGo.removed).toMatchObject({
      runs: 2,
      actions: 3,
      reservations: 7,
      approvals: 1,
      deliveries: 1,
      credentials: 3,
      counters: 2,
    });
    for (const table of ['agent_actions', 'agent_approvals', 'marks', 'counters', 'deliveries'])
      expect([table, await idsIn(table, tenant)]).toEqual([table, []]);
    expect(
      await bursar.sql('select type from bursar.agent_events where tenant_id = $1 order by seq', [tenant.id]),
    ).toEqual(
      ['run.started', 'reservation.reserved', 'reservation.settled', 'history.pruning', 'history.pruned'].map(
        (type) => ({ type }),
      ),
    );
    // This process had the run in memory.
    expect((await refusal(tenant.reserve(child, first))).code).toBe('not_found');
    expect((await tenant.budget('ever')).settled).toBe('0.041005');
    const { days } = await tenant.viewer.getOverview({ days: 90 });
    expect(days.map(({ usd }) => usd).filter((usd) => usd !== '0')).toEqual(['0.031005', '0.01']);
    const verdict = async () => verdictOn(eventsIn(await exportOf(tenant.viewer)), [point]);
    expect([await findings(tenant), await verdict()]).toMatchObject([[], { vouched_seq: point.seq, flaw: undefined }]);

    await finish(tenant, recent);
    await pass(2);
    await pruneOf(tenant, 1);
    expect([await findings(tenant), verdictOn(eventsIn(await exportOf(tenant.viewer)))]).toMatchObject([
      [],
      { count: 2, flaw: undefined },
    ]);
    expect([(await pruneOf(tenant, 1)).removed, (await tenant.budget('ever')).settled]).toEqual([{}, '0.041005']);
  });

  test('what is open, stops a second payment or can still change is never pruned', async () => {
    const tenant = await bursar.tenant({ policy: { ...POLICY, limits: { active_seconds: null } } });
    const payment = await paid(tenant);
    await paid(tenant, { payment_id: 'pay_failed' }, 'failed');
    await pass(100);
    bursar.advance(1);
    const unknown = await paid(tenant, { payment_id: 'pay_2' }, 'unknown');
    const open = await tenant.startRun();
    const spent = { usd: '0.01', ...key() };
    const spentHold = await settle(tenant, await tenant.reserve(open, spent));
    await pass(100);
    const [billed, reversible] = [await tenant.startRun(), await tenant.startRun()];
    const released = await tenant.service.release({
      reservation_id: (await tenant.reserve(billed, { usd: '0.01' })).id,
    });
    const looked = await tenant.report(await tenant.propose(reversible, {}, LOOKUP), 'succeeded');
    const lone = await spentOverCycles(tenant);
    await Promise.all([finish(tenant, billed), finish(tenant, reversible)]);
    await pass(59);

    expect(await pruneOf(tenant, 1)).toMatchObject({ held_back_by: unknown.run.id, removed: { runs: 1, actions: 1 } });
    expect((await tenant.events())[0]).toMatchObject({ type: 'run.started', run_id: unknown.run.id });
    expect([(await tenant.reserve(open, spent)).id, (await lone.repeat()).body.reservation_id]).toEqual([
      spentHold.id,
      lone.id,
    ]);
    expect([(await settle(tenant, released)).state, (await tenant.report(looked, 'failed')).state]).toEqual([
      'settled',
      'failed',
    ]);
    expect((await refusal(tenant.propose(open, { payment_id: 'pay_2' }))).code).toBe('duplicate_action');
    expect(await tenant.propose(open, REFUND)).toMatchObject({
      previous_action_id: payment.action.id,
      reason: expect.stringContaining('already succeeded'),
    });
    expect(await tenant.propose(open, { payment_id: 'pay_failed' })).toMatchObject({
      state: 'pending',
      previous_action_id: null,
    });
    expect([(await tenant.run(payment.run)).settled_usd, await findings(tenant)]).toEqual(['0.01', []]);
    expect((await tenant.report(payment.action, 'failed')).state).toBe('failed');
  });

  test('calls go on during a pruning of many batches, and an export that it overtakes says so', async () => {
    const tenant = await bursar.tenant();
    const spend = async (run) => settle(tenant, await tenant.reserve(run, { usd: '0.0001' }), '0.0001');
    const old = await tenant.startRun();
    for (let round = 0; round < 6; round++) await Promise.all(Array.from({ length: 90 }, () => spend(old)));
    await finish(tenant, old);
    await pass(2);
    const run = await tenant.startRun();
    const chunks = exportEvents(tenant.viewer, 'jsonl');
    await chunks.next().then(() => chunks.next());

    let isDone = false;
    const pruning = pruneOf(tenant, 1).finally(() => (isDone = true));
    const seen = [];
    do seen.push(...(await Promise.all([spend(run), findings(tenant)]))[1]);
    while (!isDone);
    expect([(await pruning).removed.reservations, seen, await findings(tenant)]).toEqual([540, [], []]);
    await expect(chunks.next()).rejects.toThrow('pruned during the export');
    for (const statement of ['delete from bursar.agent_events', 'update bursar.anchors set seq = 1e9'])
      await expect(bursar.sql(`begin; set local role bursar_writer; ${statement}; commit`)).rejects.toThrow(
        'permission denied',
      );
    await expect(bursar.sql('delete from bursar.agent_events where tenant_id = $1', [tenant.id])).rejects.toThrow(
      'would rewrite',
    );
  });
});
