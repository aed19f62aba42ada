// `kill -9` of the process that holds the embedded database. `npm run chaos` kills it many more times.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, inject, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { sqlOn } from '../../src/store/database.ts';
import { openEmbedded } from '../../src/store/embedded.ts';
import { scratchFolder } from '../helpers/databases.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { createTenant, key } from '../helpers/tenants.ts';
import { chanceOf } from './chance.ts';
import { CHECKS, readTables } from './checks.ts';

const [FIRST_STARTS, KILLS_UNDER_WRITES] = process.env.CHAOS === 'full' ? [6, 30] : [1, 1];
const SEED = process.env.CHAOS_SEED ?? '1';

/** What appears in the folder during a first start, in order. */
const MILESTONES = ['data.new/PG_VERSION', 'data', 'secrets.json'];

afterEach(stopProcesses);

async function killAt(options, file, delayMs) {
  const started = spawnBursar(['serve'], options);
  const hasReached = () => MILESTONES.slice(MILESTONES.indexOf(file)).some(exists);
  const exists = (name) => fs.existsSync(path.join(options.dataDir, name));
  while (!hasReached() && started.child.exitCode === null) await sleep(5);
  await sleep(delayMs);
  if ((await started.stop('SIGKILL')) !== null) throw new Error(`It exited by itself:\n${started.output()}`);
}

test.each(Array.from({ length: FIRST_STARTS }, (_, index) => index))(
  'a first start that is killed at each stage is finished by the next (%i)',
  async (round) => {
    const chance = chanceOf(SEED, 'first start', round);
    const options = { dataDir: scratchFolder(), env: { BURSAR_ADMIN_TOKEN: '', BURSAR_SECRET: '' } };
    for (const file of MILESTONES) await killAt(options, file, chance.between(0, 300 * round));
    // By now it is recovering, or applying its migrations.
    if (round > 0) await killAt(options, 'secrets.json', chance.between(1000, 4000));
    const { adminToken } = JSON.parse(fs.readFileSync(path.join(options.dataDir, 'secrets.json'), 'utf8'));
    const admin = (await serve(options)).as(adminToken);
    expect(await admin.createTenant({ id: 'acme' })).toMatchObject({ id: 'acme' });
  },
  300_000,
);

test(
  'nothing acknowledged is lost to kills under writes, and a repeated call is not counted twice',
  async () => {
    const chance = chanceOf(SEED, 'under writes');
    const dataDir = scratchFolder();
    fs.cpSync(path.join(inject('scratch'), 'template'), dataDir, { recursive: true });
    let server = await serve({ dataDir });
    const tenant = await createTenant(server.as);
    const run = await tenant.startRun({ limits: { usd: null, active_seconds: null } });
    const acknowledged = new Set([run.id]);
    const reserve = async (request) => {
      const service = createClient({ url: server.url, token: tenant.tokens.service, retries: 0 });
      acknowledged.add((await service.reserve({ run_id: run.id, usd: '0.000001', ...request })).id);
    };

    for (let kills = 0; kills < KILLS_UNDER_WRITES; kills++) {
      const enough = acknowledged.size + chance.between(20, 200);
      const writing = Array.from({ length: 8 }, async () => {
        for (;;) {
          const request = key();
          if (await reserve(request).catch(() => true)) return request;
        }
      });
      await expect.poll(() => acknowledged.size, { timeout: 60_000 }).toBeGreaterThan(enough);
      await server.stop('SIGKILL');
      const unanswered = await Promise.all(writing);
      server = await serve({ dataDir });
      await Promise.all(unanswered.map(reserve));
    }

    await server.stop();
    const database = await openEmbedded(dataDir);
    const tables = await readTables({ query: async (statement) => ({ rows: await sqlOn(database)(statement) }) });
    await database.close();
    const { noAcknowledgedWriteLost, noWriteRepeated, balancesEqualReservations, chainVerifies } = CHECKS;
    for (const check of [noAcknowledgedWriteLost, noWriteRepeated, balancesEqualReservations, chainVerifies])
      expect([...check({ ...tables, acknowledged })]).toEqual([]);
  },
  120_000 + 30_000 * KILLS_UNDER_WRITES,
);
