import fs from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { diagnose } from '../../src/runtime/upkeep.ts';
import { Vault } from '../../src/store/vault.ts';
import { checkpointAt, exportOf } from '../helpers/audit.ts';
import { startBursar } from '../helpers/bursar.ts';
import { scratchFolder, suite } from '../helpers/databases.ts';
import { spawnBursar } from '../helpers/processes.ts';
import { findPostgres, startPostgres } from '../helpers/programs.ts';

suite('the doctor and the audit commands', () => {
  // Roles and durability belong to a cluster, so this file has its own.
  let cluster;
  let bursar;
  beforeAll(async () => {
    cluster = await startPostgres(findPostgres());
    bursar = await startBursar({ database: { databaseUrl: cluster.url } });
  });
  afterAll(async () => (await bursar.close(), cluster.stop()));

  const examine = (options, changes) => diagnose({ ...bursar.runtime.internals.storage, ...changes }, options);
  const found = async (tenant, checkpoints) =>
    (await examine({ tenant, checkpoints })).findings.map(({ detail }) => detail);
  const tamper = (statement) => bursar.sql(`begin; set local session_replication_role = replica; ${statement}; commit`);

  async function busyTenant() {
    const tenant = await bursar.tenant();
    const { run } = await tenant.approvedRefund({ labels: { note: 'é😀\u2028\u202e' } });
    await tenant.service.settle({ reservation_id: (await tenant.reserve(run, { usd: '0.05' })).id, usd: '0.02' });
    await tenant.reserve(run, { usd: '0.03' });
    return tenant;
  }

  async function command(words, options) {
    const started = spawnBursar(words.split(' '), options);
    return [await started.exited, started.output()];
  }

  test('checkpoints of all tenants verify an export offline, however it was saved, and exit codes tell', async () => {
    const [tenant, cwd] = [await busyTenant(), scratchFolder()];
    const [, checkpoints] = await command(`audit checkpoint --all --url ${bursar.url}`);
    const log = await exportOf(tenant.viewer);
    const asOnWindows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`;
    const files = {
      checkpoints: asOnWindows(checkpoints),
      saved: asOnWindows(log),
      cut: log.slice(0, -20),
      wide: Buffer.from(`\ufeff${log}`, 'utf16le'),
    };
    for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(cwd, name), text);
    const verify = (file) => command(`audit verify ${file} --checkpoints checkpoints`, { cwd });
    expect(await Promise.all(['saved', 'cut', 'wide'].map(verify))).toEqual([
      [0, `The chain of "${tenant.id}" is whole: 20 events, 1 to 20.\nIt matches the checkpoints, up to event 20.\n`],
      [1, 'NOT VERIFIED, at line 20. What should be event 20 is damaged or cut short.\n'],
      [2, expect.stringContaining('not UTF-8')],
    ]);
    const database = { databaseUrl: cluster.url, cwd };
    expect(
      await Promise.all([
        command('doctor --checkpoints checkpoints', database),
        command('prune --older-than 0', database),
      ]),
    ).toEqual([
      [0, expect.stringMatching(/Chains +ok \(tenants: 2, events: 20\)/)],
      [2, expect.stringContaining('--older-than must be a whole number')],
    ]);
    await tamper(`delete from bursar.agent_events where tenant_id = '${tenant.id}' and seq = 7`);
    expect(await command('doctor', database)).toEqual([
      1,
      expect.stringContaining(`${tenant.id}: Event 7 is missing.`),
    ]);
  });

  const EVENT = `insert into bursar.agent_events select tenant_id, 21, at, type, actor, run_id, action_id, data, hash from bursar.agent_events`;
  test.each([
    [
      `update bursar.balances set settled = '{"tool_calls": "1"}' where id like 'daily%' and`,
      'has $0 as settled usd, but its reservations add up to $0.02',
    ],
    [`update bursar.balances set reserved = '{}' where id like 'run%' and`, 'has $0 as reserved usd'],
    [`update bursar.balances set in_flight = 0 where`, 'has 0 as in flight calls'],
    [`update bursar.balances set settled = '{"usd": "lots"}' where`, 'A row is malformed'],
    [`delete from bursar.balances where`, 'is missing, though reservations count against it'],
    [`delete from bursar.agent_usage where state = 'reserved' and`, 'has $0.03 as reserved usd'],
    [`update bursar.agent_events set actor = 'system' where seq = 9 and`, 'Event 9 does not match its hash'],
    [`delete from bursar.agent_events where seq > 16 and`, 'Events 17 to 20 are missing from the end'],
    [
      `insert into bursar.anchors select tenant_id, 5 from bursar.tenants where`,
      'starts at event 6, and holds no record',
    ],
    [`${EVENT} where seq = 20 and`, 'Event 21 does not match'],
    [`update bursar.tenants set event_hash = 'x' where`, 'rewritten between events 1 and 20'],
    [
      `update bursar.tenants set (event_seq, event_hash) = (select seq, hash from bursar.agent_events e where e.tenant_id = tenants.tenant_id and seq = 18) where`,
      'past its head',
    ],
    [`update bursar.payloads set sealed = reverse(sealed) where`, 'proposal does not open'],
    [`delete from bursar.payloads where`, 'proposal is missing'],
  ])('it finds: %s', async (damage, expected) => {
    const { id } = await busyTenant();
    expect(await found(id)).toEqual([]);
    await tamper(`${damage} tenant_id = '${id}'`);
    expect(await found(id)).toContainEqual(expect.stringContaining(expected));
  });

  test('only a checkpoint shows a log that was cut back with its head, or a tenant that is gone', async () => {
    const tenant = await busyTenant();
    const events = await tenant.events();
    const points = [checkpointAt(tenant.id, events.at(-1)), checkpointAt('gone', events[0])];
    await tamper(`
      delete from bursar.agent_events where tenant_id = '${tenant.id}' and seq > 10;
      update bursar.tenants set event_seq = 10, event_hash = '${events[9].hash}' where tenant_id = '${tenant.id}'`);
    expect([await found(tenant.id), await found(tenant.id, points)]).toEqual([
      [],
      ['Events 11 to 20 are missing from the end.'],
    ]);
    expect((await examine({ checkpoints: points })).findings.at(-1)).toMatchObject({ tenant: 'gone' });
    expect(
      (await examine({ tenant: tenant.id }, { vault: new Vault('another secret'.repeat(3)) })).problems.payloads,
    ).toBeGreaterThan(0);
  });

  const swap = (statement, [damaged, repaired]) => [statement.replace('?', damaged), statement.replace('?', repaired)];
  const granted = (what, role) => [`grant ${what} to ${role}`, `revoke ${what} from ${role}`];
  test.each([
    [
      ...swap('alter table bursar.members ? row level security', ['disable', 'enable']),
      'security is off on bursar.members',
    ],
    [
      'create policy wide on bursar.members to bursar_reader using (true)',
      'drop policy wide on bursar.members',
      'more than one tenant',
    ],
    [...swap('alter role bursar_reader ?', ['bypassrls', 'nobypassrls']), 'bypasses row-level security'],
    [...granted('delete on bursar.agent_events', 'bursar_writer'), 'bursar_writer can delete bursar.agent_events'],
    [...granted('update (roles) on bursar.members', 'bursar_reader'), 'bursar_reader can update bursar.members'],
    [...granted('select on bursar.payloads', 'public'), 'Every role can use the table bursar.payloads'],
    [
      ...swap('alter table bursar.agent_events ? trigger only_pruned', ['disable', 'enable']),
      'only_pruned on bursar.agent_events is disabled',
    ],
    [
      'alter trigger immutable on bursar.policies rename to x',
      'alter trigger x on bursar.policies rename to immutable',
      'bursar.policies is missing',
    ],
    [
      ...swap(`update pg_proc set prosrc = replace(prosrc, ?) where proname = 'refuse_past_anchor'`, [
        `'if exists', 'if false and exists'`,
        `'false and ', ''`,
      ]),
      'has been altered',
    ],
    [...swap('alter table bursar.marks set ?', ['unlogged', 'logged']), 'bursar.marks is unlogged'],
    [...swap('alter system set fsync = ?', ['off', 'on']), 'fsync is off'],
  ])('it finds: %s', async (damage, repair, expected) => {
    for (const [statement, findings] of [
      [damage, [expect.stringContaining(expected)]],
      [repair, []],
    ]) {
      await bursar.sql(statement);
      await bursar.sql('select pg_reload_conf()');
      await expect.poll(() => found('_platform')).toEqual(findings);
    }
  });
});
