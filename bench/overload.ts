// npm run bench overload [words]: offers one tenant ten times what the server can do, beside a quiet tenant. Needs Linux.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '../dist/client/index.js';
import { adminToken, newDatabase, runSql, startServer } from './deployment.ts';
import { CLIENTS, median } from './load.ts';
import { arrive, percentile, residentMb, rounded } from './open-loop.ts';

const [FACTOR, SECONDS, QUIET_PER_SECOND] = [10, 10, 20];
/** Above the 5,000 calls that a tenant may have queued, so that it is the server that sheds. */
const CONNECTIONS = 7000;
const POLICY = {
  limits: { usd: '1000', tool_calls: null, active_seconds: null },
  tools: { upload: { decision: 'allow', schema: { type: 'object' } }, slow: { decision: 'approve', role: 'finance' } },
};

/** Bare sockets, opened beforehand. A call resolves to its status, or to 0 if every connection was in use. */
async function openConnections(url, count) {
  const idle = [];
  async function open() {
    const socket = net.connect({ host: '127.0.0.1', port: new URL(url).port, noDelay: true });
    await once(socket, 'connect');
    let [status, leftBytes] = [0, 0];
    const connection = { socket };
    socket.on('data', (bytes) => {
      if (leftBytes === 0) {
        const head = bytes.toString('latin1', 0, bytes.indexOf('\r\n\r\n') + 4);
        [status, leftBytes] = [Number(head.slice(9, 12)), head.length + Number(/content-length: (\d+)/.exec(head)[1])];
        connection.isClosing = head.includes('connection: close');
      }
      leftBytes -= bytes.length;
      if (leftBytes > 0) return;
      if (connection.isClosing) void open();
      else socket.write('', () => idle.push(connection));
      connection.answer(status);
    });
    socket.on('error', (error) => assert.ok(connection.isClosing, error));
    idle.push(connection);
  }
  while (idle.length < count) await Promise.all(Array.from({ length: 100 }, open));
  return ({ path, token, body }) => {
    const connection = idle.pop();
    if (!connection) return Promise.resolve(0);
    const parts = body ?? [];
    const length = parts.reduce((sum, part) => sum + part.length, 0);
    const content = body ? `content-type: application/json\r\ncontent-length: ${length}\r\n` : '';
    const head = `${body ? 'POST' : 'GET'} /api/v1${path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer ${token}\r\n`;
    connection.socket.cork();
    for (const part of [`${head}${content}\r\n`, ...parts]) connection.socket.write(part);
    connection.socket.uncork();
    return new Promise((resolve) => (connection.answer = resolve));
  };
}

async function start(variables) {
  const databaseUrl = await newDatabase();
  const serve = ['dist/cli/main.js', 'serve', '-c', 'bench/slow-tool.config.mjs'];
  const { url, pid } = await startServer(serve, { DATABASE_URL: databaseUrl, ...variables });
  const admin = createClient({ url, token: adminToken });
  async function addTenant(tenant) {
    await admin.createTenant({ id: tenant });
    await admin.putPolicy({ tenant, ...POLICY });
    await admin.putMember({ tenant, member: 'approver', roles: ['finance'] });
    const { token } = await admin.createKey({ tenant, kind: 'service' });
    const member = await admin.createKey({ tenant, kind: 'member', member: 'approver' });
    const [backend, approver] = [token, member.token].map((key) => createClient({ url, token: key }));
    return { token, backend, approver, runId: (await backend.startRun({ agent: 'bench' })).id };
  }
  return { url, pid, databaseUrl, busy: await addTenant('busy'), quiet: await addTenant('quiet') };
}

const MEGABYTE = Buffer.alloc(1e6, 'x');
const reserve = ({ token, runId }) => ({
  path: `/runs/${runId}/reservations`,
  token,
  body: [`{"idempotency_key":"${randomUUID()}","usd":"0.000001"}`],
});
const upload = ({ token, runId }) => ({
  path: `/runs/${runId}/actions`,
  token,
  body: [`{"idempotency_key":"${randomUUID()}","tool":"upload","arguments":{},"facts":{"text":"`, MEGABYTE, '"}}'],
});
const readRun = ({ token, runId }) => ({ path: `/runs/${runId}`, token });
const readEvents = ({ token }) => ({ path: '/events?limit=100', token });
const withBadToken = (tenant) => ({ ...reserve(tenant), token: `bursar_service.busy.${randomUUID()}` });

// No generator on the same machine can offer ten times the writer's full speed, so one case slows the database.
const SLOW_DATABASE = `
  create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.01); return new; end';
  create trigger slow before insert on bursar.agent_usage for each row execute function slow()`;

/** `beside` is the quiet caller's call, which is the other tenant's unless it says otherwise. */
const CASES = {
  'writes, slow database': { call: reserve, sql: SLOW_DATABASE },
  reads: { call: readEvents, beside: ({ quiet }) => readRun(quiet) },
  '1 MB bodies': { call: upload, clients: 8 },
  'rate limit': { call: reserve, capacity: 100, variables: { BURSAR_RATE_LIMIT: '100' } },
  'bad tokens': {
    call: withBadToken,
    capacity: 100,
    variables: { BURSAR_RATE_LIMIT: '100' },
    beside: ({ busy }) => reserve(busy),
  },
  'writes, full speed': { call: reserve, maxPerSecond: 30_000 },
};

