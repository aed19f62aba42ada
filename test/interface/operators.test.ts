import { expect, test } from 'vitest';
import { exportEvents } from '../../src/client/index.ts';
import { findChainBreak } from '../../src/core/events.ts';
import { SUPPORT_POLICY, supportConfig } from '../../src/support/index.ts';
import { HOUR, MINUTE, useBursar } from '../helpers/bursar.ts';
import { suite, unique } from '../helpers/databases.ts';
import { refundsOf, startTicket } from '../helpers/support.ts';
import { POLICY, REFUND, refusal, tally, withRefund } from '../helpers/tenants.ts';

const edit = (tenant, action, changes, by = 'finance') =>
  tenant[by].editAction({ action_id: action.id, hash: action.hash, arguments: { ...action.arguments, ...changes } });

suite('editing and withdrawing actions', () => {
  const bursar = useBursar({ config: supportConfig() });

  test('an edit is a new proposal that no editor can approve, and the old one is dead', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const first = await tenant.propose(run, {}, { facts: { tier: 'gold' }, resources: ['pay_1'] });
    const second = await edit(tenant, first, { amount_minor: 500 });
    const third = await edit(tenant, second, { amount_minor: 400 }, 'owner');
    expect(third).toMatchObject({
      state: 'pending',
      edited_from: second.id,
      editors: ['finance', 'owner'],
      facts: { tier: 'gold' },
    });
    expect(await tenant.action(first)).toMatchObject({ state: 'canceled', replaced_by: second.id });
    expect(
      await tally([tenant.decide(third), tenant.decide(first, 'approve', 'finance2'), tenant.propose(run)]),
    ).toEqual({ self_approval: 1, wrong_state: 1, duplicate_action: 1 });
    await tenant.decide(third, 'approve', 'finance2');
    expect((await tenant.claim(third)).arguments).toEqual({ ...REFUND, amount_minor: 400 });
    expect((await tenant.run(run)).settled.tool_calls).toBe(1);
  });

  test("without a business key, nothing ties a backend's facts to the edited arguments", async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ unique_by: undefined }) });
    const run = await tenant.startRun();
    const described = await tenant.propose(run, {}, { facts: { paid: '10 USD' } });
    expect(await refusal(edit(tenant, described, { payment_id: 'pay_other' }))).toMatchObject({ status: 400 });
    const bare = await tenant.propose(run, { payment_id: 'pay_2' });
    expect(await edit(tenant, bare, { payment_id: 'pay_3' })).toMatchObject({ state: 'pending' });
  });

  test('a refused edit leaves the action as it was', async () => {
    const tenant = await bursar.tenant();
    const action = await tenant.propose(await tenant.startRun());
    const attempts = [
      edit(tenant, action, { amount_minor: 5001 }),
      edit(tenant, action, { payment_id: 'pay_2' }),
      edit(tenant, action, {}),
      edit(tenant, action, { amount_minor: 1 }, 'viewer'),
      edit(tenant, action, { amount_minor: 1 }, 'service'),
      edit(tenant, { ...action, hash: 'stale' }, { amount_minor: 1 }),
    ];
    expect(await tally(attempts)).toEqual({ invalid_request: 3, forbidden: 2, hash_mismatch: 1 });
    expect(await tenant.actions()).toMatchObject([{ id: action.id, state: 'pending' }]);
  });

  test("a hosted agent follows the edit: the tool's check runs again, and the customer is told the new amount", async () => {
    const tenant = await bursar.tenant({ policy: SUPPORT_POLICY });
    await startTicket(bursar.sql, tenant, 1001);
    await bursar.drain();
    const pending = async () => (await tenant.actions({ state: 'pending' }))[0];
    expect(await refusal(edit(tenant, await pending(), { amount_minor: 4901 }))).toMatchObject({ code: 'ineligible' });
    const edited = await edit(tenant, await pending(), { amount_minor: 2000 });
    await bursar.drain();
    expect(edited.summary).toContain('Refund $20.00');
    await tenant.decide(edited, 'approve', 'finance2');
    await bursar.drain();
    expect(await refundsOf(bursar.sql, tenant)).toMatchObject([{ amount_minor: 2000 }]);
    expect((await pending()).arguments.body).toContain('refunded $20.00');
    expect((await tenant.operator.listAgents()).items).toMatchObject([
      { name: 'support', suggestions: [{ input: { ticket_id: 'T-1001' } }] },
    ]);
    expect(await refusal(tenant.viewer.listAgents())).toMatchObject({ status: 403 });
  });

  test('an approved action that cannot run is listed, and can be withdrawn with a reason', async () => {
    const tenant = await bursar.tenant();
    const [{ action }] = [await tenant.approvedRefund(), await tenant.approvedRefund({}, { payment_id: 'pay_2' })];
    await tenant.putBudget('daily', { limit: '0' });
    await refusal(tenant.claim(action));
    expect(await tenant.actions({ blocked: true })).toMatchObject([{ id: action.id }]);
    const cancel = (by) => tenant[by].cancelAction({ action_id: action.id, reason: 'Paid by hand.' });
    expect(await refusal(cancel('viewer'))).toMatchObject({ status: 403 });
    expect(await cancel('finance')).toMatchObject({ state: 'canceled', reason: 'Paid by hand.' });
  });

  test('actions are found by resource and by needing a person, and runs by agent, user and root', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const child = await tenant.startRun({ agent: 'helper', parent_id: run.id });
    const other = await tenant.startRun({ user: 'finance' });
    const lookup = await tenant.propose(
      run,
      {},
      { tool: 'lookup_order', arguments: { order_id: '1' }, resources: ['order:1', 'x'] },
    );
    const refund = await tenant.propose(child, {}, { resources: ['order:1'] });
    await tenant.propose(other, { payment_id: 'pay_2' }, { resources: ['order:10'] });
    const idsOf = async (listing) => (await listing).items.map(({ id }) => id);
    const first = await tenant.viewer.listActions({ resource: 'order:1', limit: 1 });
    expect([
      await idsOf(first),
      await idsOf(tenant.viewer.listActions({ resource: 'order:1', cursor: first.next_cursor })),
    ]).toEqual([[refund.id], [lookup.id]]);
    expect(await tenant.actions({ needs_person: true })).toHaveLength(2);
    const runs = [{ agent: 'helper' }, { user: 'finance' }, { root_id: run.id }].map((filter) =>
      idsOf(tenant.viewer.listRuns(filter)),
    );
    expect(await Promise.all(runs)).toEqual([[child.id], [other.id], [child.id]]);
  });
});

