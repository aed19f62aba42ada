import { randomUUID } from 'node:crypto';
import { BursarError } from '../../src/index.ts';
import { unique } from './databases.ts';

export const ADMIN_TOKEN = 'test-admin-token-0123456789abcdef0123456789';
export const SECRET = 'test-secret-0123456789abcdef0123456789abcdef';

export const key = () => ({ idempotency_key: randomUUID() });

export const POLICY = {
  tools: {
    lookup_order: {
      decision: 'allow',
      usd: '0.001',
      schema: { type: 'object', properties: { order_id: { type: 'string' } }, required: ['order_id'] },
    },
    refund: {
      decision: 'approve',
      role: 'finance',
      usd: '0.01',
      risk_points: 10,
      unique_by: ['payment_id'],
      money: { amount: 'amount_minor', currency: 'currency' },
      schema: {
        type: 'object',
        properties: {
          payment_id: { type: 'string' },
          amount_minor: { type: 'integer', minimum: 1, maximum: 5000 },
          currency: { const: 'USD' },
          reason: { type: 'string' },
        },
        required: ['payment_id', 'amount_minor', 'currency', 'reason'],
      },
    },
  },
  prices: { 'house-model': { input: '1', output: '5', cache_read: '0.1' } },
};

export const REFUND = { payment_id: 'pay_1', amount_minor: 1000, currency: 'USD', reason: 'arrived broken' };

/** POLICY with changes to its refund tool. */
export const withRefund = (changes) => ({
  ...POLICY,
  tools: { ...POLICY.tools, refund: { ...POLICY.tools.refund, ...changes } },
});

const MEMBERS = {
  operator: ['operator', 'finance'],
  finance: ['finance', 'support'],
  finance2: ['finance'],
  owner: ['admin'],
  viewer: [],
};

/** A new tenant with a service key and a key for each of MEMBERS. `as` turns a token into a `Bursar`. */
export async function createTenant(as, { policy = POLICY, time_zone } = {}) {
  const admin = as(ADMIN_TOKEN);
  const id = unique('tenant');
  await admin.createTenant({ id, time_zone });
  const tokens = { service: (await admin.createKey({ tenant: id, kind: 'service' })).token };
  for (const [member, roles] of Object.entries(MEMBERS)) {
    await admin.putMember({ tenant: id, member, roles });
    tokens[member] = (await admin.createKey({ tenant: id, kind: 'member', member })).token;
  }
  const tenant = {
    id,
    tokens,
    ...Object.fromEntries(Object.entries(tokens).map(([holder, token]) => [holder, as(token)])),
    putPolicy: (document) => admin.putPolicy({ tenant: id, ...document }),
    putBudget: (name, budget) => admin.putBudget({ tenant: id, name, unit: 'usd', window: 'day', ...budget }),
    setRoles: (member, roles) => admin.putMember({ tenant: id, member, roles }),
    budget: async (name = 'daily') => (await tenant.service.listBudgets()).items.find((item) => item.name === name),
    startRun: (options) => tenant.service.startRun({ agent: 'billing', user: 'operator', ...options }),
    run: (run) => tenant.service.getRun({ run_id: run.id }),
    reserve: (run, request) => tenant.service.reserve({ run_id: run.id, ...key(), ...request }),
    propose: (run, args, request) =>
      tenant.service.propose({
        run_id: run.id,
        ...key(),
        tool: 'refund',
        arguments: { ...REFUND, ...args },
        ...request,
      }),
    decide: (action, decision = 'approve', by = 'finance') =>
      tenant[by].decide({ action_id: action.id, decision, hash: action.hash }),
    claim: (action, request) => tenant.service.claim({ action_id: action.id, ...key(), ...request }),
    report: (action, outcome, request) =>
      tenant.service.reportOutcome({ action_id: action.id, attempt: 1, outcome, ...request }),
    action: (action) => tenant.service.getAction({ action_id: action.id }),
    actions: async (filter) => (await tenant.service.listActions(filter)).items.reverse(),
    events: async (run) => (await tenant.service.listEvents({ run_id: run?.id, limit: 1000 })).items,
    /** A refund in a new run, approved and ready to claim. */
    async approvedRefund(runOptions, args) {
      const run = await tenant.startRun(runOptions);
      return { run, action: await tenant.decide(await tenant.propose(run, args)) };
    },
  };
  await tenant.putPolicy(policy);
  return tenant;
}

/** The problem that a call is refused with. Fails if it is not refused. */
export const refusal = (call) =>
  call.then(
    (answer) => Promise.reject(new Error(`expected a refusal, got ${JSON.stringify(answer)}`)),
    (error) => (error instanceof BursarError ? error.problem : Promise.reject(error)),
  );

/** Counts the calls that passed, as `ok`, and those refused, by code. */
export async function tally(calls) {
  const counts = {};
  for (const { status, reason } of await Promise.allSettled(calls)) {
    const name = status === 'fulfilled' ? 'ok' : (reason.code ?? String(reason));
    counts[name] = (counts[name] ?? 0) + 1;
  }
  return counts;
}
