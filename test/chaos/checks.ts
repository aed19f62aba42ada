// The promises, checked against the provider's record, the callers' notes and the tables. None of Bursar's code is used.
import { createHash } from 'node:crypto';
import canonicalize from 'canonicalize';
import { TOOLS } from './bursar.config.mjs';
import { LIMITS } from './load.ts';

const TABLES = {
  heads: 'tenants',
  runs: 'agent_runs',
  actions: 'agent_actions',
  approvals: 'agent_approvals',
  reservations: 'agent_usage',
  balances: 'balances',
  events: 'agent_events order by tenant_id, seq',
};

export async function readTables(client, names = Object.keys(TABLES)) {
  const tables = {};
  for (const name of names) tables[name] = (await client.query(`select * from bursar.${TABLES[name]}`)).rows;
  return tables;
}

const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const units = (usd = 0) => Math.round(Number(usd) * 1e8);
const byId = (rows) => new Map(rows.map((row) => [row.id, row]));
const add = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount).get(key);

function* noDuplicateEffect({ effects }) {
  const counts = new Map();
  for (const { args } of effects) if (add(counts, args.ref, 1) > 1) yield `${args.ref} took effect again`;
}

/** Replays the log, and yields the id of each claimed action with why its claim was wrong, if it was. */
function* judgeClaims({ events, tenants }) {
  const [roles, approvals, endedRuns] = [new Map(), new Map(), new Set()];
  const approvalSeconds = new Map(tenants.map((tenant) => [tenant.id, tenant.approvalSeconds]));
  for (const { tenant_id, type, actor, at, run_id, action_id, data } of events) {
    if (type === 'member.changed') roles.set(`${tenant_id} member:${data.member}`, data.roles);
    if (type === 'action.approved') approvals.set(action_id, { actor, at });
    if (/^run\.(succeeded|failed|canceled|expired)$/.test(type)) endedRuns.add(run_id);
    if (type !== 'action.executing') continue;
    const approval = approvals.get(action_id);
    if (endedRuns.has(run_id)) yield [action_id, 'after its run had ended'];
    else if (TOOLS.find(({ name }) => name === data.tool).decision === 'allow') yield [action_id];
    else if (!approval) yield [action_id, 'with no approval'];
    else if (!roles.get(`${tenant_id} ${approval.actor}`).includes('finance')) yield [action_id, 'though revoked'];
    else yield [action_id, at - approval.at >= 1000 * approvalSeconds.get(tenant_id) && 'after its approval lapsed'];
  }
}

function* noEffectWithoutApproval(evidence) {
  const claimed = new Set();
  for (const [id, flaw] of judgeClaims(evidence)) {
    claimed.add(id);
    if (flaw) yield `${id} was claimed ${flaw}`;
  }
  for (const { actionId, args } of evidence.effects) {
    const { tool, args: meant } = evidence.intended.get(args.ref);
    if (!claimed.has(actionId)) yield `${actionId} took effect with no claim`;
    if (canonicalize(args) !== canonicalize(meant)) yield `${actionId} took effect with other arguments`;
    if (tool.decision === 'approve' && !['approve', 'relief'].includes(meant.verdict))
      yield `${actionId} took effect, though its verdict was to ${meant.verdict}`;
  }
}

function* outcomesAreTrue({ effects, actions }) {
  const actedOn = new Set(effects.map(({ actionId }) => actionId));
  for (const { id, state } of actions) {
    if (state !== 'unknown' && actedOn.has(id) !== (state === 'succeeded'))
      yield `${id} is ${state}, and had ${actedOn.has(id) ? 'an' : 'no'} effect`;
  }
}

/** What an event leaves its reservation, or its action, using. An action's attempts count as one. */
function useAfter({ type, data }) {
  if (type === 'reservation.reserved' || type === 'action.executing') return units(data.estimate.usd);
  if (['reservation.settled', 'action.succeeded', 'action.failed'].includes(type)) return units(data.actual?.usd);
  return type === 'reservation.released' || type === 'action.not_executed' ? 0 : undefined;
}

/** At every point in the log, and not only at its end. No call here costs more than it reserved. */
function* noAdmissionPastLimit({ events, runs }) {
  const [runsById, uses, totals] = [byId(runs), new Map(), new Map()];
  for (const event of events) {
    const use = useAfter(event);
    if (use === undefined) continue;
    const holder = event.action_id ?? event.data.reservation_id;
    const change = use - (uses.get(holder) ?? 0);
    uses.set(holder, use);
    const team = `${event.tenant_id}'s team ${runsById.get(event.run_id)?.labels.team}`;
    for (const [name, limit] of Object.entries({ [team]: LIMITS.teamUsd, [event.run_id]: LIMITS.runUsd }))
      if (add(totals, name, change) > units(limit) && change > 0) yield `${name} passed $${limit} at ${event.seq}`;
  }
}

