import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { defineTool } from '../../src/index.ts';
import { afterRestore, backUp, moveToPostgres, restore } from '../../src/runtime/safekeeping.ts';
import { HOUR, startBursar } from '../helpers/bursar.ts';
import { newDatabase, scratchFolder, suite, unique } from '../helpers/databases.ts';
import { command, contentsOf, emptied, keysOn, newEmbedded, query, start } from '../helpers/keeping.ts';
import { findPostgres, startPostgres } from '../helpers/programs.ts';
import { POLICY, REFUND, SECRET, key, refusal } from '../helpers/tenants.ts';

const secret = SECRET;
const newFile = () => path.join(scratchFolder(), 'bursar.backup');
const program = (name, ...args) => promisify(execFile)(path.join(findPostgres(), name), args);
const schemasOf = (database) => query(database, `select nspname from pg_namespace where nspname ~ 'bursar|Shop'`);

async function saved(database, file = newFile()) {
  await backUp(database, (bytes) => fs.promises.writeFile(file, bytes));
  return file;
}

/** A mock provider. It forgets keys, so any resubmission shows as a second payment. */
function mockPayouts() {
  const paid = [];
  const tool = defineTool({
    name: 'payout',
    description: 'Pays an account.',
    schema: z.object({ account: z.string() }),
    uniqueBy: ['account'],
    idempotent: true,
    execute: ({ account }) => paid.push(account) && { outcome: 'succeeded' },
    reconcile: ({ account }) =>
      account === 'traceable' && paid.includes(account) ? { outcome: 'succeeded' } : undefined,
  });
  return { paid, config: { tools: [tool] } };
}

const policy = { ...POLICY, tools: { ...POLICY.tools, payout: { decision: 'approve', role: 'finance' } } };
const payout = (account) => ({ tool: 'payout', arguments: { account } });

/** One of everything that can be open. The clock is the real one, as it is for a restore. */
async function openWork(bursar) {
  const tenant = await bursar.tenant({ policy });
  const limits = { active_seconds: null };
  const run = await tenant.startRun({ limits });
  const child = await tenant.service.startRun({ agent: 'helper', parent_id: run.id, limits });
  await tenant.service.settle({ reservation_id: (await tenant.reserve(run, { usd: '0.02' })).id, usd: '0.01' });
  const work = {
    hold: await tenant.reserve(child, { usd: '0.03' }),
    pending: await tenant.propose(run, {}, payout('pending')),
    approved: await tenant.decide(await tenant.propose(run, {}, payout('approved'))),
    traceable: await tenant.decide(await tenant.propose(run, {}, payout('traceable'))),
    executing: await tenant.decide(await tenant.propose(child)),
  };
  await tenant.claim(work.executing);
  return { tenant, run, child, ...work };
}

async function expectHalted(database, { tenant, run, child, hold, ...actions }, { paid, config }) {
  const bursar = await start({ database, config });
  bursar.setTime(new Date().toISOString());
  const { service, owner, finance } = keysOn(bursar, tenant);
  const stateOf = async ({ id }) => (await service.getAction({ action_id: id })).state;
  expect(await Promise.all(Object.values(actions).map(stateOf))).toEqual(Array(4).fill('unknown'));
  for (const { id } of [run, child]) expect(await service.getRun({ run_id: id })).toMatchObject({ status: 'canceled' });
  expect((await service.listBudgets()).items).toMatchObject([{ settled: '0.01', reserved: '0.04' }]);
  expect((await service.listReservations({ state: 'unknown' })).items.map(({ id }) => id)).toContain(hold.id);
  expect((await service.listEvents({ type: 'database.restored' })).items).toMatchObject([{ actor: 'system' }]);
  expect(await refusal(service.startRun({ agent: 'billing' }))).toMatchObject({ code: 'frozen' });
  const thaw = { tenant: tenant.id, frozen: false, reason: 'Checked.' };
  expect(await refusal(owner.freezeTenant(thaw))).toMatchObject({ code: 'forbidden' });

  await bursar.admin.freezeTenant(thaw);
  const paidBefore = [...paid];
  for (const seconds of [0, 3, 11, 31, 121, 601, HOUR + 1, 31]) {
    bursar.advance(seconds);
    await bursar.drain();
  }
  const { pending, executing, traceable } = actions;
  const decision = { action_id: pending.id, hash: pending.hash, decision: 'approve' };
  expect(await refusal(finance.decide(decision))).toMatchObject({ status: 409 });
  expect(await refusal(service.claim({ action_id: executing.id, ...key() }))).toMatchObject({ code: 'run_ended' });
  await service.reportOutcome({ action_id: executing.id, attempt: 1, outcome: 'not_executed' });
  const again = async (call) =>
    service.propose({ run_id: (await service.startRun({ agent: 'b' })).id, ...key(), ...call });
  for (const call of [payout('pending'), payout('approved'), { tool: 'refund', arguments: REFUND }]) {
    expect(await refusal(again(call))).toMatchObject({ code: 'duplicate_action', state: 'unknown' });
  }
  expect(await stateOf(traceable)).toBe(paid.includes('traceable') ? 'succeeded' : 'unknown');
  await owner.resolveAction({ action_id: pending.id, outcome: 'failed', reason: 'The provider has no such payout.' });
  expect(await again(payout('pending'))).toMatchObject({ state: 'pending' });
  expect(paid).toEqual(paidBefore);
  return bursar;
}

