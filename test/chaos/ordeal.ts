// Runs the load while faults strike, lets everything come to rest, and gathers the evidence.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { withPostgres } from '../helpers/databases.ts';
import { findPostgres, startPostgres } from '../helpers/programs.ts';
import { TIMEOUT_SECONDS } from './bursar.config.mjs';
import { chanceOf } from './chance.ts';
import { readTables, unfinished } from './checks.ts';
import { advanceClockTo, installClock, isBusy } from './clock.ts';
import { Load } from './load.ts';
import { startProvider } from './provider.ts';
import { startProxy } from './proxy.ts';
import { startWorkers } from './workers.ts';

/** Short of the day after which a waiting run expires, which would end even one that is stuck. */
const MAX_SKIP_MS = 20 * 3_600_000;
const MAX_SKIPS = 100;
/** For work that is due to get done, however slow the machine. */
const PATIENCE_MS = 90_000;
const LEASE_MS = 30_000;

async function until(condition) {
  while (!(await condition())) await sleep(100);
}

/** Each resolves once it has struck and is over. */
function faultsOn({ workers, postgres, proxy, provider }) {
  const struck = new Set();
  async function strikeWorker(chance, strike) {
    const fit = () => workers.all.filter((worker) => !struck.has(worker) && worker.url);
    await until(() => fit().length > 0);
    const worker = chance.pick(fit());
    struck.add(worker);
    await strike(worker);
    struck.delete(worker);
  }
  async function kill(worker) {
    const { child } = worker;
    if (child.kill('SIGKILL')) await once(child, 'close');
    await until(() => worker.child !== child);
  }
  const freeze = (leastMs, mostMs) => (chance) =>
    strikeWorker(chance, async ({ child }) => {
      child.kill('SIGSTOP');
      await sleep(chance.between(leastMs, mostMs));
      child.kill('SIGCONT');
    });
  const claimMs = 1000 * TIMEOUT_SECONDS;
  return {
    kill: (chance) => strikeWorker(chance, kill),
    freeze: freeze(50, 800),
    freezePastClaim: freeze(claimMs + 200, claimMs + 1000),
    freezePastLease: freeze(LEASE_MS + 2000, LEASE_MS + 4000),
    restartFast: () => postgres.restart('fast'),
    restartImmediate: () => postgres.restart('immediate'),
    cut: () => proxy.cut(),
    cutAfterCommit: () => proxy.cutAfterCommit(),
    silenceInWrite: () => proxy.silenceInWrite(),
    providerHangs: provider.hang,
    providerActsLate: provider.actLate,
    providerDropsReply: provider.actAndDrop,
  };
}

async function repeat(isDone, pauseMs, work) {
  for (let count = 0; !isDone(); count++) await Promise.all([work(count), sleep(pauseMs)]);
}

/** A lane's faults come one at a time, spread over the actions, so a slow machine gets the same mix. Lanes overlap. */
async function strikeUnderLoad(parts, load, { seed, lanes, actions, callers }) {
  const tally = {};
  const faults = faultsOn(parts);
  let [runCount, lanesLeft] = [0, lanes.length];
  async function runLane(counts, lane) {
    const chance = chanceOf(seed, 'lane', lane);
    const deck = chance.deck(counts);
    const gap = (0.9 * actions) / deck.length;
    for (const [index, name] of deck.entries()) {
      const turn = index * gap + chance.between(0, gap);
      await until(() => load.proposed >= turn);
      await faults[name](chance);
      tally[name] = (tally[name] ?? 0) + 1;
    }
    lanesLeft -= 1;
  }
  const isDone = () => lanesLeft === 0 && load.proposed > actions;
  await Promise.all([
    ...lanes.map(runLane),
    ...Array.from({ length: callers }, () => repeat(isDone, 0, () => load.run(runCount++))),
    ...load.tenants.map((tenant) => repeat(isDone, 1000, () => load.decideForAgents(tenant))),
    ...load.tenants.map((tenant) => repeat(isDone, 700, (shift) => load.changeShift(tenant, shift))),
  ]);
  return tally;
}

/** Skips from deadline to deadline, until nothing is unfinished or time can do no more. Returns the tables then. */
async function comeToRest(client, load) {
  const lastMs = Date.now() + MAX_SKIP_MS;
  for (let round = 1; ; round++) {
    await Promise.all(load.tenants.map((tenant) => load.decideForAgents(tenant)));
    const patienceEndsMs = Date.now() + PATIENCE_MS;
    await until(async () => !(await isBusy(client)) || Date.now() > patienceEndsMs);
    const isHopeless = round === MAX_SKIPS || Date.now() > patienceEndsMs;
    await client.query('begin isolation level repeatable read');
    const left = unfinished(await readTables(client, ['runs', 'actions', 'reservations']));
    if (left.length === 0 || isHopeless) return readTables(client);
    await client.query('commit');
    const deadlines = left.map(({ due_at_ms }) => Number(due_at_ms)).filter((atMs) => atMs < lastMs);
    await advanceClockTo(client, Math.max(0, ...deadlines));
  }
}

export async function runOrdeal(plan, onEnd) {
  // The writer must make its own commits durable, whatever the server's default.
  const postgres = await startPostgres(findPostgres(), '-c synchronous_commit=off');
  onEnd(() => postgres.stop());
  await withPostgres(postgres.url, installClock);
  const [proxy, provider] = await Promise.all([startProxy(postgres.url), startProvider()]);
  const workers = startWorkers(3, { databaseUrl: proxy.url, env: { PROVIDER_URL: provider.url } });
  for (const part of [proxy, provider]) onEnd(() => part.close());
  onEnd(() => workers.stop());
  await until(() => workers.all.every(({ url }) => url) || workers.surprises.length > 0);
  if (workers.surprises.length > 0) throw new Error(workers.surprises[0]);

  const load = new Load(plan.seed, workers, provider.url);
  await load.createTenants();
  const faults = await strikeUnderLoad({ workers, postgres, proxy, provider }, load, plan);
  const tables = await withPostgres(postgres.url, (client) => comeToRest(client, load));
  const { acknowledged, intended } = load;
  const tenants = load.tenants.map(({ id, approvalSeconds }) => ({ id, approvalSeconds }));
  const evidence = { ...tables, effects: provider.effects, acknowledged, intended, tenants };
  return { evidence, faults, surprises: workers.surprises, repeats: provider.repeats() };
}
