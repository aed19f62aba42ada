// The callers: backends, approvers and an administrator. They note each write that Bursar acknowledged.
import { setTimeout as sleep } from 'node:timers/promises';
import { BursarError } from '../../src/api/problem.ts';
import { ADMIN_TOKEN, createTenant } from '../helpers/tenants.ts';
import { Arguments, TIMEOUT_SECONDS, TOOLS, askProvider } from './bursar.config.mjs';
import { chanceOf } from './chance.ts';

export const LIMITS = { teamUsd: '0.3', runUsd: '0.06' };
/** Enough runs to want more than their team's budget. */
const RUNS_PER_TEAM = 8;
/** The first tenant's approvals lapse during a fault. The others' cannot, so that expiry hides no lost job. */
const APPROVAL_SECONDS = [2, 86_400, 86_400];
const VERDICTS = [...Array(14).fill('approve'), 'relief', 'relief', 'relief', 'reject', 'withdraw', 'ignore'];

const BACKEND_FIELDS = {
  claim_seconds: TIMEOUT_SECONDS,
  schema: { type: 'object', properties: Object.fromEntries(Object.keys(Arguments.shape).map((name) => [name, {}])) },
};

const policyWith = (approval_seconds) => ({
  approval_seconds,
  limits: { usd: LIMITS.runUsd, active_seconds: null },
  tools: Object.fromEntries(
    TOOLS.map(({ name, runsIn, decision, idempotent }) => [
      name,
      { decision, role: 'finance', usd: '0.005', ...(runsIn === 'backend' && { idempotent, ...BACKEND_FIELDS }) },
    ]),
  ),
});

/** Undefined if Bursar says no. A call that it finds malformed is a mistake in the test. */
const unlessRefused = (call) =>
  call.catch((error) => {
    if (!(error instanceof BursarError) || ![402, 403, 409].includes(error.status)) throw error;
  });

export class Load {
  tenants = [];
  /** How many actions the callers have been told of. Hosted agents propose more. */
  proposed = 0;
  /** In the words of `factsOf` in checks.ts. */
  acknowledged = new Set();
  /** By `ref`: the call as its caller meant it. */
  intended = new Map();
  #seed;
  #workers;
  #providerUrl;

  constructor(seed, workers, providerUrl) {
    this.#seed = seed;
    this.#workers = workers;
    this.#providerUrl = providerUrl;
  }

  async createTenants() {
    const creating = APPROVAL_SECONDS.map(async (approvalSeconds, index) => {
      // A tenant whose calls stay with one worker is decided from that worker's memory.
      const as = (token) => this.#workers.as(token, index === 2 ? 0 : undefined);
      const tenant = await createTenant(as, { policy: policyWith(approvalSeconds) });
      await tenant.putBudget('daily', { limit: '100000' });
      await tenant.putBudget('teams', { limit: LIMITS.teamUsd, window: 'total', each: 'team' });
      return { ...tenant, approvalSeconds };
    });
    this.tenants = await Promise.all(creating);
  }

