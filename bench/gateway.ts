// npm run bench gateway: what the model gateway adds to calling a loopback upstream directly.
import assert from 'node:assert/strict';
import { request } from 'undici';
import { deploy, startServer } from './deployment.ts';
import { median } from './load.ts';
import { residentMb } from './open-loop.ts';

const STREAMS = 500;

const upstream = await startServer(['bench/upstream.mjs']);
const deployment = await deploy({ BURSAR_OPENAI_URL: upstream.url, BURSAR_OPENAI_KEY: 'mock-key' });
await deployment.admin.createTenant({ id: 'bench' });
const backend = deployment.backendOf('bench');
const { token: serviceKey } = await deployment.admin.createKey({ tenant: 'bench', kind: 'service' });
const run = await backend.startRun({ agent: 'bench', limits: { model_calls: null } });
const gatewayUrl = `${deployment.urls[0]}/gateway/openai/v1/chat/completions`;

/** The time to the first byte of the answer's body. */
async function post(url, token, body) {
  const startMs = performance.now();
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const answer = await request(url, { method: 'POST', headers, body });
  let firstByteMs;
  for await (const _chunk of answer.body) firstByteMs ??= performance.now() - startMs;
  assert.ok(answer.statusCode < 300, `${url} answered ${answer.statusCode}`);
  return firstByteMs;
}

function reserve() {
  const call = { idempotency_key: crypto.randomUUID(), model: 'gpt-4o-mini', input_tokens: 10, max_output_tokens: 5 };
  return post(`${deployment.urls[0]}/api/v1/runs/${run.id}/reservations`, serviceKey, JSON.stringify(call));
}

function chat(bytes, rest) {
  const message = { role: 'user', content: 'The lamp arrived broken. '.repeat(40) };
  return JSON.stringify({ model: 'gpt-4o-mini', messages: Array(bytes / 1000).fill(message), ...rest });
}

const rows = {};
for (const [name, body, count] of [
  ['1 kB', chat(1e3), 2000],
  ['1 kB, streamed', chat(1e3, { stream: true }), 2000],
  ['1 MB', chat(1e6), 100],
  ['4 MB', chat(4e6), 40],
  ['16 MB', chat(16e6), 16],
]) {
  const rounds = [];
  for (let round = 0; round < count; round++) {
    const directMs = await post(upstream.url, 'mock-key', body);
    rounds.push([(await post(gatewayUrl, run.token, body)) - directMs, await reserve()]);
  }
  // The first half only warms up.
  const [addedMs, reserveMs] = [0, 1].map((index) => median(rounds.slice(count / 2).map((round) => round[index])));
  const figures = Object.entries({ 'added ms': addedMs, 'reservation ms': reserveMs, ratio: addedMs / reserveMs });
  rows[name] = Object.fromEntries(figures.map(([key, value]) => [key, +value.toFixed(2)]));
}
console.table(rows);

// On the other process, whose memory the large requests have not grown.
const streaming = await backend.startRun({ agent: 'bench', limits: { model_calls: null } });
const stream = () =>
  post(gatewayUrl.replace(...deployment.urls), streaming.token, chat(1e4, { stream: true, user: 'slow' }));
const idleMb = residentMb(deployment.pids[1]);
let peakMb = idleMb;
const sampling = setInterval(() => (peakMb = Math.max(peakMb, residentMb(deployment.pids[1]))), 200);
await Promise.all(Array.from({ length: STREAMS }, stream));
clearInterval(sampling);
assert.equal((await backend.getRun({ run_id: streaming.id })).settled.model_calls, STREAMS);
console.log(`${STREAMS} streams at once: ${Math.round(peakMb - idleMb)} MB above ${Math.round(idleMb)} MB when idle`);
process.exit(0);
