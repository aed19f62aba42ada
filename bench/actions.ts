// npm run bench actions: how soon an approved action starts, and how fast a backlog of them drains.
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '../dist/client/index.js';
import { adminToken, newDatabase, startServer } from './deployment.ts';
import { median } from './load.ts';
import { PROVIDER_MS } from './slow-tool.config.mjs';

const BACKLOG = 1000;
const SINGLES = 21;

async function start(concurrency, isApart) {
  const variables = { DATABASE_URL: await newDatabase(), BURSAR_CONCURRENCY: String(concurrency) };
  const serve = (...flags) =>
    startServer(['dist/cli/main.js', 'serve', '-c', 'bench/slow-tool.config.mjs', ...flags], variables);
  const { url } = await (isApart ? serve('--no-worker') : serve());
  if (isApart) await serve();
  const as = (token) => createClient({ url, token });
  const [admin, tenant] = [as(adminToken), 'bench'];
  await admin.createTenant({ id: tenant });
  await admin.putPolicy({
    tenant,
    limits: { tool_calls: null, active_seconds: null },
    tools: { slow: { decision: 'approve', role: 'finance' } },
  });
  await admin.putMember({ tenant, member: 'approver', roles: ['finance'] });
  const backend = as((await admin.createKey({ tenant, kind: 'service' })).token);
  const approver = as((await admin.createKey({ tenant, kind: 'member', member: 'approver' })).token);
  return {
    propose: async () =>
      backend.propose({ run_id: (await backend.startRun({ agent: 'bench' })).id, tool: 'slow', arguments: {} }),
    approve: ({ id, hash }) => approver.decide({ action_id: id, hash, decision: 'approve' }),
    resultOf: async ({ id }) => {
      for (;;) {
        const { result } = await backend.getAction({ action_id: id });
        if (result) return result;
        await sleep(PROVIDER_MS);
      }
    },
  };
}

async function inGroups(items, work) {
  const results = [];
  for (let first = 0; first < items.length; first += 50)
    results.push(...(await Promise.all(items.slice(first, first + 50).map(work))));
  return results;
}

const rows = {};
for (const { concurrency, isApart } of [{ concurrency: 16 }, { concurrency: 16, isApart: true }, { concurrency: 64 }]) {
  const { propose, approve, resultOf } = await start(concurrency, isApart);
  const waitsMs = [];
  for (let round = 0; round < SINGLES; round++) {
    const action = await propose();
    // Out of step with the worker's polling.
    await sleep((round * 137) % 500);
    const sentAtMs = Date.now();
    await approve(action);
    waitsMs.push((await resultOf(action)).startedAtMs - sentAtMs);
  }
  const backlog = await inGroups(Array.from({ length: BACKLOG }), propose);
  const firstAtMs = Date.now();
  await inGroups(backlog, approve);
  await resultOf(backlog.at(-1));
  const lastAtMs = Math.max(...(await inGroups(backlog, resultOf)).map(({ endedAtMs }) => endedAtMs));
  rows[`${isApart ? 'another' : 'one'} process, concurrency ${concurrency}`] = {
    'median start, ms': median(waitsMs),
    'slowest start, ms': Math.max(...waitsMs),
    'drain, s': (lastAtMs - firstAtMs) / 1000,
    'share of the ideal': +((BACKLOG * PROVIDER_MS) / concurrency / (lastAtMs - firstAtMs)).toFixed(2),
  };
}
console.table(rows);
process.exit(0);
