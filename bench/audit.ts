// npm run bench audit [events]: makes a long history through the real writer, then verifies, examines and prunes it.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { exportEvents } from '../dist/client/index.js';
import { createBursar } from '../dist/index.js';
import { adminToken, newDatabase, secret } from './deployment.ts';

const EVENTS = Number(process.argv[2] ?? 1_000_000);
const CALLS_PER_RUN = 24;
const EVENTS_PER_RUN = 2 * CALLS_PER_RUN + 2;
// Makes the command print its own processor time and peak memory.
const USAGE = `data:text/javascript,process.on('exit', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  console.log('  its CPU', ((userCPUTime + systemCPUTime) / 1e6).toFixed(1), 's, peak', Math.round(maxRSS / 1024), 'MB') })`;

const databaseUrl = await newDatabase();
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-bench-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));
let ageMs = 30 * 86_400_000;
const runtime = await createBursar({ databaseUrl, adminToken, secret, worker: false, clock: () => Date.now() - ageMs });
await runtime.admin.createTenant({ id: 'acme' });
await runtime.admin.putPolicy({ tenant: 'acme', limits: { active_seconds: null } });
const bursar = runtime.as((await runtime.admin.createKey({ tenant: 'acme', kind: 'service' })).token);

async function timed(name, work) {
  const startMs = performance.now();
  await work();
  console.log(`${name}: ${((performance.now() - startMs) / 1000).toFixed(1)} s, load ${os.loadavg()[0].toFixed(1)}`);
}

const command = (...words) =>
  timed(`bursar ${words.join(' ')}`, async () => {
    const env = { DATABASE_URL: databaseUrl, BURSAR_SECRET: secret };
    const args = ['--import', USAGE, path.resolve('dist/cli/main.js'), ...words];
    const [code] = await once(spawn(process.execPath, args, { cwd: folder, env, stdio: 'inherit' }), 'exit');
    if (code !== 0) throw new Error(`It exited with ${code}.`);
  });

async function call(run_id) {
  const hold = await bursar.reserve({ run_id, usd: '0.000001', idempotency_key: randomUUID() });
  await bursar.settle({ reservation_id: hold.id, usd: '0.000001' });
}

async function exportLog() {
  const file = fs.openSync(path.join(folder, 'log.jsonl'), 'w');
  for await (const { text } of exportEvents(bursar, 'jsonl')) fs.writeSync(file, text);
  console.log(`The export has ${Math.round(fs.fstatSync(file).size / 1e6)} MB.`);
}

/** Makes ten calls a second while `work` goes on. */
async function whileCalling(work) {
  const [{ id }, times] = [await bursar.startRun({ agent: 'live' }), []];
  const state = { isDone: false };
  const working = work().finally(() => (state.isDone = true));
  while (!state.isDone) {
    const startMs = performance.now();
    await call(id);
    times.push(performance.now() - startMs);
    await setTimeout(100);
  }
  await working;
  const [median, slowest] = [times.sort((a, b) => a - b)[times.length >> 1], times.at(-1)].map(Math.round);
  console.log(`  ${times.length} reserve-and-settle pairs meanwhile: median ${median} ms, slowest ${slowest} ms`);
}

let runsLeft = EVENTS / EVENTS_PER_RUN;
async function makeRuns() {
  while (runsLeft-- > 0) {
    const { id: run_id } = await bursar.startRun({ agent: 'old', idempotency_key: randomUUID() });
    await Promise.all(Array.from({ length: CALLS_PER_RUN }, () => call(run_id)));
    await bursar.finishRun({ run_id, status: 'succeeded' });
  }
}
await timed(`Writing ${EVENTS} events`, () => Promise.all(Array.from({ length: 32 }, makeRuns)));
ageMs = 0;

await timed('Exporting', exportLog);
await command('audit', 'verify', 'log.jsonl');
await whileCalling(() => command('doctor'));
await command('prune', '--older-than', '7', '--dry-run');
await whileCalling(() => command('prune', '--older-than', '7'));
await command('doctor');
await exportLog();
await command('audit', 'verify', 'log.jsonl');
await runtime.close();
