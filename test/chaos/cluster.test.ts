// Three processes on one PostgreSQL, under load and faults. `npm run chaos` runs the full form.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { suite } from '../helpers/databases.ts';
import { CHECKS } from './checks.ts';
import { runOrdeal } from './ordeal.ts';

const SHORT = {
  actions: 150,
  callers: 6,
  timeoutMs: 300_000,
  lanes: [
    { kill: 1, freeze: 2 },
    { freezePastClaim: 1 },
    { restartImmediate: 1 },
    { cut: 5, cutAfterCommit: 5 },
    { providerHangs: 2, providerActsLate: 2, providerDropsReply: 6 },
  ],
};

const FULL = {
  actions: 10_000,
  callers: 40,
  timeoutMs: 3_600_000,
  lanes: [
    { kill: 24, freeze: 90, freezePastClaim: 15 },
    { freezePastLease: 3 },
    { restartFast: 4, restartImmediate: 6 },
    { cut: 200, cutAfterCommit: 300, silenceInWrite: 2 },
    { providerHangs: 100, providerActsLate: 100, providerDropsReply: 200 },
  ],
};

const plan = { ...(process.env.CHAOS === 'full' ? FULL : SHORT), seed: process.env.CHAOS_SEED ?? '1' };

function countBy(items, nameOf) {
  const counts = {};
  for (const name of items.map(nameOf).filter(Boolean)) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

const summarize = ({ evidence: { actions, runs, events, effects, acknowledged }, faults, repeats }) => ({
  seed: plan.seed,
  faults,
  totals: { actions: actions.length, effects: effects.length, repeats, acknowledged: acknowledged.size },
  events: events.length,
  actions: countBy(actions, ({ state }) => state),
  becameUnknown: events.filter(({ type }) => type === 'action.unknown').length,
  hostedRuns: countBy(runs, ({ hosting, status, reason }) => hosting && `${status} ${reason?.slice(0, 19) ?? ''}`),
  leases: countBy(events, ({ type }) => /^run\.(resumed|lease_lapsed)/.test(type) && type),
  denials: countBy(events, ({ type, data }) => type === 'request.denied' && data.code),
});

const eventOf = ({ events }, type) => events.find((event) => event.type === type);

/** For each check, a change to the evidence that it must notice. */
const FORGERIES = {
  noDuplicateEffect: ({ effects }) => effects.push(effects[0]),
  noEffectWithoutApproval({ events }) {
    for (const { type, data } of events) if (type === 'member.changed') data.roles = [];
  },
  outcomesAreTrue: ({ effects }) => effects.splice(0),
  noAdmissionPastLimit: (evidence) => (eventOf(evidence, 'reservation.reserved').data.estimate.usd = '0.07'),
  noAcknowledgedWriteLost: ({ runs }) => runs.pop(),
  noWriteRepeated: ({ runs }) => runs.push({ ...runs[0], id: 'run_twin' }),
  balancesEqualReservations: ({ reservations }) => (reservations.find(({ actual }) => actual).state = 'released'),
  chainVerifies: (evidence) => (eventOf(evidence, 'run.started').actor = 'admin'),
  nothingStuck: ({ actions }) => (actions[0].state = 'executing'),
};

suite('three processes under faults', () => {
  const endings = [];
  let result;
  beforeAll(async () => {
    result = await runOrdeal(plan, (ending) => endings.unshift(ending));
    if (plan.lanes === FULL.lanes) console.log(summarize(result));
  }, plan.timeoutMs);
  afterAll(async () => {
    for (const ending of endings) await ending();
  });

  test('work gets done, and no process fails by itself', () => {
    expect(result.surprises).toEqual([]);
    expect(result.evidence.actions.length).toBeGreaterThan(plan.actions);
  });

  test.each(Object.keys(CHECKS))('%s', (name) => {
    expect([...CHECKS[name](result.evidence)].slice(0, 20)).toEqual([]);
  });

  test.each(Object.keys(CHECKS))('%s can fail', (name) => {
    const forged = structuredClone(result.evidence);
    FORGERIES[name](forged);
    expect([...CHECKS[name](forged)]).not.toEqual([]);
  });
});
