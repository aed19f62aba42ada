// A database shaped like Supabase's: its roles, its default privileges, and a pooler in transaction mode.
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import { findChainBreak } from '../../src/core/events.ts';
import { migrateDatabase } from '../../src/runtime/open.ts';
import { sqlOn } from '../../src/store/database.ts';
import { pipelineOn } from '../../src/store/pipeline.ts';
import { openPostgres } from '../../src/store/postgres.ts';
import { findOpenPrivileges } from '../../src/store/privileges.ts';
import { SUPPORT_POLICY, supportConfig } from '../../src/support/index.ts';
import { startBursar } from '../helpers/bursar.ts';
import { newDatabase, suite, unique, withPostgres } from '../helpers/databases.ts';
import { findPgBouncer, startPgBouncer } from '../helpers/programs.ts';
import { messagesOf, refundsOf, startTicket } from '../helpers/support.ts';
import { key, tally } from '../helpers/tenants.ts';

const OWNER = unique('supabase_postgres');
const API_ROLES = ['anon', 'authenticated', 'service_role'];
const SCHEMAS = ['bursar', 'bursar_jobs', 'bursar_support', 'bursar_mock', 'Shop'];

const SHOP = {
  name: 'Shop',
  migrations: [
    `create type "Shop".size as enum ('small');
    create type "Shop".span as range (subtype = float8);
    create domain "Shop".cents as integer;
    create table "Shop".orders (id serial, size "Shop".size);
    create view "Shop".recent as select * from "Shop".orders;
    create materialized view "Shop".totals as select count(*) from "Shop".orders;
    create function "Shop".peek(size "Shop".size) returns bigint security definer return (select count(*) from "Shop".orders);
    create procedure "Shop".wipe() language sql as 'delete from "Shop".orders'`,
  ],
};
const config = (database) => {
  const support = supportConfig()(database);
  return { ...support, schemas: [...support.schemas, SHOP] };
};

const run = (url, text, values) => withPostgres(url, async (client) => (await client.query(text, values)).rows);
const changed = (url, parts) => Object.assign(new URL(url), parts).href;
const grantByDefault = (kinds, where = '') =>
  kinds.map((kind) => `alter default privileges ${where} grant all on ${kind} to ${API_ROLES.join()};`).join('');

const DEFAULTS = {
  'no default privileges': '',
  'default privileges everywhere': grantByDefault(['schemas', 'tables', 'sequences', 'functions', 'types']),
  'default privileges in each schema': SCHEMAS.map(
    (name) =>
      `create schema "${name}"; grant usage on schema "${name}" to ${API_ROLES.join()};
      ${grantByDefault(['tables', 'sequences', 'functions', 'types'], `in schema "${name}"`)}`,
  ).join(''),
};

async function newProject(setUp = '', username = OWNER) {
  const { databaseUrl: adminUrl } = await newDatabase();
  await run(adminUrl, `alter database ${new URL(adminUrl).pathname.slice(1)} owner to ${username}`);
  const databaseUrl = changed(adminUrl, { username });
  await run(databaseUrl, setUp);
  return { adminUrl, databaseUrl, sql: (text, values) => run(databaseUrl, text, values) };
}

/** Every object of ours, and whether `role` may do anything with it. It shares no SQL with the check in the source. */
const EVERYTHING = `
  with ours as (select oid from pg_namespace where nspname = any($2))
  select relkind::text as kind, oid::regclass::text as name, exists (
    select from aclexplode(relacl) where grantee in (0, $1::regrole)
  ) as open from pg_class where relnamespace in (table ours) and relkind not in ('i', 'I')
  union all select 'function', oid::regprocedure::text, has_function_privilege($1::regrole, oid, 'execute')
  from pg_proc where pronamespace in (table ours) and proname not like 'span%'
  union all select 'type', oid::regtype::text, has_type_privilege($1::regrole, oid, 'usage')
  from pg_type where typnamespace in (table ours) and typtype <> 'm' and typname <> '_span_multirange'`;