suite('people, keys and policy versions', () => {
  const bursar = useBursar({ owners: ['Owner@example.com'] });
  const setEmail = (by, tenant, member, email, roles = []) => by.putMember({ tenant: tenant.id, member, roles, email });
  const sessionFor = async (tenant, member, email) => {
    const link = await bursar.runtime.internals.accounts.createEmailLink({ tenant: tenant.id, member, email });
    return bursar.as((await bursar.as(link.token).signIn()).token);
  };

  test("an admin member invites by address, but cannot take over another's", async () => {
    const tenant = await bursar.tenant();
    expect(await setEmail(tenant.owner, tenant, 'new', 'New@Example.com')).toMatchObject({ email: 'new@example.com' });
    expect(await setEmail(tenant.owner, tenant, 'new', undefined, ['finance'])).toMatchObject({
      email: 'new@example.com',
    });
    const attempts = [
      setEmail(tenant.owner, tenant, 'finance', 'mine@example.com'),
      setEmail(bursar.admin, tenant, 'finance', 'new@example.com'),
    ];
    expect(await tally(attempts)).toEqual({ forbidden: 1, already_exists: 1 });
    await tenant.owner.removeMember({ tenant: tenant.id, member: 'new' });
    expect(await refusal(setEmail(tenant.owner, tenant, 'new', 'mine@example.com'))).toMatchObject({ status: 403 });
    await setEmail(bursar.admin, tenant, 'finance', 'new@example.com');
    expect((await tenant.viewer.listMembers()).items.map(({ id }) => id)).toEqual([
      'finance',
      'finance2',
      'operator',
      'owner',
      'viewer',
    ]);
  });

  test("only a session that proved an owner's address sees and freezes other tenants", async () => {
    const [home, other] = [await bursar.tenant(), await bursar.tenant()];
    for (const tenant of [home, other]) await setEmail(bursar.admin, tenant, 'viewer', 'owner@example.com');
    await other.service.settle({
      reservation_id: (await other.reserve(await other.startRun(), { usd: '0.2' })).id,
      usd: '0.15',
    });
    const unproved = bursar.as(
      (await bursar.as((await bursar.admin.createSignInLink({ tenant: home.id, member: 'viewer' })).token).signIn())
        .token,
    );
    const freeze = (by, frozen = true) => by.freezeTenant({ tenant: other.id, frozen, reason: 'Unpaid.' });
    expect(await unproved.whoAmI()).toMatchObject({ tenants: [home.id], is_owner: false });
    expect(
      await tally([
        unproved.listTenants(),
        home.viewer.listTenants(),
        home.service.listTenants(),
        freeze(unproved),
        freeze(home.owner),
      ]),
    ).toEqual({ forbidden: 4, not_found: 1 });

    const owner = await sessionFor(home, 'viewer', 'owner@example.com');
    expect(new Set((await owner.whoAmI()).tenants)).toEqual(new Set([home.id, other.id]));
    await freeze(owner);
    expect((await owner.listTenants({ starts_with: other.id })).items).toMatchObject([
      { usd_today: '0.15', usd_30_days: '0.15', frozen: { by: 'owner:owner@example.com' } },
    ]);
    expect(await tally([freeze(other.owner, false), owner.putPolicy({ tenant: other.id })])).toEqual({ forbidden: 2 });
    await setEmail(bursar.admin, home, 'viewer', 'someone-else@example.com');
    expect(await refusal(owner.whoAmI())).toMatchObject({ status: 401 });
  });

  test('the keys listed are those that work', async () => {
    const tenant = await bursar.tenant();
    await tenant.startRun();
    const [named, revoked] = [
      await tenant.owner.createKey({ tenant: tenant.id, kind: 'service', name: 'Billing' }),
      await tenant.owner.createKey({ tenant: tenant.id, kind: 'service' }),
    ];
    await tenant.owner.revokeKey({ tenant: tenant.id, key_id: revoked.id });
    await tenant.owner.removeMember({ tenant: tenant.id, member: 'finance2' });
    const { items } = await tenant.owner.listKeys();
    expect([items.length, items.find(({ id }) => id === named.id).name]).toEqual([6, 'Billing']);
    expect(await refusal(tenant.finance.listKeys())).toMatchObject({ status: 403 });
  });

  test("policy keeps its versions, and an edit never overwrites someone else's", async () => {
    const tenant = await bursar.tenant();
    await tenant.owner.putPolicy({ tenant: tenant.id, base_version: 2, approval_seconds: 60 });
    expect(await refusal(tenant.putPolicy({ base_version: 2 }))).toMatchObject({ status: 409 });
    const first = await tenant.viewer.listPolicyVersions({ limit: 2 });
    const rest = await tenant.viewer.listPolicyVersions({ cursor: first.next_cursor });
    expect([...first.items, ...rest.items].map(({ version, author }) => `${version} ${author}`)).toEqual([
      '3 member:owner',
      '2 admin',
      '1 admin',
    ]);
    expect([(await tenant.viewer.getPolicy({ version: 2 })).policy, (await tenant.viewer.getPolicy()).policy]).toEqual([
      POLICY,
      { approval_seconds: 60 },
    ]);
  });
});

