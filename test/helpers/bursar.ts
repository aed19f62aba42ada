import { afterAll, beforeAll, inject } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { createBursar } from '../../src/index.ts';
import { createServer } from '../../src/server/server.ts';
import { newDatabase } from './databases.ts';
import { ADMIN_TOKEN, SECRET, createTenant } from './tenants.ts';

export const MINUTE = 60;
export const HOUR = 60 * MINUTE;

/**
 * Starts Bursar in this process, behind the project's door. Its clock stands still and its worker is off:
 * a test moves time with `advance`, and lets background work happen with `drain`.
 */
export async function startBursar(options = {}) {
  let nowMs = Date.parse('2027-03-01T12:00:00Z');
  const log = [];
  const database = options.database ?? (await newDatabase());
  const runtime = await createBursar({
    ...database,
    adminToken: ADMIN_TOKEN,
    secret: SECRET,
    worker: false,
    clock: () => nowMs,
    log: { level: 'debug', destination: { write: (line) => log.push(line) } },
    ...options,
  });
  const server = await createServer(runtime, options.server);
  const url = await server.listen({ host: '127.0.0.1', port: options.port ?? 0 });
  const as = (token, tenant) =>
    inject('door') === 'http' ? createClient({ url, token, tenant, retries: 0 }) : runtime.as(token, tenant);
  return {
    database,
    runtime,
    url,
    log,
    as,
    admin: as(ADMIN_TOKEN),
    /** As the database's owner. */
    sql: runtime.internals.sql,
    tenant: (settings) => createTenant(as, settings),
    drain: () => runtime.drain(),
    setTime: (time) => (nowMs = Date.parse(time)),
    advance: (seconds) => (nowMs += seconds * 1000),
    async close() {
      await server.close();
      await runtime.close();
    },
  };
}

/** One Bursar for the enclosing suite. Tests keep apart by making a tenant each. */
export function useBursar(options) {
  const bursar = {};
  beforeAll(async () => void Object.assign(bursar, await startBursar(options)));
  afterAll(() => bursar.close?.());
  return bursar;
}