suite('Supabase as the database', () => {
  beforeAll(async () => {
    await run(
      inject('postgresUrl'),
      `create role anon noinherit; create role authenticated noinherit; create role service_role noinherit bypassrls;
      create role ${OWNER} login createrole createdb replication bypassrls in role pg_read_all_data, ${API_ROLES.join()}`,
    );
    // From PostgreSQL 16, only a role's administrator may grant it, and another suite may have made these.
    const made = await run(inject('postgresUrl'), `select rolname from pg_roles where rolname like 'bursar\\_%'`);
    const [{ server_version_num }] = await run(inject('postgresUrl'), 'show server_version_num');
    if (made.length > 0 && Number(server_version_num) >= 160_000)
      await run(inject('postgresUrl'), `grant bursar_reader, bursar_writer to ${OWNER} with admin true, set false`);
  });

  test.each(Object.keys(DEFAULTS))('with %s, the API roles can use nothing, even inside the schemas', async (name) => {
    const { databaseUrl, sql } = await newProject(DEFAULTS[name]);
    await migrateDatabase({ databaseUrl, config });
    expect(await findOpenPrivileges(sql, SCHEMAS)).toEqual([]);
    await sql(`grant usage on schema "${SCHEMAS.join('", "')}" to ${API_ROLES.join()}`);
    await withPostgres(databaseUrl, async (client) => {
      for (const role of API_ROLES) {
        const { rows } = await client.query(EVERYTHING, [role, SCHEMAS]);
        expect(rows.filter(({ open }) => open)).toEqual([]);
        expect(rows.map((row) => row.name)).toEqual(
          expect.arrayContaining(['bursar_jobs.create_queue(text,jsonb)', 'bursar_jobs.job_state', '"Shop".wipe()']),
        );
        const reads = rows.filter(({ kind }) => /^[rpvmS]$/.test(kind)).map((row) => `table ${row.name}`);
        expect(reads.length).toBeGreaterThan(35);
        const others = [
          `select bursar_jobs.delete_queue('runs')`,
          `select "Shop".peek('small')`,
          'truncate bursar.marks',
        ];
        for (const statement of [...reads, ...others]) {
          await expect(client.query(`set local role ${role}; ${statement}`)).rejects.toMatchObject({ code: '42501' });
        }
      }
    });
  });

  test("later grants are found, and revoked at the next start; the application's own stay", async () => {
    const { databaseUrl, adminUrl, sql } = await newProject(
      `${grantByDefault(['tables'], 'in schema public')} create table public.notes (id integer)`,
    );
    await migrateDatabase({ databaseUrl, config });
    await sql(`
      grant usage on schema bursar to anon; grant select (email) on bursar.members to anon;
      grant usage on sequence "Shop".orders_id_seq to authenticated; grant usage on type "Shop".size to anon;
      grant execute on function bursar_jobs.delete_queue to authenticated`);
    expect((await findOpenPrivileges(sql, SCHEMAS)).map(({ role, kind, name }) => `${role} ${kind} ${name}`)).toEqual([
      'authenticated routine bursar_jobs.delete_queue(pg_catalog.text)',
      'anon schema bursar',
      'authenticated sequence "Shop".orders_id_seq',
      'anon table bursar.members',
      'anon type "Shop".size',
    ]);
    await migrateDatabase({ databaseUrl, config });
    expect(await findOpenPrivileges(sql, SCHEMAS)).toEqual([]);
    await sql('create table public.later (id integer)');
    await expect(sql('set role anon; table public.notes; table public.later')).resolves.toBeUndefined();

    await run(adminUrl, 'create table "Shop".theirs (id integer); grant select on "Shop".theirs to anon');
    await expect(migrateDatabase({ databaseUrl, config })).rejects.toThrow('anon can use the table "Shop".theirs');
  });

  test("membership of Bursar's roles is found", async () => {
    const { databaseUrl, adminUrl } = await newProject();
    await migrateDatabase({ databaseUrl });
    // Never committed, since roles are shared with the other suites.
    const findings = await withPostgres(adminUrl, async (client) => {
      await client.query('begin; grant bursar_reader to anon');
      return findOpenPrivileges(async (text, values) => (await client.query(text, values)).rows, ['bursar']);
    });
    expect(findings).toContainEqual({ role: 'anon', kind: 'role', name: 'bursar_reader' });
  });

  test("a config cannot take over the application's schemas", async () => {
    const { databaseUrl } = await newProject('create schema app; create table app.notes (id integer)');
    for (const name of ['public', 'app']) {
      const migrating = migrateDatabase({ databaseUrl, config: { schemas: [{ name, migrations: [] }] } });
      await expect(migrating).rejects.toThrow(`The schema "${name}" is shared`);
    }
  });

  test('a user who cannot grant roles is told what to ask for, and that is enough', async () => {
    const user = unique('plain');
    await run(inject('postgresUrl'), `create role ${user} login`);
    const { databaseUrl, adminUrl } = await newProject('', user);
    await expect(migrateDatabase({ databaseUrl })).rejects.toThrow(`${user} needs the role bursar_reader`);
    await run(adminUrl, `grant bursar_reader, bursar_writer to ${user}`);
    const bursar = await startBursar({ database: { databaseUrl } });
    onTestFinished(() => bursar.close());
    expect(await (await bursar.tenant()).budget()).toMatchObject({ settled: '0' });
  });

  test('on a direct connection, a statement is sent before the last is answered', async () => {
    const database = openPostgres((await newProject()).databaseUrl);
    onTestFinished(() => database.close());
    const sent = vi.spyOn(pg.Client.prototype, 'query');
    onTestFinished(() => sent.mockRestore());
    await database.connect((sql) => {
      const answers = [sql('select 1'), sql('select 2')];
      expect(sent).toHaveBeenLastCalledWith('select 2', undefined);
      return Promise.all(answers);
    });
  });

  // Opening a pool connects to nothing.
  test.each(['db.project.supabase.co:5432', 'region.pooler.supabase.com:6543'])('%s needs an sslmode', async (host) => {
    expect(() => openPostgres(`postgres://postgres:secret@${host}/postgres`)).toThrow(/^Supabase.*sslrootcert=/);
    await openPostgres(`postgres://postgres:secret@${host}/postgres?sslmode=verify-full`).close();
  });

  describe.skipIf(!findPgBouncer())('through PgBouncer, with two server connections', () => {
    let pooler, databaseUrl, bursars;
    beforeAll(async () => {
      pooler = await startPgBouncer(findPgBouncer(), inject('postgresUrl'), { user: OWNER, serverConnections: 2 });
      const project = await newProject(DEFAULTS['default privileges everywhere']);
      databaseUrl = changed(project.databaseUrl, { port: pooler.port });
      // All at once on an empty database, so that their migrations race.
      const options = { database: { databaseUrl }, config, worker: true, clock: undefined };
      bursars = await Promise.all([1, 2, 3].map(() => startBursar(options)));
    });
    afterAll(async () => {
      await Promise.all(bursars?.map((bursar) => bursar.close()) ?? []);
      pooler?.stop();
    });

    function open(search = '') {
      const database = openPostgres(changed(databaseUrl, { search }));
      onTestFinished(() => database.close());
      return database;
    }

    test('racing migrations leave closed schemas', async () => {
      expect(await findOpenPrivileges(bursars[0].sql, SCHEMAS)).toEqual([]);
    });

    test('overlapping statements, large and small, each get their own answer', async () => {
      const sizes = Array.from({ length: 60 }, (_, index) => (index % 2 ? 500_000 + index : index));
      const measure = (sql) =>
        Promise.all(sizes.map((size) => sql('select length($1::text) as size', ['x'.repeat(size)])));
      const answers = await Promise.all([1, 2, 3, 4].map(() => measure(pipelineOn(open()))));
      for (const rows of answers) expect(rows.map(([{ size }]) => size)).toEqual(sizes);
    });

    test('budgets hold under load, reads stay in their tenant, and no setting leaks', async () => {
      const tenants = await Promise.all([1, 2, 3, 4].map(() => bursars[0].tenant()));
      async function spendAll(service) {
        const { id: run_id } = await service.startRun({ agent: 'spender' });
        for (;;) {
          const { id: reservation_id } = await service.reserve({ run_id, ...key(), usd: '0.01' });
          await service.settle({ reservation_id, usd: '0.01' });
          await service.getRun({ run_id });
        }
      }
      // Three tenants have a runtime to themselves, which lets it decide ahead. The fourth is contended.
      const spend = async (tenant, index) => {
        await tenant.putBudget('daily', { limit: '0.6', window: 'total' });
        const services = Array.from({ length: 9 }, (_, client) =>
          (bursars[index] ?? bursars[client % 3]).runtime.as(tenant.tokens.service),
        );
        expect(await tally(services.map(spendAll))).toEqual({ budget_exceeded: 9 });
        expect(await tenant.budget()).toMatchObject({ settled: '0.6', reserved: '0' });
        expect(findChainBreak(tenant.id, await tenant.events())).toBeUndefined();
        expect((await tenant.service.listRuns({})).items).toHaveLength(9);
      };
      await Promise.all(tenants.map(spend));

      const state = `select current_user as role, coalesce(current_setting('bursar.tenant', true), '') as tenant,
        current_setting('lock_timeout') as lock_timeout, pg_sleep(0.02)`;
      for (const [row] of await Promise.all(bursars.map(({ sql }) => sql(state))))
        expect(row).toMatchObject({ role: OWNER, tenant: '', lock_timeout: '0' });
    });

    test("row-level security confines a reader, although Bursar's user bypasses it", async () => {
      const [{ id }] = await Promise.all([bursars[0].tenant(), bursars[0].tenant()]);
      const seen = (tenant) =>
        bursars[0].sql(`set local role bursar_reader; set local bursar.tenant = '${tenant}';
          select distinct tenant_id from bursar.members`);
      expect([await seen(id), await seen('')]).toEqual([[{ tenant_id: id }], []]);
    });

    test('the support agent refunds and replies once, by jobs that any runtime may take', async () => {
      const [{ sql, tenant: newTenant }] = bursars;
      const tenant = await newTenant({ policy: SUPPORT_POLICY });
      const started = await startTicket(sql, tenant, 1001);
      for (const tool of ['propose_refund', 'send_reply']) {
        await expect.poll(() => tenant.actions({ state: 'pending' })).toMatchObject([{ tool }]);
        await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
      }
      await expect.poll(() => tenant.run(started)).toMatchObject({ status: 'succeeded' });
      expect(await refundsOf(sql, tenant)).toMatchObject([{ amount_minor: 4900, requests: 1 }]);
      expect(await messagesOf(sql, tenant)).toHaveLength(1);
      expect(bursars.flatMap(({ log }) => log).filter((line) => JSON.parse(line).level >= 50)).toEqual([]);
      expect(await findOpenPrivileges(sql, SCHEMAS)).toEqual([]);
    });

    test('a private certificate authority works once it is named, and the error says how', async () => {
      const ask = (search) => sqlOn(open(search))('select 1 as one');
      for (const mode of ['require', 'verify-full']) {
        await expect(ask(`sslmode=${mode}`)).rejects.toThrow(/self-signed certificate.*sslrootcert=/);
        expect(await ask(`sslmode=${mode}&sslrootcert=${pooler.certFile}`)).toEqual([{ one: 1 }]);
      }
      expect(() => open('sslrootcert=missing.crt')).toThrow(/no such file.*missing\.crt/);
    });
  });
});
