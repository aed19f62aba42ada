import fs from 'node:fs';
import path from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { createBursar } from '../../src/index.ts';
import { startBursar } from '../helpers/bursar.ts';
import { newDatabase } from '../helpers/databases.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { createTenant, key } from '../helpers/tenants.ts';

describe('the embedded database', () => {
  afterEach(stopProcesses);

  test('flushes every commit to disk', async () => {
    const bursar = await startBursar();
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const fsync = vi.spyOn(fs, 'fsyncSync');
    for (let commits = 1; commits <= 20; commits++) {
      await tenant.reserve(run, { usd: '0.01' });
      expect(fsync.mock.calls.length).toBeGreaterThanOrEqual(commits);
    }
    fsync.mockRestore();
    await bursar.close();
  });

  test('admits one process at a time, and keeps what it acknowledged through kill -9', async () => {
    const database = await newDatabase();
    const first = await serve(database);
    const tenant = await createTenant(first.as);
    const run = await tenant.startRun();

    const second = spawnBursar(['serve'], database);
    expect([await second.exited, second.output()]).toEqual([1, expect.stringContaining('Another process is using')]);

    await Promise.all(Array.from({ length: 20 }, () => tenant.reserve(run, { usd: '0.01' })));
    await first.stop('SIGKILL');
    const service = (await serve(database)).as(tenant.tokens.service);
    expect((await service.getRun({ run_id: run.id })).reserved_usd).toBe('0.2');
    expect(await service.reserve({ run_id: run.id, ...key(), usd: '0.05' })).toMatchObject({ state: 'reserved' });
  });

  test('generates its secrets once, for its owner alone, and refuses another', async () => {
    const database = await newDatabase();
    const file = path.join(database.dataDir, 'secrets.json');
    await (await createBursar(database)).close();
    const { adminToken } = JSON.parse(fs.readFileSync(file, 'utf8'));
    expect(fs.statSync(file).mode & 0o777).toBe(0o600);

    await expect(createBursar({ ...database, secret: 'x'.repeat(32) })).rejects.toThrow('BURSAR_SECRET is not the one');
    const reopened = await createBursar(database);
    expect(await reopened.as(adminToken).createTenant({ id: 'acme' })).toMatchObject({ id: 'acme' });
    await reopened.close();
  });
});
