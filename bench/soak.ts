// npm run bench soak [minutes]: a steady, mixed load on one server, with its memory and latency by interval. Needs Linux.
// The model provider and the tool are mocks on loopback.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from 'undici';
import { createClient } from '../dist/client/index.js';
import { adminToken, newDatabase, startBaseline, startServer } from './deployment.ts';
import { median, pairs } from './load.ts';
import { arrive, cpuMs, percentile, residentMb, rounded } from './open-loop.ts';

const MINUTES = Number(process.argv[2] ?? 20);
const INTERVALS = 10;
const TENANTS = 8;
const RUNS_PER_SECOND = 4;
const REFERENCES_PER_SECOND = 4;

const heapFile = path.join(os.tmpdir(), `bursar-soak-${process.pid}`);
const upstream = await startServer(['bench/upstream.mjs']);
const baselineUrl = await startBaseline();
const { url, pid } = await startServer(
  ['--expose-gc', '--import', './bench/heap.mjs', 'dist/cli/main.js', 'serve', '-c', 'bench/slow-tool.config.mjs'],
  {
    DATABASE_URL: await newDatabase(),
    BURSAR_OPENAI_URL: upstream.url,
    BURSAR_OPENAI_KEY: 'mock',
    HEAP_FILE: heapFile,
  },
);

const admin = createClient({ url, token: adminToken });
await admin.putDefaultPolicy({ tools: { slow: { decision: 'approve', role: 'finance' } } });
await admin.putDefaultBudget({ name: 'daily', unit: 'usd', limit: '1000', window: 'day' });
const tenants = [];
while (tenants.length < TENANTS) {
  const { id: tenant } = await admin.createTenant({ id: `tenant${tenants.length}` });
  await admin.putMember({ tenant, member: 'approver', roles: ['finance'] });
  const backend = await admin.createKey({ tenant, kind: 'service' });
  const approver = await admin.createKey({ tenant, kind: 'member', member: 'approver' });
  tenants.push({ backend: backend.token, approver: approver.token });
}

let times = { write: [], read: [], gateway: [], reference: [] };

async function send(target, token, body) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const answer = await request(target, body ? { method: 'POST', headers, body: JSON.stringify(body) } : { headers });
  const text = await answer.body.text();
  assert.ok(answer.statusCode < 300, `${target}: ${text}`);
  return body?.stream ? text : JSON.parse(text);
}

async function timed(kind, ...call) {
  const startMs = performance.now();
  const answer = await send(...call);
  times[kind].push(performance.now() - startMs);
  return answer;
}

const api = (route, token, body) => timed(body ? 'write' : 'read', `${url}/api/v1${route}`, token, body);

/** Three reservations, two model calls, an approved action that the worker runs, and the reads of whoever watches. */
async function oneRun({ backend, approver }) {
  const run = await api('/runs', backend, { agent: 'soak', idempotency_key: randomUUID() });
  for (let call = 0; call < 3; call++) {
    const hold = await api(`/runs/${run.id}/reservations`, backend, { idempotency_key: randomUUID(), usd: '0.001' });
    await api(`/reservations/${hold.id}/settle`, backend, { usd: '0.0005' });
  }
  for (const stream of [false, true]) {
    const messages = [{ role: 'user', content: 'The lamp arrived broken. '.repeat(stream ? 1000 : 40) }];
    const chat = { model: 'gpt-4o-mini', messages, stream };
    await timed('gateway', `${url}/gateway/openai/v1/chat/completions`, run.token, chat);
  }
  const proposal = { idempotency_key: randomUUID(), tool: 'slow', arguments: {} };
  let action = await api(`/runs/${run.id}/actions`, backend, proposal);
  await api('/actions?state=pending&limit=20', approver);
  await api(`/actions/${action.id}/decision`, approver, { decision: 'approve', hash: action.hash });
  while (action.state !== 'succeeded') {
    await sleep(600);
    action = await api(`/actions/${action.id}`, backend);
    assert.ok(['approved', 'executing', 'succeeded'].includes(action.state), action.state);
  }
  await api(`/runs/${run.id}/finish`, backend, { status: 'succeeded' });
  await api(`/events?run_id=${run.id}`, approver);
}

/** The baseline server's durable transactions, on a cluster of its own, meet the same noise as Bursar's. */
const reference = () =>
  pairs.cycles((route, body) => timed('reference', baselineUrl + route, '', body), { agent: 'a' });

async function liveMb() {
  fs.rmSync(heapFile, { force: true });
  process.kill(pid, 'SIGUSR2');
  while (!fs.statSync(heapFile, { throwIfNoEntry: false })?.size) await sleep(20);
  return Number(fs.readFileSync(heapFile, 'utf8')) / 2 ** 20;
}

const rows = {};
const seconds = (MINUTES * 60) / INTERVALS;
for (let interval = 1; interval <= INTERVALS; interval++) {
  times = { write: [], read: [], gateway: [], reference: [] };
  const cpuBeforeMs = cpuMs(pid);
  await Promise.all([
    arrive(RUNS_PER_SECOND, seconds, (_dueMs, index) => oneRun(tenants[index % TENANTS])),
    arrive(REFERENCES_PER_SECOND, seconds, reference),
  ]);
  const all = [...times.write, ...times.read, ...times.gateway];
  const ratio = (kind) => rounded(median(times[kind]) / median(times.reference), 2);
  const minute = `minute ${rounded((interval * seconds) / 60, 1)}`;
  rows[minute] = {
    calls: all.length,
    'CPU ms/call': rounded((cpuMs(pid) - cpuBeforeMs) / all.length, 2),
    'resident MB': rounded(residentMb(pid)),
    'live MB': rounded(await liveMb(), 1),
    'median ms': rounded(median(all), 1),
    'p99 ms': rounded(percentile(all, 0.99)),
    'reference ms': rounded(median(times.reference), 1),
    'write ratio': ratio('write'),
    'read ratio': ratio('read'),
    'gateway ratio': ratio('gateway'),
  };
  console.error(minute, JSON.stringify(rows[minute]));
}
console.table(rows);
fs.rmSync(heapFile);
process.exit(0);
