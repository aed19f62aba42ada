// Each release leaves a database behind, as it was stored. Today's code must open it and go on with its work.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { appendEvent, chainStart } from '../../src/core/events.ts';
import { copyInto } from '../../src/runtime/safekeeping.ts';
import { openBackup } from '../../src/store/backup/file.ts';
import { inTransaction } from '../../src/store/database.ts';
import { Vault } from '../../src/store/vault.ts';
import { supportConfig } from '../../src/support/index.ts';
import { newDatabase, suite } from '../helpers/databases.ts';
import { onDatabase, start } from '../helpers/keeping.ts';
import { RELEASES, migrationDigests, readTenant } from '../helpers/release.ts';
import { refundsOf } from '../helpers/support.ts';

const versions = fs.readdirSync(RELEASES).flatMap((name) => /^(.+)\.backup$/.exec(name)?.[1] ?? []);

suite.each(versions)('the database of release %s', (version) => {
  const { secret, now, migrations, tenants } = JSON.parse(fs.readFileSync(`${RELEASES}/${version}.json`, 'utf8'));

  test('was made by migrations that have not been edited since', () => {
    const today = migrationDigests();
    const edited = Object.keys(migrations).filter((name) => today[name] !== migrations[name]);
    const advice = `Undo that and add a migration. If ${version} is not released yet, run: npm run fixture`;
    expect(edited.map((name) => `The migration ${name} was edited. ${advice}`)).toEqual([]);
  });

  test('migrates, reads whole, and resumes a waiting approval to one effect', async () => {
    const [database, config] = [await newDatabase(), supportConfig()];
    const dump = await openBackup(`${RELEASES}/${version}.backup`);
    await onDatabase(database, (opened) => inTransaction(opened, (sql) => copyInto(sql, dump, { config })));
    const bursar = await start({ database, config, secret });
    bursar.setTime(now);

    for (const [id, { keys, reads }] of Object.entries(tenants)) {
      const service = bursar.as(keys.service);
      expect(await readTenant(service)).toMatchObject(reads);
      let head = chainStart(id);
      for (const { at, type, actor, run_id, action_id, data } of (await service.listEvents({ limit: 1000 })).items) {
        head = appendEvent(head, at, { type, actor, run_id, action_id, data });
      }
      expect(head).toMatchObject(reads.lastEvent);
    }
    const vault = new Vault(secret);
    const payloads = (await bursar.sql('select * from bursar.payloads')).map((row) => vault.open(row).value);
    expect(payloads).toContainEqual({ url: 'https://hooks.example.com', secret: expect.stringMatching(/^whsec_/) });

    const { keys, reads } = tenants.acme;
    const [service, approver] = [bursar.as(keys.service), bursar.as(keys.approver)];
    const refund = reads.actions.find(
      (action) => action.state === 'pending' && action.arguments.payment_id === 'pay_1001',
    );
    const decided = await approver.decide({ action_id: refund.id, hash: refund.hash, decision: 'approve' });
    await bursar.drain();
    expect(await refundsOf(bursar.sql, { id: 'acme' })).toEqual([
      { payment_id: 'pay_1001', amount_minor: 4900, requests: 1 },
    ]);
    // Only an agent that has woken from its saved state ends its handoff and gets as far as the reply.
    expect(await service.getRun({ run_id: decided.run_id })).toMatchObject({ status: 'succeeded' });
    expect((await service.listActions({ state: 'pending' })).items).toContainEqual(
      expect.objectContaining({ tool: 'send_reply' }),
    );
  });
});
