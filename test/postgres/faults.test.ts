import { once } from 'node:events';
import net from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { createBursar } from '../../src/index.ts';
import { MAX_QUEUED_PER_TENANT } from '../../src/store/writer.ts';
import { startBursar, useBursar } from '../helpers/bursar.ts';
import { newDatabase, suite, withPostgres } from '../helpers/databases.ts';
import { SECRET, key, refusal } from '../helpers/tenants.ts';

/** A TCP relay to PostgreSQL that can cut a connection in place of the answer to a write. */
async function startRelay(databaseUrl) {
  const target = new URL(databaseUrl);
  const relay = { cutNextCommit: false };
  const server = net.createServer((client) => {
    const upstream = net.connect(target.port, '127.0.0.1');
    client.pipe(upstream);
    upstream.on('data', (bytes) => {
      if (!relay.cutNextCommit || !bytes.includes('written')) return void client.write(bytes);
      relay.cutNextCommit = false;
      client.destroy();
    });
    client.on('close', () => upstream.destroy()).on('error', () => {});
    upstream.on('close', () => client.destroy()).on('error', () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(relay, { databaseUrl: databaseUrl.replace(target.port, server.address().port) });
}

suite('when the database misbehaves', () => {
  const bursar = useBursar();
  const asOwner = (work) => withPostgres(bursar.database.databaseUrl, work);
  const dropConnections = `select pg_terminate_backend(pid, 5000) from pg_stat_activity where application_name = 'bursar' and datname = current_database()`;

  const whileLocked = (tenant, work) =>
    asOwner(async (client) => {
      await client.query(`begin; select from bursar.tenants where tenant_id = '${tenant.id}' for update`);
      return work(() => client.query('commit'));
    });
  const blockedCount = async () =>
    (await bursar.sql(`select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()`))
      .length;

  test('a database that answers reads and refuses writes admits nothing', async () => {
    const tenant = await bursar.tenant();
    const { run, action } = await tenant.approvedRefund();
    await asOwner(async (client) => {
      const setReadOnly = async (value) => {
        await client.query(`alter database ${client.database} set default_transaction_read_only = ${value}`);
        await client.query(dropConnections);
      };
      await setReadOnly(true);
      await expect.poll(() => tenant.run(run)).toMatchObject({ reserved_usd: '0' });
      expect(await refusal(tenant.reserve(run, { usd: '0.01' }))).toMatchObject({ status: 503, code: 'unavailable' });
      expect(await refusal(tenant.claim(action))).toMatchObject({ status: 503 });
      await setReadOnly(false);
    });
    await expect.poll(() => tenant.claim(action)).toMatchObject({ attempt: 1 });
    expect((await tenant.run(run)).reserved_usd).toBe('0.01');
  });

  test('a lost commit reply is a 503, and repeating the call finds the first one', async () => {
    const relay = await startRelay(bursar.database.databaseUrl);
    const relayed = await startBursar({ database: { databaseUrl: relay.databaseUrl } });
    onTestFinished(() => relayed.close());
    const tenant = await relayed.tenant();
    const run = await tenant.startRun();
    const request = { ...key(), usd: '0.2' };
    relay.cutNextCommit = true;
    expect(await refusal(tenant.reserve(run, request))).toMatchObject({ status: 503 });
    expect((await tenant.run(run)).reserved_usd).toBe('0.2');
    expect(await refusal(tenant.reserve(run, { usd: '0.2' }))).toMatchObject({ status: 402 });
    expect(await tenant.reserve(run, request)).toMatchObject({ state: 'reserved' });
    expect((await tenant.run(run)).reserved_usd).toBe('0.2');
  });

  test('a locked tenant stalls no other, and its calls read the clock and the state after the wait', async () => {
    const [locked, free] = [await bursar.tenant(), await bursar.tenant()];
    const { action } = await locked.approvedRefund();
    await whileLocked(locked, async (unlock) => {
      const claim = refusal(locked.claim(action));
      await expect.poll(blockedCount).toBe(1);
      expect(await free.startRun()).toMatchObject({ status: 'running' });
      bursar.advance(900);
      await unlock();
      expect(await claim).toMatchObject({ state: 'expired' });
    });
  });

  test('with every waiting lane taken, a tenant whose lock comes free goes on, and a new one is created', async () => {
    const brief = await bursar.tenant();
    // So many that they would all time out before a call queued behind them had its turn.
    const stuck = Array.from({ length: 60 }, (_, index) => `stuck${index}`);
    await Promise.all(stuck.map((id) => bursar.admin.createTenant({ id })));
    await asOwner(async (client) => {
      await client.query(`begin; select from bursar.tenants where tenant_id like 'stuck%' for update`);
      const waiting = Promise.all(stuck.map((tenant) => bursar.admin.putMember({ tenant, member: 'a', roles: [] })));
      await expect.poll(blockedCount).toBe(4);
      await whileLocked(brief, async (unlock) => {
        const run = brief.startRun();
        await bursar.admin.createTenant({ id: 'meanwhile' });
        await unlock();
        expect(await run).toMatchObject({ status: 'running' });
      });
      await client.query('commit');
      expect(await waiting).toHaveLength(stuck.length);
    });
  });

  test('a tenant whose ticks fail, or who is locked, delays no expiry in another', async () => {
    const working = await startBursar({ worker: true });
    onTestFinished(() => working.close());
    const tenants = [await working.tenant(), await working.tenant(), await working.tenant()];
    const [broken, locked, healthy] = tenants;
    for (const [index, tenant] of tenants.entries()) {
      const run = await tenant.startRun();
      const reserve = () =>
        working.runtime
          .as(tenant.tokens.service)
          .reserve({ run_id: run.id, ...key(), usd: '0', ttl_seconds: index + 1 });
      await Promise.all(Array.from({ length: tenant === healthy ? 1 : 1000 }, reserve));
    }
    await working.sql(`update bursar.agent_usage set run_id = 'gone' where tenant_id = '${broken.id}'`);
    await working.sql(`update bursar.tenants set revision = 'edited'`);
    await withPostgres(working.database.databaseUrl, async (client) => {
      await client.query(`begin; select from bursar.tenants where tenant_id = '${locked.id}' for update`);
      working.advance(3);
      await expect
        .poll(async () => (await healthy.service.listReservations()).items[0].state, { timeout: 10_000 })
        .toBe('unknown');
    });
  });

  test('a full queue refuses new work with Retry-After, and still takes a cancel', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    await whileLocked(tenant, async (unlock) => {
      const reserve = () => bursar.runtime.as(tenant.tokens.service).reserve({ run_id: run.id, ...key(), usd: '0' });
      const first = reserve();
      await expect.poll(blockedCount).toBe(1);
      const queued = Promise.allSettled(Array.from({ length: MAX_QUEUED_PER_TENANT }, reserve));
      const headers = { authorization: `Bearer ${tenant.tokens.service}`, 'content-type': 'application/json' };
      const refused = await fetch(`${bursar.url}/api/v1/runs`, { method: 'POST', headers, body: '{"agent":"a"}' });
      expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);
      const cancel = bursar.runtime.as(tenant.tokens.service).cancelRun({ run_id: run.id });
      await unlock();
      expect(await cancel).toMatchObject({ status: 'canceled' });
      await Promise.all([first, queued]);
    });
  });

  test('closing answers a call in flight, and does not wait for its client to hang up', async () => {
    const closing = await startBursar({ database: bursar.database });
    const tenant = await closing.tenant();
    await whileLocked(tenant, async (unlock) => {
      const run = tenant.startRun();
      await expect.poll(blockedCount).toBe(1);
      const closed = closing.close();
      await expect.poll(() => refusal(tenant.viewer.whoAmI())).toMatchObject({ status: 503 });
      await unlock();
      expect(await run).toMatchObject({ status: 'running' });
      await closed;
    });
  }, 20_000);

  test('a command that the database refuses fails alone', async () => {
    const tenant = await bursar.tenant();
    await bursar.sql(`alter table bursar.agent_runs add check (agent <> 'poison')`);
    const service = bursar.runtime.as(tenant.tokens.service);
    const started = await Promise.allSettled(['a', 'b', 'poison', 'c'].map((agent) => service.startRun({ agent })));
    expect(started.map(({ value, reason }) => value?.agent ?? reason.code)).toEqual(['a', 'b', 'internal', 'c']);
    expect((await service.listRuns()).items).toHaveLength(3);
  });

  test('commits are synchronous even where the server says otherwise', async () => {
    const database = await newDatabase();
    const lax = await startBursar({
      database: { databaseUrl: `${database.databaseUrl}?options=-c%20synchronous_commit%3Doff` },
    });
    onTestFinished(() => lax.close());
    await lax.sql(`alter table bursar.agent_events add check (current_setting('synchronous_commit') = 'on')`);
    expect(await lax.sql('show synchronous_commit')).toEqual([{ synchronous_commit: 'off' }]);
    expect(await lax.admin.createTenant({ id: 'acme' })).toMatchObject({ id: 'acme' });
  });

  test('code refuses a schema that is newer than it knows', async () => {
    const database = await newDatabase();
    const first = await createBursar({ ...database, secret: SECRET });
    await first.internals.sql('insert into bursar.migrations (version) values (999)');
    await first.close();
    await expect(createBursar({ ...database, secret: SECRET })).rejects.toThrow('Upgrade it');
  });

  test('runs as a database owner who is not a superuser', async () => {
    const { databaseUrl } = await newDatabase();
    await withPostgres(databaseUrl, (client) =>
      client.query(`create role app login createrole; alter database ${client.database} owner to app`),
    );
    const owned = await startBursar({ database: { databaseUrl: databaseUrl.replace('postgres@', 'app@') } });
    onTestFinished(() => owned.close());
    const tenant = await owned.tenant();
    expect(await tenant.claim((await tenant.approvedRefund()).action)).toMatchObject({ attempt: 1 });
  });
});