  async #noted(call, factOf) {
    const answer = await unlessRefused(call);
    if (answer) this.acknowledged.add(factOf(answer));
    return answer;
  }

  /** One run, from start to finish. What it tries follows from the seed and its number. */
  async run(number) {
    const chance = chanceOf(this.#seed, 'run', number);
    const tenant = this.tenants[number % this.tenants.length];
    const isHosted = chance.oneIn(4);
    const tools = TOOLS.filter(({ runsIn }) => !isHosted || runsIn === 'bursar');
    const calls = Array.from({ length: isHosted ? 2 : 8 }, (_, index) => {
      const ref = `${isHosted ? 'clerk' : 'caller'}-${number}-${index}`;
      const args = { ref, amount: chance.between(1, 5000), verdict: chance.pick(VERDICTS) };
      return this.intended.set(ref, { tool: chance.pick(tools), args }).get(ref);
    });
    const labels = { team: String(Math.floor(number / this.tenants.length / RUNS_PER_TEAM)) };
    const input = calls.map(({ tool, args }) => ({ tool: tool.name, arguments: args }));
    const starting = tenant.startRun({ labels, ...(isHosted && { agent: 'clerk', input }) });
    const run = await this.#noted(starting, ({ id }) => id);
    if (isHosted) return;

    const ended = ({ id, status }) => `${id} ${status}`;
    const cancel = () => this.#noted(tenant.service.cancelRun({ run_id: run.id }), ended);
    await Promise.all([
      chance.oneIn(15) && sleep(chance.between(0, 500)).then(cancel),
      this.#spend(tenant, run, chanceOf(this.#seed, 'spend', number)),
      ...calls.map((call) => this.#call(tenant, run, call, chanceOf(this.#seed, call.args.ref))),
    ]);
    await this.#noted(tenant.service.finishRun({ run_id: run.id, status: 'succeeded' }), ended);
  }

  async #spend(tenant, run, chance) {
    const hold = await this.#noted(tenant.reserve(run, { usd: '0.03', ttl_seconds: 10 }), ({ id }) => id);
    if (!hold || chance.oneIn(20)) return;
    const { release, settle } = tenant.service;
    const about = { reservation_id: hold.id };
    const ending = chance.oneIn(5) ? release(about) : settle({ ...about, usd: `0.0${chance.between(1, 3)}` });
    await this.#noted(ending, ({ id, state, usd }) => `${id} ${state} ${usd}`);
  }

  async #call(tenant, run, { tool, args }, chance) {
    const proposing = tenant.propose(run, {}, { tool: tool.name, arguments: args, claim: chance.oneIn(2) });
    let action = await this.#noted(proposing, ({ id, hash }) => `${id} ${hash}`);
    if (!action) return;
    this.proposed += 1;
    if (action.state === 'pending') await this.#decide(tenant, action);
    if (action.provider_key) return this.#execute(tenant, tool, action, action, chance);
    if (tool.runsIn === 'backend') {
      // It claims whatever the verdict was, and sometimes from two places at once.
      const claimants = Array.from({ length: chance.oneIn(5) ? 2 : 1 });
      return Promise.all(claimants.map(() => this.#claim(tenant, tool, action, chance)));
    }
    for (let looks = 0; looks < 2 && action.waiting; looks++)
      action = await sleep(600).then(() => tenant.action(action));
  }

  async #claim(tenant, tool, action, chance) {
    const claim = await this.#noted(tenant.claim(action), ({ attempt }) => `${action.id} attempt ${attempt}`);
    if (claim) await this.#execute(tenant, tool, action, claim, chance);
  }

  async #execute(tenant, tool, action, { attempt, provider_key: key, arguments: args }, chance) {
    const call = { actionId: action.id, key, args, isIdempotent: tool.idempotent };
    const signal = AbortSignal.timeout(1000 * TIMEOUT_SECONDS);
    const isDone = await askProvider(`${this.#providerUrl}/act`, call, signal).catch(() => false);
    if (chance.oneIn(100)) return;
    const reporting = tenant.report(action, isDone ? 'succeeded' : 'unknown', { attempt });
    if (isDone) return this.#noted(reporting, ({ id, state }) => `${id} ${state}`);
    await unlessRefused(reporting);
    // It is for Bursar to refuse this where the provider has no keys.
    await this.#claim(tenant, tool, action, chance);
  }

  async #decide(tenant, action) {
    const { verdict } = action.arguments;
    if (verdict === 'ignore') return;
    const decide = (decision, by) =>
      this.#noted(tenant.decide(action, decision, by), ({ id }) => `${id}/${decision}/${by}`);
    if (verdict === 'reject') await decide('reject', 'finance');
    else if (verdict === 'withdraw') {
      const withdrawing = tenant.service.cancelAction({ action_id: action.id, reason: 'Not needed.' });
      await this.#noted(withdrawing, ({ id, state }) => `${id} ${state}`);
    } else if (verdict === 'approve' || !(await decide('approve', 'finance2'))) await decide('approve', 'finance');
  }

  /** Decides what the hosted agents are waiting for. */
  async decideForAgents(tenant) {
    const pending = (await tenant.finance.listActions({ state: 'pending', limit: 1000 })).items;
    const theirs = pending.filter((action) => action.arguments.ref.startsWith('clerk'));
    await Promise.all(theirs.map((action) => this.#decide(tenant, action)));
  }

  /** The relief approver holds the role on even shifts only, so approvals are revoked on their way to a claim. */
  async changeShift(tenant, shift) {
    const roles = [`shift_${shift}`, ...(shift % 2 === 0 ? ['finance'] : [])];
    const changing = this.#workers.as(ADMIN_TOKEN).putMember({ tenant: tenant.id, member: 'finance2', roles });
    await this.#noted(changing, () => `${tenant.id} shift_${shift}`);
  }
}
