// A Bursar that needs no set-up: an embedded database in the user's data folder, with no limits of its own.
import fs from 'node:fs';
import path from 'node:path';
import envPaths from 'env-paths';
import type { Bursar } from '../api/operations.ts';
import type { Limits, Policy } from '../api/policy.ts';
import { digest } from '../core/hashing.ts';
import { BUILT_IN_LIMITS } from '../core/policy.ts';
import { NO_JOBS } from '../store/job-queue.ts';
import type { BursarOptions, BursarRuntime } from './create-bursar.ts';
import type { OpenDatabase } from './open.ts';

const SWEEP_INTERVAL_MS = 5000;

const NO_LIMITS: Limits = Object.fromEntries(Object.keys(BUILT_IN_LIMITS).map((name) => [name, null]));

export interface LocalOptions extends Pick<BursarOptions, 'clock'> {
  /** Holds the numbered databases. The default is `localFolder()`. */
  folder?: string | undefined;
}

export interface LocalConnection {
  tenant: string;
  /** The tenant's service key. */
  token: string;
  bursar: Bursar;
}

export interface LocalBursar {
  /** It runs no tools, hosts no agents and sends no notifications. Closing it is optional. */
  runtime: BursarRuntime;
  /** Each distinct policy has a tenant of its own, in which only the limits that it or a run names apply. */
  connect(policy: Policy): Promise<LocalConnection>;
}

/** Under a name of its own, so that a server can keep its database in the same data folder. */
export const localFolder = (dataDir?: string): string =>
  path.resolve(dataDir ?? (process.env.BURSAR_DATA_DIR || envPaths('bursar', { suffix: '' }).data), 'local');

/** An embedded database serves one process, so each takes the first that is free. */
async function openFirstFree(parent: string): Promise<{ database: OpenDatabase; folder: string }> {
  const { FolderInUse, openEmbedded } = await import('../store/embedded.ts');
  for (let number = 1; ; number++) {
    const folder = path.join(parent, String(number));
    try {
      return { database: await openEmbedded(folder), folder };
    } catch (error) {
      if (error instanceof FolderInUse) continue;
      const advice = 'Set dataDir or BURSAR_DATA_DIR to use another folder.';
      throw new Error(`Bursar cannot open its database in ${folder}: ${(error as Error).message}. ${advice}`, {
        cause: error,
      });
    }
  }
}

async function connect(runtime: BursarRuntime, policy: Policy): Promise<LocalConnection> {
  const tenant = `local-${digest(policy).slice(0, 32)}`;
  const admin = runtime.internals.dispatcher.adminIn(tenant);
  // A repeat gets the first answer, so later starts add no key.
  const once = { idempotency_key: 'local' };
  await admin.createTenant({ id: tenant, ...once });
  if ((await admin.getPolicy()).version === 1) {
    await admin.putPolicy({ ...policy, tenant, limits: { ...NO_LIMITS, ...policy.limits } });
  }
  const { token } = await admin.createKey({ tenant, kind: 'service', ...once });
  return { tenant, token, bursar: runtime.as(token) };
}

/** Nothing that it starts keeps the process alive, and it logs to a file in its folder. */
export async function openLocal({ folder: parent = localFolder(), clock }: LocalOptions = {}): Promise<LocalBursar> {
  // The runtime loads while the database's WebAssembly is read and compiled.
  const [{ database, folder }, { startOn }] = await Promise.all([openFirstFree(parent), import('./create-bursar.ts')]);
  const destination = { write: (line: string) => fs.appendFileSync(path.join(folder, 'bursar.log'), line) };
  const runtime = await startOn(database, { worker: false, clock, log: { destination } }, NO_JOBS);
  for (const { name } of (await runtime.admin.listDefaultBudgets()).items) {
    await runtime.admin.deleteDefaultBudget({ name });
  }
  // Also at once, since a short script may be the only one to find the holds that a killed process left.
  await runtime.drain();
  const sweeps = setInterval(() => void runtime.drain(), SWEEP_INTERVAL_MS).unref();
  const close = (): Promise<void> => {
    clearInterval(sweeps);
    return runtime.close();
  };
  return { runtime: { ...runtime, close }, connect: (policy) => connect(runtime, policy) };
}
