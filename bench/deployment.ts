// Servers and tenants for the benchmarks, all on loopback.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import pg from 'pg';
import { createClient } from '../dist/client/index.js';
import { createBursar } from '../dist/index.js';
import { findPostgres, startPostgres } from '../test/helpers/programs.ts';

export const [adminToken, secret] = [randomBytes(24).toString('hex'), randomBytes(24).toString('hex')];
const stops = [];
process.on('exit', () => stops.toReversed().forEach((stop) => stop()));
process.on('SIGINT', () => process.exit(130));

export async function newDatabase() {
  const bin = findPostgres();
  if (!bin) throw new Error('The benchmarks need PostgreSQL: put pg_config or initdb on PATH.');
  const cluster = await startPostgres(bin);
  stops.push(() => cluster.stop());
  return cluster.url;
}

export async function startServer(args, variables) {
  const env = {
    ...process.env,
    PORT: '0',
    HOST: '127.0.0.1',
    ...variables,
    BURSAR_ADMIN_TOKEN: adminToken,
    BURSAR_SECRET: secret,
  };
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  stops.push(() => child.kill('SIGKILL'));
  return { url: /http:\S+/.exec(await once(child.stdout, 'data'))[0], pid: child.pid };
}

export async function runSql(databaseUrl, statements) {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  await client.query(statements).finally(() => client.end());
}

export const startBaseline = async () =>
  (await startServer(['bench/baseline.mjs'], { DATABASE_URL: await newDatabase() })).url;

const POLICY = {
  limits: { usd: '1000', tool_calls: null, active_seconds: null },
  tools: {
    lookup: {
      decision: 'allow',
      usd: '0.000007',
      schema: { type: 'object', properties: { order_id: { type: 'string' } } },
    },
  },
};

/** A cluster of its own, and two Bursar processes on it. */
export async function deploy(variables, serveFlags = []) {
  const databaseUrl = await newDatabase();
  const serve = () =>
    startServer(['dist/cli/main.js', 'serve', ...serveFlags], { DATABASE_URL: databaseUrl, ...variables });
  const servers = [await serve(), await serve()];
  const urls = servers.map(({ url }) => url);
  const admin = createClient({ url: urls[0], token: adminToken });
  const roomy = { unit: 'usd', limit: '1000', window: 'total' };
  await admin.putDefaultPolicy(POLICY);
  await admin.putDefaultBudget({ ...roomy, name: 'daily', window: 'day' });
  await admin.putDefaultBudget({ ...roomy, name: 'workspace', match: { workspace: 'w' } });
  const { token } = await admin.createPlatformKey();
  const backendOf = (tenant) => createClient({ url: urls[0], token, tenant });

  return {
    urls,
    pids: servers.map(({ pid }) => pid),
    admin,
    backendOf,
    /** The library, on the same database. */
    library: () => createBursar({ databaseUrl, adminToken, secret, worker: false }),
    /** A new tenant, with a caller for each of its runs. A third budget is the run's own, or the agent's on Cycles. */
    async addTenant(tenant, runs, pair) {
      await admin.createTenant({ id: tenant });
      if (pair === 'cycles') await admin.putBudget({ ...roomy, tenant, name: 'agents', each: 'agent' });
      const start = async (_, index) => {
        const agent = `agent${index}`;
        return {
          token,
          tenant,
          agent,
          runId: (await backendOf(tenant).startRun({ agent, labels: { workspace: 'w' } })).id,
        };
      };
      return Promise.all(Array.from({ length: runs }, start));
    },
    books: async (tenant) => (await backendOf(tenant).listBudgets()).items.find(({ name }) => name === 'workspace'),
    sql: (statements) => runSql(databaseUrl, statements),
  };
}
