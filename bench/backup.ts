// npm run bench backup [calls]: backup, restore and rekey through the command, beside pg_dump and pg_restore.
import { execFile } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { createBursar } from '../dist/index.js';
import { findPostgres } from '../test/helpers/programs.ts';
import { adminToken, newDatabase, secret } from './deployment.ts';

const CALLS = Number(process.argv[2] ?? 20_000);
const TENANTS = 10;
const AT_ONCE = 200;

const databaseUrl = await newDatabase();
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-bench-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));
const newSecret = randomBytes(24).toString('hex');
// The first start gives the database its key.
await (await createBursar({ databaseUrl, secret, worker: false })).close();
const runtime = await createBursar({ databaseUrl, adminToken, secret: newSecret, oldSecret: secret, worker: false });
const { admin, internals } = runtime;

async function addTenant(tenant) {
  await admin.createTenant({ id: tenant });
  const limits = { tool_calls: null, active_seconds: null };
  await admin.putPolicy({
    tenant,
    limits,
    tools: { lookup: { decision: 'allow', schema: { type: 'object', properties: { text: {} } } } },
  });
  const backend = runtime.as((await admin.createKey({ tenant, kind: 'service' })).token);
  const { id: run_id } = await backend.startRun({ agent: 'bench' });
  return async () => {
    const call = { tool: 'lookup', arguments: { text: 'x'.repeat(500) }, claim: true };
    const { id, attempt } = await backend.propose({ run_id, idempotency_key: randomUUID(), ...call });
    await backend.reportOutcome({ action_id: id, attempt, outcome: 'succeeded', result: { status: 'shipped' } });
  };
}

const callers = await Promise.all(Array.from({ length: TENANTS }, (_, index) => addTenant(`tenant${index}`)));
for (let made = 0; made < CALLS; made += AT_ONCE) {
  await Promise.all(Array.from({ length: AT_ONCE }, (_, index) => callers[index % TENANTS]()));
}
const [size] = await internals.sql(`
  analyze;
  select pg_size_pretty(pg_database_size(current_database())) as database,
    (select count(*) from bursar.agent_events) as events, (select count(*) from bursar.payloads) as payloads`);
console.log(size);

const REPORT_MEMORY =
  'data:text/javascript,process.on("exit", () => console.log("peak", process.resourceUsage().maxRSS))';

async function time(program, args, variables) {
  const beganMs = Date.now();
  const env = { DATABASE_URL: databaseUrl, BURSAR_SECRET: secret, ...variables };
  const { stdout } = await promisify(execFile)(program, args, { env });
  const peakKb = /peak (\d+)/.exec(stdout)?.[1];
  return { seconds: (Date.now() - beganMs) / 1000, 'peak MB': peakKb ? Math.round(peakKb / 1024) : '-' };
}

const bursar = (args, variables) =>
  time(process.execPath, ['--import', REPORT_MEMORY, 'dist/cli/main.js', ...args], variables);
const postgres = (program, ...args) => time(path.join(findPostgres(), program), args);

async function emptyDatabase(name) {
  await internals.sql(`create database ${name}`);
  return databaseUrl.replace(/postgres$/, name);
}

/** One caller keeps going while the key changes. A refused call would end the benchmark. */
async function rekeyUnderLoad() {
  let [figures, calls, slowestMs] = [undefined, 0, 0];
  const calling = async () => {
    for (; figures === undefined; calls++) {
      const beganMs = Date.now();
      await callers[calls % TENANTS]();
      slowestMs = Math.max(slowestMs, Date.now() - beganMs);
    }
  };
  const rekeying = bursar(['rekey'], { BURSAR_SECRET: newSecret, BURSAR_OLD_SECRET: secret });
  await Promise.all([calling(), rekeying.then((result) => (figures = result))]);
  console.log(`During the rekey: ${calls} tool calls, the slowest ${slowestMs} ms.`);
  return figures;
}

const [ours, theirs] = [path.join(folder, 'backup'), path.join(folder, 'dump')];
const megabytes = (file) => ({ 'file MB': Math.round(fs.statSync(file).size / 1e6) });
console.table({
  'bursar backup': { ...(await bursar(['backup', ours])), ...megabytes(ours) },
  pg_dump: { ...(await postgres('pg_dump', '-Fc', '-f', theirs, databaseUrl)), ...megabytes(theirs) },
  'bursar restore': await bursar(['restore', ours], { DATABASE_URL: await emptyDatabase('ours') }),
  pg_restore: await postgres('pg_restore', '-d', await emptyDatabase('theirs'), theirs),
  'bursar rekey': await rekeyUnderLoad(),
});
await runtime.close();
process.exit();