function* factsOf({ runs, reservations, actions, approvals, events }) {
  for (const { id, status } of runs) yield* [id, `${id} ${status}`];
  for (const { id, state, actual, estimate } of reservations)
    yield* [id, `${id} ${state} ${((actual ?? estimate).usd ?? 0) / 1e8}`];
  for (const { id, hash, state, attempt } of actions) {
    yield* [`${id} ${hash}`, `${id} ${state}`];
    for (let number = 1; number <= attempt; number++) yield `${id} attempt ${number}`;
  }
  for (const { id } of approvals) yield id;
  for (const { tenant_id, type, data } of events)
    if (type === 'member.changed') yield* data.roles.map((role) => `${tenant_id} ${role}`);
}

function* noAcknowledgedWriteLost(evidence) {
  const facts = new Set(factsOf(evidence));
  for (const fact of evidence.acknowledged) if (!facts.has(fact)) yield `"${fact}" is not in the database`;
}

/** Callers repeat each call until it is answered, so a record that none of them heard of was made twice. */
function* noWriteRepeated({ runs, reservations, acknowledged }) {
  const runsById = byId(runs);
  const callersHolds = reservations.filter(({ run_id, action_id }) => !action_id && !runsById.get(run_id)?.hosting);
  for (const { id } of [...runs, ...callersHolds]) if (!acknowledged.has(id)) yield `Nobody was told of ${id}`;
}

function* balancesEqualReservations({ balances, reservations }) {
  const differences = new Map();
  const count = (balance, side, amounts, sign) => {
    for (const [unit, amount] of Object.entries(amounts)) add(differences, `${balance} ${side} ${unit}`, sign * amount);
  };
  for (const { tenant_id, id, settled, reserved, in_flight } of balances) {
    count(`${tenant_id} ${id}`, 'settled', settled, 1);
    count(`${tenant_id} ${id}`, 'reserved', { ...reserved, in_flight }, 1);
  }
  for (const { tenant_id, state, estimate, actual, balance_ids } of reservations) {
    for (const id of state === 'released' ? [] : balance_ids) {
      if (state === 'settled') count(`${tenant_id} ${id}`, 'settled', actual, -1);
      else count(`${tenant_id} ${id}`, 'reserved', { ...estimate, in_flight: Number(state === 'reserved') }, -1);
    }
  }
  for (const [name, difference] of differences) if (difference !== 0) yield `${name} is off by ${difference}`;
}

function* chainVerifies({ heads, events }) {
  for (const head of heads) {
    let hash = sha256(head.tenant_id);
    const theirs = events.filter(({ tenant_id }) => tenant_id === head.tenant_id);
    const broken = theirs.find(({ at, type, actor, run_id, action_id, data, hash: stored }, index) => {
      hash = sha256(
        hash + canonicalize({ seq: index + 1, at: at.toISOString(), type, actor, run_id, action_id, data }),
      );
      return hash !== stored;
    });
    if (broken || hash !== head.event_hash) yield `${head.tenant_id}'s chain breaks at ${broken?.seq ?? 'its head'}`;
  }
}

/** The records that have neither ended nor come to wait, with a reason, for a person. A caller ends its own run. */
export function unfinished({ runs, actions, reservations }) {
  const actionsById = byId(actions);
  const needsPerson = ({ state, runs_in, reason, due_at_ms }) =>
    state === 'pending' ||
    (state === 'approved' && /budget|role/.test(reason)) ||
    (state === 'unknown' && due_at_ms === null && (runs_in === 'backend' || /person must resolve/.test(reason)));
  const isOpen = ({ state }) => ['pending', 'approved', 'executing', 'submitted', 'unknown'].includes(state);
  const isBlocking = (action) => action.state !== 'unknown' && needsPerson(action);
  const waitsForPerson = ({ status, hosting }) =>
    status === 'suspended' && hosting?.phase === 'saved' && isBlocking(actionsById.get(hosting.awaited_ids[0]));
  return [
    ...runs.filter((run) => ['running', 'suspended'].includes(run.status) && !waitsForPerson(run)),
    ...actions.filter((action) => isOpen(action) && !needsPerson(action)),
    ...reservations.filter(({ state }) => state === 'reserved'),
  ];
}

function* nothingStuck(evidence) {
  for (const { id, state, status, reason } of unfinished(evidence)) yield `${id} is ${state ?? status}: ${reason}`;
}

export const CHECKS = {
  noDuplicateEffect,
  noEffectWithoutApproval,
  outcomesAreTrue,
  noAdmissionPastLimit,
  noAcknowledgedWriteLost,
  noWriteRepeated,
  balancesEqualReservations,
  chainVerifies,
  nothingStuck,
};
