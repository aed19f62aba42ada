import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { changeKey } from '../../src/runtime/safekeeping.ts';
import { startBursar } from '../helpers/bursar.ts';
import { suite, withPostgres } from '../helpers/databases.ts';
import { command, keysOn, newEmbedded, start } from '../helpers/keeping.ts';
import { spawnBursar } from '../helpers/processes.ts';
import { REFUND, SECRET, key, refusal } from '../helpers/tenants.ts';

const NEW_SECRET = 'new-test-secret-0123456789abcdef0123456789';
const BOTH = { secret: NEW_SECRET, oldSecret: SECRET };
const env = { BURSAR_SECRET: NEW_SECRET, BURSAR_OLD_SECRET: SECRET };

const keysInUse = async ({ sql }) => (await sql('select distinct key_id from bursar.payloads')).length;

async function expectReadable(bursar, tenant, actions) {
  const { service } = keysOn(bursar, tenant);
  for (const { id, arguments: args } of actions) {
    expect(await service.getAction({ action_id: id })).toMatchObject({ arguments: args });
  }
}

suite('changing the payload key', () => {
  test('refuses no call of the servers that are working meanwhile, and loses no payload', async () => {
    const old = await start();
    const { database } = old;
    const tenants = [await old.tenant(), await old.tenant()];
    const servers = [await start({ database, ...BOTH }), await start({ database, ...BOTH })];
    const proposed = new Map(tenants.map((tenant) => [tenant, []]));
    const propose = async (server, tenant) => {
      const { service } = keysOn(server, tenant);
      const call = { tool: 'refund', arguments: { ...REFUND, payment_id: key().idempotency_key }, ...key() };
      const action = await service.propose({ run_id: (await service.startRun({ agent: 'a' })).id, ...call });
      proposed.get(tenant).push(action);
      return action;
    };
    // Until the key changes, a server with only the old secret reads what the others write.
    await expectReadable(old, tenants[0], [await propose(servers[0], tenants[0])]);

    let isChanging = true;
    const work = async (server, tenant) => {
      while (isChanging) await propose(server, tenant);
      await propose(server, tenant);
    };
    // One tenant has two writers, and so is written under the lock. The other is written from memory.
    const working = Promise.all([
      work(servers[0], tenants[0]),
      work(servers[1], tenants[0]),
      work(servers[1], tenants[1]),
    ]);
    for (const secrets of [BOTH, { secret: SECRET, oldSecret: NEW_SECRET }, BOTH]) {
      expect((await changeKey({ ...database, ...secrets })).retiredKeyIds).toHaveLength(1);
      expect(await keysInUse(old)).toBe(1);
    }
    isChanging = false;
    await working;

    const renewed = await start({ database, secret: NEW_SECRET });
    for (const [tenant, actions] of proposed) await expectReadable(renewed, tenant, actions);
    const { finance, service } = keysOn(renewed, tenants[0]);
    const [{ id: action_id, hash }] = proposed.get(tenants[0]);
    await finance.decide({ action_id, hash, decision: 'approve' });
    expect(await service.claim({ action_id, ...key() })).toMatchObject({ attempt: 1 });
    expect(await old.sql(`select from bursar.agent_events where type like 'payload_key.%'`)).toHaveLength(6);

    const stale = { code: 'unavailable', detail: expect.stringContaining('BURSAR_SECRET') };
    expect(await refusal(tenants[1].startRun())).toMatchObject(stale);
    expect(await refusal(tenants[1].service.listRuns())).toMatchObject(stale);
    expect((await fetch(`${old.url}/readyz`)).status).toBe(503);
    await expect(startBursar({ database })).rejects.toThrow('BURSAR_SECRET is not the one');
  });

  test('waits for a batch that was sealed before it began', async () => {
    const bursar = await start();
    const { databaseUrl } = bursar.database;
    const tenant = await bursar.tenant();
    const waiting = async () =>
      (await bursar.sql(`select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`))
        .length;
    await withPostgres(databaseUrl, async (client) => {
      await client.query('begin; lock table bursar.agent_runs in share mode');
      // Its answer holds a token, and so is kept as a payload.
      const starting = tenant.startRun(key());
      await expect.poll(waiting).toBe(1);
      const changing = changeKey({ databaseUrl, ...BOTH });
      await expect.poll(waiting).toBe(2);
      await client.query('commit');
      await starting;
      expect(await changing).toMatchObject({ resealed: (await bursar.sql('select from bursar.payloads')).length });
    });
  });

  test('can be killed halfway, needs both secrets until it is run again, and keeps a webhook secret', async () => {
    const bursar = await start(BOTH);
    const { database } = bursar;
    await changeKey({ ...database, secret: SECRET, oldSecret: NEW_SECRET });
    const tenant = await bursar.tenant();
    const hook = {
      tenant: tenant.id,
      name: 'hook',
      kind: 'webhook',
      url: 'https://hooks.example.com',
      topics: ['budget.threshold'],
    };
    await bursar.admin.putDestination(hook);
    const action = await tenant.propose(await tenant.startRun());

    await withPostgres(database.databaseUrl, async (client) => {
      await client.query(`begin; select from bursar.payloads where id = '${action.id}/proposal' for update`);
      const rekeying = spawnBursar(['rekey'], { ...database, env });
      await expect.poll(() => keysInUse(bursar)).toBe(2);
      await rekeying.stop('SIGKILL');
    });
    await expectReadable(bursar, tenant, [action]);
    for (const secret of [SECRET, NEW_SECRET]) {
      await expect(startBursar({ database, secret })).rejects.toThrow('Set BURSAR_OLD_SECRET');
    }

    expect(await command(['rekey'], { ...database, env })).toEqual({
      code: 0,
      output: expect.stringMatching(/resealed: 1\.\nRetired/),
    });
    const renewed = await start({ database, secret: NEW_SECRET });
    await expectReadable(renewed, tenant, [action]);
    // A destination that had lost its secret would be given a new one.
    expect(await renewed.admin.putDestination(hook)).not.toHaveProperty('secret');
  });

  test('keeps the old key while a damaged payload is under it, and names that payload', async () => {
    const bursar = await start();
    const tenant = await bursar.tenant();
    const action = await tenant.propose(await tenant.startRun());
    await bursar.sql(
      `insert into bursar.payloads select tenant_id, 'bad', key_id, 'x', 0 from bursar.payloads limit 1`,
    );
    await expect(changeKey({ ...bursar.database, ...BOTH })).rejects.toThrow(`(1 in all): ${tenant.id}/bad.`);
    await expect(
      bursar.sql(
        `set local role bursar_writer; update bursar.payloads set key_id = 'x' where id = '${action.id}/proposal'`,
      ),
    ).rejects.toThrow('rewrite');
    await bursar.sql(`delete from bursar.payloads where id = 'bad'`);
    expect(await changeKey({ ...bursar.database, ...BOTH })).toMatchObject({
      resealed: 0,
      retiredKeyIds: [expect.any(String)],
    });
  });

  test('gives an embedded database a new secret of its own, and keeps the old one for earlier backups', async () => {
    const database = newEmbedded();
    const file = path.join(database.dataDir, 'secrets.json');
    const first = await start({ database, secret: undefined });
    const tenant = await first.tenant();
    const action = await tenant.propose(await tenant.startRun());
    await first.close();
    const before = JSON.parse(fs.readFileSync(file, 'utf8'));

    await changeKey(database);
    const after = JSON.parse(fs.readFileSync(file, 'utf8'));
    expect(after).toEqual({
      ...before,
      secret: expect.not.stringContaining(before.secret),
      oldSecrets: [before.secret],
    });
    expect(fs.statSync(file).mode & 0o777).toBe(0o600);
    await expectReadable(await start({ database, secret: after.secret }), tenant, [action]);
  });
});