suite('a restore', () => {
  const payouts = mockPayouts();
  const file = newFile();
  const dumpFile = newFile();
  let source, work, link, backedUp;

  beforeAll(async () => {
    source = await startBursar({ config: payouts.config, clock: undefined });
    work = await openWork(source);
    const tenant = work.tenant.id;
    link = await source.admin.createSignInLink({ tenant, member: 'finance' });
    await source.admin.putDestination({ tenant, name: 'mail', kind: 'email', to: ['ops@example.com'] });
    await source.admin.testDestination({ tenant, name: 'mail' });
    fs.writeFileSync(file, 'an older backup', { mode: 0o644 });
    backedUp = await command(['backup', file], source.database);
    await program('pg_dump', '--format=custom', '--file', dumpFile, source.database.databaseUrl);
    // What the backups miss.
    await work.tenant.decide(work.pending);
    await source.drain();
  });
  afterAll(() => source?.close());

  test('starts from a file that only its owner can read, with no payload or secret in the clear', () => {
    expect(backedUp).toMatchObject({ code: 0 });
    expect(fs.statSync(file).mode & 0o777).toBe(0o600);
    expect(fs.readdirSync(path.dirname(file))).toEqual(['bursar.backup']);
    const text = gunzipSync(fs.readFileSync(file)).toString();
    expect(text).toContain(work.executing.id);
    for (const hidden of [REFUND.reason, SECRET, work.tenant.tokens.service]) expect(text).not.toContain(hidden);
  });

  test('repeats no effect, notification or sign-in', async () => {
    const database = await newDatabase();
    const { code, output } = await command(['restore', file], database);
    expect([code, output]).toEqual([0, expect.stringContaining('frozen: 1\nRuns canceled: 2\nActions unknown: 4')]);
    expect(await query(database, 'select state, attempts from bursar.deliveries')).toEqual([
      { state: 'failed', attempts: 0 },
    ]);
    expect(
      await query(database, `select tenant_id from bursar.agent_events where type = 'database.restored' order by 1`),
    ).toEqual([{ tenant_id: '_platform' }, { tenant_id: work.tenant.id }]);
    const bursar = await expectHalted(database, work, payouts);
    bursar.setTime(new Date().toISOString());
    const token = /bursar_link[\w.-]+/.exec(link.path)[0];
    expect(await refusal(bursar.as(token).signIn({}))).toMatchObject({ code: 'unauthenticated' });
    await expect(bursar.sql('delete from bursar.agent_events')).rejects.toThrow('rewrite');
  });

  test('does the same in an embedded database', async () => {
    const database = await emptied(newEmbedded());
    await restore({ ...database, secret }, file);
    await expectHalted(database, work, payouts);
    expect(payouts.paid).toHaveLength(3);
  });

  test('by pg_restore cannot start until after-restore has done the same', async () => {
    const database = await newDatabase();
    await program('pg_restore', '--exit-on-error', '--dbname', database.databaseUrl, dumpFile);
    await expect(startBursar({ database })).rejects.toThrow('Run `bursar after-restore` first');
    expect(await command(['after-restore'], database)).toMatchObject({ code: 0 });
    expect(await query(database, 'select from bursar_jobs.job')).toEqual([]);
    await expectHalted(database, work, payouts);
    await expect(afterRestore({ ...database, secret }, false)).rejects.toThrow('Bursar is connected');
  });

  test('by pg_restore keeps its open work if told that nothing was lost', async () => {
    const database = await newDatabase();
    await program('pg_restore', '--dbname', database.databaseUrl, dumpFile);
    await afterRestore({ ...database, secret }, true);
    const { service } = keysOn(await start({ database, clock: undefined }), work.tenant);
    expect(await service.getAction({ action_id: work.pending.id })).toMatchObject({ state: 'pending' });
  });

  test('refuses a bad file, a wrong secret or a database in use, and leaves nothing behind', async () => {
    const [database, whole] = [await newDatabase(), fs.readFileSync(file)];
    const text = gunzipSync(whole).toString();
    const flipped = Buffer.from(whole);
    flipped[whole.length >> 1] ^= 1;
    for (const [bytes, message] of [
      ['', 'damaged or incomplete'],
      [whole.subarray(0, whole.length >> 1), 'damaged or incomplete'],
      [whole.subarray(0, -1), 'damaged or incomplete'],
      [flipped, 'damaged or incomplete'],
      [gzipSync(text.slice(0, text.lastIndexOf('{"sha256"'))), 'its end is missing'],
      [gzipSync(text.replace('"pending"', '"approved"')), 'its checksum does not match'],
      [gzipSync(text.replace('"bursar_backup":1', '"bursar_backup":2')), 'from a newer Bursar'],
      [gzipSync('select 1;\n'), 'was not made by'],
      [fs.readFileSync(dumpFile), 'was not made by'],
    ]) {
      const bad = newFile();
      fs.writeFileSync(bad, bytes);
      await expect(restore({ ...database, secret }, bad)).rejects.toThrow(message);
    }
    await expect(restore({ ...database, secret }, newFile())).rejects.toThrow('There is no file');
    await expect(restore(database, file)).rejects.toThrow('Set BURSAR_SECRET');
    await expect(restore({ ...database, secret: 'x'.repeat(32) }, file)).rejects.toThrow(
      "not the one that this backup's",
    );
    expect(await schemasOf(database)).toEqual([]);
    await expect(restore({ ...source.database, secret }, file)).rejects.toThrow('not empty');
    expect(await work.tenant.run(work.run)).toMatchObject({ status: 'running' });
  });

  test('has no backup to start from where there was no database, or no folder for it', async () => {
    const [target, dataDir] = [newFile(), path.join(scratchFolder(), 'mistyped')];
    await expect(saved({ dataDir }, target)).rejects.toThrow('There is no embedded database');
    await expect(saved(await newDatabase(), target)).rejects.toThrow('holds no Bursar data');
    expect(await command(['backup', path.join(dataDir, 'file')], source.database)).toEqual({
      code: 1,
      output: expect.stringMatching(/^bursar: .* could not be written: ENOENT[^\n]*\n$/),
    });
    expect([target, dataDir].filter((name) => fs.existsSync(name))).toEqual([]);
  });

  test('to a point in time is made safe by after-restore', async () => {
    const [bin, own] = [findPostgres(), mockPayouts()];
    const cluster = await startPostgres(bin, '-c wal_keep_size=1GB');
    onTestFinished(() => cluster.stop());
    const bursar = await start({ database: { databaseUrl: cluster.url }, config: own.config, clock: undefined });
    const [{ data_directory }] = await bursar.sql('show data_directory');
    const recovery = `restore_command = 'cp ${data_directory}/pg_wal/%f %p'
      recovery_target_name = 'before'
      recovery_target_action = promote`;
    let open;
    const recovered = await startPostgres(bin, '-c fsync=off', async (run, data) => {
      run('pg_basebackup', '--dbname', cluster.url, '--checkpoint=fast', '--no-sync', '--wal-method=fetch');
      open = await openWork(bursar);
      await bursar.sql(`select pg_create_restore_point('before')`);
      await bursar.drain();
      await bursar.sql('select pg_switch_wal()');
      fs.appendFileSync(path.join(data, 'postgresql.auto.conf'), recovery);
      fs.writeFileSync(path.join(data, 'recovery.signal'), '');
    });
    onTestFinished(() => recovered.stop());
    expect(own.paid).toHaveLength(2);
    const database = { databaseUrl: recovered.url };
    await expect.poll(() => query(database, 'select where pg_is_in_recovery()')).toEqual([]);
    expect(await afterRestore({ ...database, secret }, false)).toMatchObject({ tenants: 1, actions: 4 });
    await expectHalted(database, open, own);
  });
});

