// The first step: limits on each run's model calls, with no server, no policy file and no change to tools.
import { z } from 'zod';
import type { Bursar } from '../api/operations.ts';
import { Limits, Policy } from '../api/policy.ts';
import { BursarError, type FieldError } from '../api/problem.ts';
import { implementBursar } from '../api/routes.ts';
import { Name, Usd } from '../api/values.ts';
import { digest } from '../core/hashing.ts';
import { fieldErrors } from '../core/validation.ts';
import { type LocalBursar, type LocalConnection, localFolder, openLocal } from './local.ts';

const Options = Limits.extend({
  prices: Policy.shape.prices,
  hostedTools: z.record(Name, Usd).optional(),
  dataDir: z.string().min(1).optional(),
});

export interface ModelsOnlyOptions extends Limits {
  /** Dollars per million tokens, for models that the built-in list lacks. */
  prices?: Policy['prices'];
  /** The most that one call costs, in dollars, for hosted tools other than `web_search` and `file_search`. */
  hostedTools?: Record<string, string> | undefined;
  /** The default is `BURSAR_DATA_DIR`, or else the user's data folder. */
  dataDir?: string | undefined;
}

/** Options for an adapter. */
export interface ModelsOnly {
  bursar: Bursar;
  limits: Limits;
  modelsOnly: true;
}

interface Opened {
  databases: Map<string, Promise<LocalBursar>>;
  connections: Map<string, Promise<LocalConnection>>;
}

// On the global object, so that a dev server that loads this module again finds the database that it has open.
const opened = ((globalThis as Record<symbol, Opened | undefined>)[Symbol.for('bursar.modelsOnly')] ??= {
  databases: new Map(),
  connections: new Map(),
});

/** A failure is forgotten, so that the next call tries again. */
function once<Value>(known: Map<string, Promise<Value>>, key: string, make: () => Promise<Value>): Promise<Value> {
  let making = known.get(key);
  if (!making) {
    known.set(key, (making = make()));
    making.catch(() => known.delete(key));
  }
  return making;
}

/** After such a reload, the open database still throws the earlier module's class. */
function rethrowAsOurs(error: BursarError): never {
  throw error.name === 'BursarError' && !((error as Error) instanceof BursarError)
    ? new BursarError(error.problem)
    : error;
}

function policyFor({ retries = null, prices = {}, hostedTools = {} }: ModelsOnlyOptions): Policy {
  const tools: Policy['tools'] = { web_search: { decision: 'allow' }, file_search: { decision: 'allow' } };
  for (const [name, usd] of Object.entries(hostedTools)) tools[name] = { decision: 'allow', usd };
  // A child run draws on its parent's other limits, but counts retries against its own.
  return { limits: { retries }, tools, prices };
}

/** What the options come to: the database to open, the policy to connect with, and each run's limits. */
export interface LocalPlan {
  folder: string;
  policy: Policy;
  limits: Limits;
}

/** Returns the mistakes, if the options have any. */
export function planModelsOnly(options: unknown): LocalPlan | FieldError[] {
  const { data, error } = Options.safeParse(options);
  if (error) return fieldErrors(error);
  const { prices: _prices, hostedTools: _hostedTools, dataDir, ...limits } = data;
  return { folder: localFolder(dataDir), policy: policyFor(data), limits };
}

export const namesNoLimit = ({ limits }: LocalPlan): boolean =>
  Object.values(limits).every((limit) => limit === undefined || limit === null);

/** Limits each run on an embedded database, which opens on first use and needs no closing. */
export function modelsOnly(options: ModelsOnlyOptions): ModelsOnly {
  const plan = planModelsOnly(options ?? {});
  if (Array.isArray(plan)) {
    const flaws = plan.map(({ field, message }) => `${field === 'body' ? 'options' : field}: ${message}`);
    throw new TypeError(`modelsOnly: ${flaws.join('; ')}.`);
  }
  if (namesNoLimit(plan)) throw new TypeError("modelsOnly: name at least one limit, such as { usd: '0.50' }.");
  const { folder, policy, limits } = plan;
  const key = digest({ folder, policy });
  const connect = async (): Promise<LocalConnection> =>
    (await once(opened.databases, folder, () => openLocal({ folder }))).connect(policy);
  const bursar = implementBursar(async (name, request) => {
    const connection = await once(opened.connections, key, connect);
    return connection.bursar[name](request as never).catch(rethrowAsOurs);
  });
  return { bursar, limits, modelsOnly: true };
}
