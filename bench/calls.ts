// npm run bench [-- words]: times the cases whose names have those words, each in turn with what it is compared to.
import assert from 'node:assert/strict';
import { parseUsd } from '../src/api/amounts.ts';
import { deploy, startBaseline } from './deployment.ts';
import { addReservations } from './history.ts';
import { CLIENTS, PAIR_COST, measure, median } from './load.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const SECONDS = 2;

const shared = await deploy();
const callers = Array.from({ length: CLIENTS }, (_, index) => ({ agent: `agent${index}` }));
const baseline = { urls: [await startBaseline()], callers, pair: 'cycles' };

let tenantCount = 0;
async function target({ pair = 'native', tenants = 1, processes = 1, deployment = shared } = {}) {
  const ids = Array.from({ length: tenants }, () => `tenant${++tenantCount}`);
  const added = [];
  for (const id of ids) added.push(...(await deployment.addTenant(id, tenants === 1 ? CLIENTS : 1, pair)));
  return { urls: deployment.urls.slice(0, processes), callers: added, pair, deployment, ids, done: { count: 0 } };
}

async function time(subject) {
  const result = await measure(subject, SECONDS);
  if (subject.done) subject.done.count += result.count;
  return result;
}

async function checkBooks({ deployment, ids = [], done }) {
  let settled = 0n;
  for (const id of ids) {
    const books = await deployment.books(id);
    assert.equal(books.reserved, '0');
    settled += parseUsd(books.settled);
  }
  assert.equal(settled, BigInt(done?.count ?? 0) * PAIR_COST, 'what is settled must be what was reported');
}

async function withHistory() {
  const full = await target({ deployment: await deploy() });
  await time(full);
  await addReservations(full.deployment, full.ids[0], 1_000_000);
  return [full, await target({ deployment: await deploy() })];
}

const alone = (subjects) => subjects.map((subject) => ({ ...subject, clients: 1 }));

const CASES = {
  'native, against the baseline': async () => [await target(), baseline],
  'Cycles, against the baseline': async () => [await target({ pair: 'cycles' }), baseline],
  'native with one client, against the baseline': async () => alone([await target(), baseline]),
  'Cycles with one client, against the baseline': async () => alone([await target({ pair: 'cycles' }), baseline]),
  'allowed tool calls, against native': async () => [await target({ pair: 'tool' }), await target()],
  '1,000 tenants, against one': async () => [await target({ tenants: 1000 }), await target()],
  'two processes on one tenant, against one': async () => [await target({ processes: 2 }), await target()],
  'a million reservations, against none': withHistory,
};

const words = process.argv.slice(2);
const rows = {};
for (const [name, prepare] of Object.entries(CASES)) {
  if (!words.every((word) => name.includes(word))) continue;

  const [subject, reference] = await prepare();
  const rounds = [];
  for (let round = 0; round <= ROUNDS; round++) rounds.push([await time(subject), await time(reference)]);
  await Promise.all([subject, reference].map(checkBooks));
  // The first round only warms up.
  const middle = (figure) => Number(median(rounds.slice(1).map(figure)).toFixed(2));
  rows[name] = {
    'pairs/s': Math.round(middle(([own]) => own.perSecond)),
    'rate ratio': middle(([own, other]) => own.perSecond / other.perSecond),
    'median ms': middle(([own]) => own.medianMs),
    'latency ratio': middle(([own, other]) => own.medianMs / other.medianMs),
  };
  console.error(name, rows[name]['rate ratio']);
}
console.table(rows);
process.exit(0);