async function offer(send, makeCall, perSecond, seconds) {
  const seen = { served: [], refused: [], unsent: 0, startMs: performance.now() };
  await arrive(perSecond, seconds, async (dueMs) => {
    const status = await send(makeCall());
    assert.ok([0, 200, 201, 401, 429, 503].includes(status), `answered ${status}`);
    if (status === 0) seen.unsent += 1;
    else seen[status < 300 ? 'served' : 'refused'].push(performance.now() - dueMs);
  });
  return { ...seen, seconds: (performance.now() - seen.startMs) / 1000 };
}

async function capacityOf(send, makeCall, clients) {
  const startMs = performance.now();
  let served = 0;
  const loop = async () => {
    while (performance.now() - startMs < 2000) if ((await send(makeCall())) < 300) served += 1;
  };
  await Promise.all(Array.from({ length: clients }, loop));
  return (served * 1000) / (performance.now() - startMs);
}

async function overload({ call, beside = ({ quiet }) => reserve(quiet), clients = CLIENTS, ...given }) {
  const server = await start(given.variables);
  const [busyCall, quietCall] = [() => call(server.busy), () => beside(server)];
  const [sendQuiet, send] = [await openConnections(server.url, 200), await openConnections(server.url, CONNECTIONS)];
  await offer(send, () => reserve(server.busy), 400, 1);
  if (given.sql) await runSql(server.databaseUrl, given.sql);
  if (!given.capacity) await capacityOf(send, busyCall, clients);
  const capacity = given.capacity ?? (await capacityOf(send, busyCall, clients));
  const before = await offer(sendQuiet, quietCall, QUIET_PER_SECOND, 2);

  let peakMb = 0;
  const sampling = setInterval(() => (peakMb = Math.max(peakMb, residentMb(server.pid))), 500);
  const [busy, quiet] = await Promise.all([
    offer(send, busyCall, Math.min(FACTOR * capacity, given.maxPerSecond ?? Infinity), SECONDS),
    offer(sendQuiet, quietCall, Math.min(QUIET_PER_SECOND, capacity / 10), SECONDS),
  ]);
  clearInterval(sampling);
  await sleep(1000);
  const after = await offer(send, () => reserve(server.busy), QUIET_PER_SECOND, 2);
  process.kill(server.pid, 'SIGKILL');
  return {
    'capacity/s': rounded(capacity),
    'sent, x capacity': rounded((busy.served.length + busy.refused.length) / SECONDS / capacity, 1),
    'served, x capacity': rounded(busy.served.length / busy.seconds / capacity, 2),
    'served, median ms': rounded(median(busy.served)),
    'refused, median ms': rounded(median(busy.refused)),
    'quiet before, ms': rounded(median(before.served), 1),
    'quiet, median ms': rounded(median(quiet.served)),
    'quiet, p99 ms': rounded(percentile(quiet.served, 0.99)),
    'quiet failed': quiet.refused.length + quiet.unsent,
    'peak MB': rounded(peakMb),
    'drained, s': rounded(busy.seconds - SECONDS, 1),
    'after, ms': rounded(median(after.served), 1),
    'after failed': after.refused.length + after.unsent,
  };
}

/** Approves an action whose provider takes 200 ms, and returns a way to learn how long it waited to start. */
async function approve({ backend, approver }) {
  const { id: run_id } = await backend.startRun({ agent: 'bench' });
  const { id: action_id, hash } = await backend.propose({ run_id, tool: 'slow', arguments: {} });
  const approvedAtMs = Date.now();
  await approver.decide({ action_id, hash, decision: 'approve' });
  return async () => {
    for (; ; await sleep(200)) {
      const { result } = await backend.getAction({ action_id });
      if (result) return result.startedAtMs - approvedAtMs;
    }
  };
}

/** Two places do 10 of these actions a second. */
async function jobBacklog() {
  const { busy, quiet } = await start({ BURSAR_CONCURRENCY: '2' });
  const [waitsMs, backlog] = [[], []];
  await arrive(FACTOR * 10, 2, async () => backlog.push(await approve(busy)));
  await arrive(2, 5, async () => waitsMs.push(await (await approve(quiet))()));
  return {
    'quiet starts, median ms': median(waitsMs),
    'quiet starts, slowest ms': Math.max(...waitsMs),
    "busy tenant's last starts, ms": await backlog.at(-1)(),
  };
}

const isWanted = (name) => process.argv.slice(2).every((word) => name.includes(word));
const columns = {};
for (const [name, settings] of Object.entries(CASES)) {
  if (!isWanted(name)) continue;
  const figures = await overload(settings);
  console.error(name, JSON.stringify(figures));
  for (const [figure, value] of Object.entries(figures)) (columns[figure] ??= {})[name] = value;
}
console.table(columns);
if (isWanted('jobs')) console.table({ jobs: await jobBacklog() });
process.exit(0);
