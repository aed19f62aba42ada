// npm run bench pages: times each console page's calls on a small database and on a large one, and a full export.
import { randomUUID } from 'node:crypto';
import { createClient, exportEvents } from '../src/client/index.ts';
import { deploy } from './deployment.ts';
import { addRuns } from './history.ts';
import { median } from './load.ts';

const LARGE_RUNS = 100_000;
const ROUNDS = 31;
const limit = 50;

const key = () => ({ idempotency_key: randomUUID() });
const POLICY = {
  tools: {
    refund: {
      decision: 'approve',
      role: 'finance',
      usd: '0.001',
      schema: { properties: { order: { type: 'integer' } } },
    },
  },
  prices: { model: { input: '1', output: '5' } },
};

async function openTenant({ admin, urls }, tenant) {
  await admin.createTenant({ id: tenant });
  await admin.putPolicy({ tenant, ...POLICY });
  for (const member of ['operator', 'approver']) await admin.putMember({ tenant, member, roles: ['finance', 'admin'] });
  return createClient({
    url: urls[0],
    token: (await admin.createKey({ tenant, kind: 'member', member: 'approver' })).token,
  });
}

/** Runs that call a model and propose a refund. Most are approved and paid; some wait, and some end unknown. */
async function work(backend, approver, count) {
  let last;
  for (let order = 0; order < count; order++) {
    const { id: run_id } = await backend.startRun({ agent: `agent${order % 5}`, user: 'operator' });
    const { id: reservation_id } = await backend.reserve({
      run_id,
      ...key(),
      model: 'model',
      input_tokens: 900,
      max_output_tokens: 90,
    });
    await backend.settle({ reservation_id, usage: { input_tokens: 800, output_tokens: 80 } });
    const resources = [`order:${order % 20}`];
    const { id: action_id, hash } = await backend.propose({
      run_id,
      ...key(),
      tool: 'refund',
      arguments: { order },
      resources,
    });
    last = { run_id, action_id };
    if (order % 10 === 0) continue;
    await approver.decide({ action_id, hash, decision: 'approve' });
    await backend.claim({ action_id, ...key() });
    await backend.reportOutcome({ action_id, attempt: 1, outcome: order % 10 === 1 ? 'unknown' : 'succeeded' });
    await backend.finishRun({ run_id, status: 'succeeded' });
  }
  return last;
}

async function prepare(oldRuns) {
  const deployment = await deploy();
  await work(deployment.backendOf('model'), await openTenant(deployment, 'model'), 70);
  const bursar = await openTenant(deployment, 'acme');
  if (oldRuns > 0) await addRuns(deployment, 'model', 'acme', oldRuns);
  const ids = await work(deployment.backendOf('acme'), bursar, 100);
  const startMs = performance.now();
  await bursar.getOverview();
  return { bursar, admin: deployment.admin, ...ids, firstSumMs: performance.now() - startMs };
}

const hourAgo = new Date(Date.now() - 3_600_000).toISOString();
const audit =
  (search) =>
  ({ bursar }) => [bursar.listEvents({ order: 'desc', limit, ...search })];

const PAGES = {
  Inbox: ({ bursar }) => [
    bursar.listActions({ state: 'pending', limit }),
    bursar.listActions({ needs_person: true, limit }),
  ],
  Action: ({ bursar, action_id, run_id }) => [
    bursar.getAction({ action_id }),
    bursar.getRun({ run_id }),
    bursar.listEvents({ action_id }),
    bursar.listActions({ resource: 'order:19', limit }),
  ],
  'Needs attention': ({ bursar }) => [
    ...['unknown', 'submitted'].map((state) => bursar.listActions({ state, limit })),
    bursar.listActions({ blocked: true, limit }),
    bursar.listReservations({ state: 'unknown', limit }),
  ],
  Runs: ({ bursar }) => [bursar.listRuns({ limit })],
  'Runs, filtered': ({ bursar }) => [
    bursar.listRuns({ status: 'suspended', agent: 'agent0', limit }),
    bursar.listRuns({ user: 'nobody', limit }),
  ],
  Run: ({ bursar, run_id }) => [
    bursar.getRun({ run_id }),
    bursar.listRuns({ root_id: run_id }),
    bursar.listActions({ run_id }),
    bursar.listReservations({ run_id }),
    bursar.listEvents({ run_id }),
  ],
  Overview: ({ bursar }) => [bursar.getOverview(), bursar.listBudgets()],
  Tools: ({ bursar }) => [bursar.getToolReport()],
  'Budgets, policy and members': ({ bursar }) => [
    bursar.listBudgets(),
    bursar.getPolicy(),
    bursar.listPolicyVersions(),
    bursar.listMembers(),
    bursar.listKeys(),
  ],
  Platform: ({ admin }) => [admin.listTenants()],
  Audit: audit({}),
  'Audit, by type': audit({ type: 'action.unknown', limit: 10 }),
  'Audit, by member': audit({ actor: 'member:approver' }),
  'Audit, by time': audit({ from: hourAgo }),
  'Audit, by text that is common': audit({ text: 'refund' }),
  'Audit, by text that is absent': audit({ text: 'nowhere' }),
};

const [small, large] = [await prepare(0), await prepare(LARGE_RUNS)];
const rows = {};
for (const [name, calls] of Object.entries(PAGES)) {
  const timeOn = async (subject) => {
    const startMs = performance.now();
    await Promise.all(calls(subject));
    return performance.now() - startMs;
  };
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) rounds.push([await timeOn(small), await timeOn(large)]);
  const middle = (figure) => Number(median(rounds.map(figure)).toFixed(2));
  rows[name] = {
    'small ms': middle(([ms]) => ms),
    'large ms': middle(([, ms]) => ms),
    ratio: middle(([smallMs, largeMs]) => largeMs / smallMs),
  };
}
console.table(rows);
console.log(`Summing the whole log for the first overview took ${(large.firstSumMs / 1000).toFixed(1)} s.`);

const heapsMb = [];
const startMs = performance.now();
let [bytes, events] = [0, 0];
for await (const { text, count } of exportEvents(large.bursar, 'csv')) {
  [bytes, events] = [bytes + Buffer.byteLength(text), count];
  heapsMb.push(process.memoryUsage().heapUsed / 1e6);
}
const peakMb = (samples) => Math.round(Math.max(...samples));
const tenth = Math.ceil(heapsMb.length / 10);
console.log(
  `Exported ${events} events, ${Math.round(bytes / 1e6)} MB of CSV, in ${Math.round((performance.now() - startMs) / 1000)} s.`,
  `Peak heap: ${peakMb(heapsMb.slice(0, tenth))} MB in the first tenth, ${peakMb(heapsMb.slice(-tenth))} MB in the last.`,
);
process.exit(0);
