import { createHash } from 'node:crypto';
import canonicalize from 'canonicalize';
import { expect, test } from 'vitest';
import { findChainBreak } from '../../src/core/events.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { ADMIN_TOKEN, SECRET, key, refusal, withRefund } from '../helpers/tenants.ts';

const PRIVATE = 'private-7f3a';

suite('evidence', () => {
  const bursar = useBursar();

  test("a refund's timeline says who did what, under which policy, at what cost", async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ safe_fields: ['amount_minor'] }) });
    const { run, action } = await tenant.approvedRefund();
    await tenant.claim(action);
    bursar.advance(2);
    await tenant.report(action, 'succeeded', { usd: '0.004', provider_request_id: 'req_9' });
    const service = expect.stringMatching(/^service:key_/);
    const events = await tenant.events(run);
    expect(events).toMatchObject([
      { type: 'run.started', actor: service },
      {
        type: 'action.proposed',
        action_id: action.id,
        data: { tool: 'refund', decision: 'approve', policy_version: 2 },
      },
      { type: 'action.approved', actor: 'member:finance', data: { hash: action.hash, role: 'finance' } },
      {
        type: 'action.executing',
        actor: service,
        data: { attempt: 1, approved_by: ['finance'], estimate: { usd: '0.01' } },
      },
      { type: 'action.succeeded', data: { actual: { usd: '0.004' }, latency_ms: 2000, provider_request_id: 'req_9' } },
    ]);
    expect(events[1].data.arguments).toEqual({ amount_minor: 1000 });
  });

  test('the chain verifies across pages, and names an altered or missing event', async () => {
    const tenant = await bursar.tenant();
    await tenant.approvedRefund({ labels: { 10: 'é😀\u2028', 9: '"' } });
    const events = [];
    for (let cursor; cursor !== null;) {
      const page = await tenant.viewer.listEvents({ limit: 7, cursor });
      events.push(...page.items);
      cursor = page.next_cursor;
    }
    expect(events.length).toBeGreaterThan(14);
    const [previous, { hash, ...body }] = events.slice(-3);
    expect(
      createHash('sha256')
        .update(previous.hash + canonicalize(body))
        .digest('hex'),
    ).toBe(hash);
    expect(findChainBreak(tenant.id, events)).toBeUndefined();
    expect(findChainBreak(tenant.id, events.with(5, { ...events[5], actor: 'system' }))).toBe(6);
    expect(findChainBreak(tenant.id, events.toSpliced(8, 1))).toBe(9);
    expect(findChainBreak('another', events)).toBe(1);
  });

  test('no table, event or log line holds a credential or a private payload', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun(key());
    const minted = await bursar.admin.createKey({ tenant: tenant.id, kind: 'service', ...key() });
    for (const args of [{ [PRIVATE]: 1 }, { currency: PRIVATE }]) await refusal(tenant.propose(run, args));
    const action = await tenant.propose(run, { payment_id: PRIVATE, reason: PRIVATE }, { facts: { name: PRIVATE } });
    await refusal(tenant.propose(run, { payment_id: PRIVATE }));
    await tenant.finance.decide({
      action_id: action.id,
      ...key(),
      decision: 'approve',
      hash: action.hash,
      note: PRIVATE,
    });
    await tenant.claim(action);
    await tenant.report(action, 'failed', { ...key(), result: PRIVATE, error: { message: PRIVATE } });
    expect(JSON.stringify(await tenant.action(action)).split(PRIVATE)).toHaveLength(7);

    const tables = await bursar.sql(
      `select schemaname || '.' || tablename as name from pg_tables where schemaname like 'bursar%'`,
    );
    const rows = await Promise.all(tables.map(({ name }) => bursar.sql(`select t::text as text from ${name} t`)));
    const everything = [...rows.flat().map(({ text }) => text), ...bursar.log].join('\n');
    expect(everything).toContain(action.id);
    const tokens = [run.token, minted.token, ...Object.values(tenant.tokens)].map((token) => token.split('.')[2]);
    for (const secret of [PRIVATE, ADMIN_TOKEN, SECRET, ...tokens]) expect(everything).not.toContain(secret);
  });

  const asRole = (role, statement, tenantId = '') =>
    bursar.sql(`begin; set local role ${role}; set local bursar.tenant = '${tenantId}'; ${statement}; commit`);

  test('row-level security is on everywhere, and confines the reader to one tenant', async () => {
    const [a] = [await bursar.tenant(), await bursar.tenant()];
    const tables = await bursar.sql(`select tablename, rowsecurity from pg_tables where schemaname = 'bursar'`);
    expect(tables.filter(({ rowsecurity }) => !rowsecurity)).toEqual([]);
    for (const table of ['agent_events', 'members', 'credentials', 'policies']) {
      expect(
        await asRole(
          'bursar_reader',
          `select distinct tenant_id from bursar.${table} where tenant_id <> '_platform'`,
          a.id,
        ),
      ).toEqual([{ tenant_id: a.id }]);
      expect(await asRole('bursar_reader', `select from bursar.${table} where tenant_id <> '_platform'`)).toEqual([]);
    }
    await expect(asRole('bursar_reader', `update bursar.members set roles = '[]'`, a.id)).rejects.toThrow(
      'permission denied',
    );
  });

  test.each([
    `update bursar.agent_events set actor = 'system'`,
    'delete from bursar.agent_events',
    'truncate bursar.agent_events',
    `update bursar.agent_actions set hash = 'x'`,
    `update bursar.agent_approvals set member_id = 'x'`,
    `update bursar.payloads set sealed = 'x' where id like '%/proposal'`,
  ])('the database refuses: %s', async (statement) => {
    await (await bursar.tenant()).approvedRefund();
    await expect(asRole('bursar_writer', statement)).rejects.toThrow(/permission denied|would rewrite the record/);
    await expect(bursar.sql(statement)).rejects.toThrow('would rewrite the record');
  });

  test("arguments swapped in behind Bursar's back never run, and fail no other call", async () => {
    const tenant = await bursar.tenant();
    const { run, action } = await tenant.approvedRefund();
    const larger = await tenant.propose(run, { payment_id: 'pay_2', amount_minor: 4900 });
    await bursar.sql(`
      begin; set local session_replication_role = replica;
      update bursar.payloads set sealed = (select sealed from bursar.payloads where id = '${larger.id}/proposal')
      where id = '${action.id}/proposal'; commit`);
    const [claim, hold] = await Promise.all([refusal(tenant.claim(action)), tenant.reserve(run, { usd: '0.01' })]);
    expect([claim.code, hold.state]).toEqual(['internal', 'reserved']);
    expect((await tenant.viewer.getAction({ action_id: action.id })).attempt).toBe(0);
  });
});