suite('reports and the audit log', () => {
  const bursar = useBursar();

  test("the overview sums spend by the tenant's day, agent, model and tool, with denials and times to approve", async () => {
    bursar.setTime('2027-03-01T15:59:00Z');
    const tenant = await bursar.tenant({ time_zone: 'Asia/Shanghai' });
    const run = await tenant.startRun({ limits: { active_seconds: null } });
    const hold = await tenant.reserve(run, { model: 'house-model', input_tokens: 1000, max_output_tokens: 1000 });
    const action = await tenant.propose(run);
    await tenant.viewer.getOverview();
    bursar.advance(4 * MINUTE);
    await tenant.service.settle({ reservation_id: hold.id, usage: { input_tokens: 1000, output_tokens: 100 } });
    await tenant.claim(await tenant.decide(action));
    await tenant.report(action, 'succeeded');
    await tally([
      tenant.reserve(run, { usd: '1' }),
      tenant.reserve(run, { usd: '2' }),
      tenant.propose(run, {}, { tool: 'nope' }),
    ]);

    const [overview, again] = await Promise.all([
      tenant.viewer.getOverview({ days: 3 }),
      tenant.viewer.getOverview({ days: 3 }),
    ]);
    expect(overview).toMatchObject({
      days: [
        { day: '2027-02-28', usd: '0' },
        { day: '2027-03-01', usd: '0.0015' },
        { day: '2027-03-02', usd: '0.01' },
      ],
      agents: [{ name: 'billing', usd: '0.0115', calls: 2 }],
      models: [{ name: 'house-model', usd: '0.0015', calls: 1 }],
      tools: [{ name: 'refund', usd: '0.01', calls: 1 }],
      denials: [
        { code: 'budget_exceeded', budget: 'run.usd', count: 2 },
        { code: 'tool_not_allowed', budget: null, count: 1 },
      ],
      approvals: { count: 1, mean_seconds: 240 },
    });
    expect([again, overview.approvals.buckets[1], (await tenant.budget()).settled]).toEqual([
      overview,
      { up_to_seconds: 300, count: 1 },
      '0.01',
    ]);
  });

  test('days are those of the budgets, in a zone that PostgreSQL may not know', async () => {
    bursar.setTime('2027-03-05T18:20:00Z');
    const tenant = await bursar.tenant({ time_zone: 'Asia/Katmandu' });
    const hold = await tenant.reserve(await tenant.startRun(), { usd: '0.1' });
    await tenant.service.settle({ reservation_id: hold.id, usd: '0.1' });
    expect((await tenant.viewer.getOverview({ days: 1 })).days).toEqual([{ day: '2027-03-06', usd: '0.1' }]);
    expect(await refusal(bursar.tenant({ time_zone: 'IST' }))).toMatchObject({ errors: [{ field: 'time_zone' }] });
  });

  test('events are searched by type, actor, action, text and time, in either order', async () => {
    bursar.setTime('2027-04-01T00:00:00Z');
    const tenant = await bursar.tenant();
    bursar.advance(HOUR);
    const { action } = await tenant.approvedRefund({ labels: { note: "100%_'x" } });
    bursar.advance(HOUR);
    await tenant.startRun();
    const typesOf = async (search) => (await tenant.viewer.listEvents(search)).items.map(({ type }) => type);
    expect(await typesOf({ actor: 'member:finance' })).toEqual(['action.approved']);
    expect(await typesOf({ action_id: action.id, order: 'desc' })).toEqual(['action.approved', 'action.proposed']);
    expect([
      await typesOf({ type: 'run.started' }),
      await typesOf({ text: "%_'X" }),
      await typesOf({ text: '1_0' }),
    ]).toEqual([['run.started', 'run.started'], ['run.started'], []]);
    expect(await typesOf({ from: '2027-04-01T02:00:00+01:00', to: '2027-04-01T01:00:00Z' })).toEqual([
      'run.started',
      'action.proposed',
      'action.approved',
    ]);
    expect([await typesOf({ from: '2028-01-01T00:00:00Z' }), await typesOf({ to: '2020-01-01T00:00:00Z' })]).toEqual([
      [],
      [],
    ]);
  });

  test('a search without an index goes on, a stretch at a time, and misses nothing', async () => {
    const tenant = await bursar.tenant();
    await bursar.sql(`
      insert into bursar.agent_events select '${tenant.id}', n, now(), 'filler', 'system', null, null, json_build_object('n', 'n' || n % 5000 || '.'), ''
      from generate_series(100, 12000) n;
      update bursar.tenants set event_seq = 12000 where tenant_id = '${tenant.id}'`);
    for (const order of ['asc', 'desc']) {
      const found = [];
      for (let cursor; cursor !== null;) {
        const page = await tenant.viewer.listEvents({ text: '"n1.', order, cursor });
        found.push(page.items.map(({ seq }) => seq));
        cursor = page.next_cursor;
      }
      expect(found).toEqual(order === 'asc' ? [[], [5001], [10_001]] : [[10_001], [5001], []]);
    }
  });

  const exported = async (...args) => {
    const chunks = [];
    for await (const chunk of exportEvents(...args)) chunks.push(chunk);
    return { text: chunks.map(({ text }) => text).join(''), last: chunks.at(-1) };
  };

  test('an export in JSON Lines verifies, and one in CSV keeps every cell as text', async () => {
    const tenant = await bursar.tenant();
    await tenant.startRun({ labels: { a: '"=cmd()",\n=1' } });
    const { text, last } = await exported(tenant.viewer, 'jsonl');
    const events = text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect([findChainBreak(tenant.id, events), last.count, last.progress]).toEqual([undefined, events.length, 1]);

    const [event] = events;
    const items = ['=1+1', ' +1', '-1', '@x', '\tx', 'a"b'].map((actor) => ({ ...event, actor, type: unique('t') }));
    const { text: csv } = await exported({ listEvents: () => Promise.resolve({ items, next_cursor: null }) }, 'csv');
    const actors = csv
      .split('\r\n')
      .slice(1, -1)
      .map((line) => line.split(',')[3]);
    expect(actors).toEqual([`"'=1+1"`, `"' +1"`, `"'-1"`, `"'@x"`, `"'\tx"`, '"a""b"']);
  });
});