const SHOP = `
  create type "Shop".size as enum ('s', 'm');
  create table "Shop".orders (
    id bigint generated always as identity primary key, parent bigint references "Shop".orders, size "Shop".size,
    "odd, ""name""" text, raw json, bytes bytea, ratio float8, at timestamptz, tags text[],
    twice bigint generated always as (id * 2) stored
  );
  create table "Shop".a_lines (id serial, order_id bigint references "Shop".orders, note text) partition by range (id);
  create table "Shop".a_lines_all partition of "Shop".a_lines default;
  insert into "Shop".orders (size) values ('s');
  create function "Shop".stamp() returns trigger language plpgsql as 'begin new.note = new.note || ''!''; return new; end';
  create trigger stamp before insert on "Shop".a_lines for each row execute function "Shop".stamp();
  create materialized view "Shop".total as select count(*) from "Shop".orders`;
const shopAt = (...later) => ({ schemas: [{ name: 'Shop', migrations: [SHOP, ...later] }] });

async function ownedDatabase() {
  const [database, user] = [await newDatabase(), unique('owner')];
  const name = new URL(database.databaseUrl).pathname.slice(1);
  await query(database, `create role ${user} login createrole; alter database ${name} owner to ${user}`);
  return { databaseUrl: database.databaseUrl.replace('postgres@', `${user}@`) };
}

suite('a backup', () => {
  test("brings back a config's tables exactly, and migrates them on, with no superuser", async () => {
    const source = await start({ database: await ownedDatabase(), config: shopAt() });
    await source.sql(String.raw`
      insert into "Shop".orders (size, "odd, ""name""", raw, bytes, ratio, at, tags) values
        ('m', E'a\n"b" \\ é😀', '{"b": 1.10, "a": "\u0000"}', '\x00ff', 0.1::float8 + 0.2, '2027-01-02 03:04:05.678901+02', '{a,NULL,"b c"}'),
        (null, repeat('é', 700000), 'null', '', 'NaN', 'infinity', '{}');
      insert into "Shop".orders (size) select 's' from generate_series(1, 2500);
      update "Shop".orders set parent = 2503 where id = 1;
      insert into "Shop".a_lines (order_id, note) values (2, 'stamped once')`);
    const [file, database] = [await saved(source.database), await ownedDatabase()];
    const older = { schemas: [{ name: 'Shop', migrations: [] }] };
    await expect(restore({ ...database, secret }, file)).rejects.toThrow('"Shop", which this config lacks');
    await expect(restore({ ...database, secret, config: older }, file)).rejects.toThrow('knows only 0');
    await expect(restore({ ...database, secret, config: shopAt('select 1 / 0') }, file)).rejects.toThrow('by zero');
    expect(await schemasOf(database)).toEqual([]);

    await restore({ ...database, secret, config: shopAt('alter table "Shop".orders rename ratio to share') }, file);
    const rows = `select o::text from "Shop".orders o union all select l::text from "Shop".a_lines l order by 1`;
    expect(await query(database, rows)).toEqual(await source.sql(rows));
    expect(await query(database, 'select count from "Shop".total')).toEqual([{ count: 2503 }]);
    expect(await query(database, 'insert into "Shop".orders (share) values (1) returning id')).toEqual([{ id: 2504 }]);
    const addLine = (order) =>
      query(database, `insert into "Shop".a_lines values (default, ${order}, 'a') returning id, note`);
    expect(await addLine(1)).toEqual([{ id: 2, note: 'a!' }]);
    await expect(addLine(-1)).rejects.toThrow('foreign key');
  });

  test('is of one moment, whatever is written meanwhile', async () => {
    const [source, file] = [await start(), newFile()];
    const tenant = await source.tenant();
    await backUp(source.database, async (bytes) => {
      await tenant.startRun();
      await fs.promises.writeFile(file, bytes);
    });
    expect(await restore({ ...(await newDatabase()), secret }, file)).toMatchObject({
      halted: { tenants: 1, runs: 0 },
    });
  });
});

suite('a move', () => {
  test('takes open work to PostgreSQL as it is, and the source never starts again', async () => {
    const [{ paid, config }, embedded, postgres] = [mockPayouts(), newEmbedded(), await newDatabase()];
    const source = await start({ database: embedded, config, clock: undefined });
    const { tenant, pending } = await openWork(source);
    const moving = { ...embedded, ...postgres, secret };
    await expect(moveToPostgres(moving)).rejects.toThrow('Another process');
    await source.close();
    const contents = await contentsOf(embedded);

    // The copy is complete, and then its commit fails.
    const failing = `create table "Shop".t (n int unique deferrable initially deferred); insert into "Shop".t values (1), (1)`;
    const cutShort = { ...moving, config: { schemas: [{ name: 'Shop', migrations: [failing] }] } };
    await expect(moveToPostgres(cutShort)).rejects.toThrow('duplicate key');
    await expect(startBursar({ database: embedded })).rejects.toThrow('was being moved');
    await expect(moveToPostgres({ ...moving, ...(await newDatabase()) })).rejects.toThrow('was being moved');

    expect(await command(['move'], moving)).toMatchObject({ code: 0 });
    expect(await contentsOf(postgres)).toEqual(contents);
    await expect(startBursar({ database: embedded })).rejects.toThrow('has moved to PostgreSQL at 127.0.0.1');
    await expect(moveToPostgres(moving)).rejects.toThrow('has moved');

    const target = await start({ database: postgres, config });
    target.setTime(new Date(Date.now() + 31_000).toISOString());
    await keysOn(target, tenant).finance.decide({ action_id: pending.id, hash: pending.hash, decision: 'approve' });
    await target.drain();
    expect(paid.toSorted((a, b) => a.localeCompare(b))).toEqual(['approved', 'pending', 'traceable']);
  });
});
