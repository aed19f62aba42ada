// A second statement of the promises, which imports nothing from src. For each command it lists every objection.
// The rules must refuse exactly when there is one, name one of them, and leave the events and records that it expects.
import { actionRules, claimAgain, leaveOpen, stateNow } from './actions.ts';
import { sum } from './money.ts';
import { endHold, endRun, isOpen, isUnclaimed, move, rolesOf, runRules, windClocks } from './runs.ts';
import { settingRules } from './settings.ts';
import { promise } from './violation.ts';

/** Part of every argument, result and token. */
export const PRIVATE = 'PRIVATE';

const OBJECTIONS_BY_CODE = {
  unauthenticated: ['dead credential'],
  forbidden: ['wrong caller', 'no right', 'no role'],
  not_found: ['missing', 'other tenant'],
  invalid_request: ['malformed', 'bad arguments'],
  idempotency_mismatch: ['reused key'],
  frozen: ['frozen tenant', 'frozen budget'],
  budget_exceeded: ['run limit', 'ancestor limit', 'budget', 'no retries'],
  capped: ['capped'],
  not_priced: ['no price'],
  run_ended: ['ended run'],
  not_a_member: ['removed user'],
  tool_not_allowed: ['denied tool'],
  wrong_state: [
    'wrong state',
    "an action's hold",
    'second approval',
    'rival claim',
    'key not honoured',
    'lapsed approval',
  ],
  self_approval: ['initiator', 'editor'],
  hash_mismatch: ['other hash', 'altered arguments'],
  duplicate_action: ['held key', 'done in this run', 'overtaken by a late success'],
  already_rejected: ['rejected call'],
  approval_required: ['no approval', 'too few approvals'],
  approver_revoked: ['revoked approver'],
  stage_mismatch: ['other stage'],
  tool_changed: ['changed stage', 'changed tool'],
  ineligible: ['ineligible'],
  stale_attempt: ['old attempt'],
};

/** Any other command needs the admin token or an admin member. */
const CALLERS = {
  startRun: ['service', 'role operator'],
  cancelRun: ['service', 'role operator', 'role admin'],
  finishRun: ['service'],
  reserve: ['service'],
  settle: ['service'],
  release: ['service'],
  markUnknown: ['service'],
  resolveReservation: ['role admin'],
  propose: ['service', 'run'],
  decide: ['member'],
  editAction: ['member'],
  cancelAction: ['member', 'service', 'system'],
  claim: ['service', 'system'],
  reportOutcome: ['service', 'system'],
  resolveAction: ['role admin'],
  tick: ['system'],
};

const NOTICES = [
  'request.denied',
  'budget.threshold_crossed',
  'budget.would_deny',
  'action.reconciling',
  'action.needs_attention',
];

function isOverdue(tenant, table, id) {
  const found = tenant[table].get(id);
  if (table === 'runs') return isOpen(found) && tenant.now >= found.deadline;
  if (table === 'reservations') return found.state === 'reserved' && tenant.now >= found.deadline;
  return isUnclaimed(found) ? tenant.now >= found.expires : stateNow(tenant, found) !== found.state;
}

const tick = (tenant, { table, id }) => ({
  objections: {},
  onAccept: () => promise(!isOverdue(tenant, table, id), 'a tick ends what is overdue', { id }),
});

const RULES = { ...settingRules, ...runRules, ...actionRules, tick };

/** Any command may be the first to notice a deadline, so the model takes that from the events, and checks it. */
function letTimeAct(tenant, name, events) {
  const onTime = (table, id) => {
    promise(isOverdue(tenant, table, id), 'nothing lapses early', { id });
    return tenant[table].get(id);
  };
  for (const { type, run_id, action_id, data } of events) {
    const action = tenant.actions.get(action_id);
    if (type === 'run.expired' && isOpen(tenant.runs.get(run_id))) endRun(tenant, onTime('runs', run_id), 'expired');
    if (type === 'action.expired' && isUnclaimed(action)) move(tenant, onTime('actions', action_id), 'expired');
    if (type === 'action.unknown' && name !== 'reportOutcome')
      leaveOpen(tenant, onTime('actions', action_id), 'unknown');
    if (type === 'action.needs_attention') action.isLeftToPerson = true;
    if (type === 'reservation.unknown' && name === 'tick')
      endHold(tenant, onTime('reservations', data.reservation_id), 'unknown');
  }
}

/** A repeat gets its first answer, and changes nothing. */
function repeatOf(tenant, step, first) {
  if (JSON.stringify(first.input) !== JSON.stringify(step.input)) return { objections: { 'reused key': true } };
  const { provider_key, id = step.input.action_id, attempt } = first.answer ?? {};
  return {
    label: provider_key ? 'repeated claim' : 'repeat',
    objections: provider_key ? claimAgain(tenant, tenant.actions.get(id), attempt) : {},
    first,
  };
}

function judge(tenant, step) {
  const { name, input, by } = step;
  const caller = by === 'admin' || by === 'system' ? { kind: by } : tenant.holders.get(by);
  if (!caller || caller.isRevoked || tenant.members.get(caller.member) !== caller.person)
    return { objections: { 'dead credential': true } };
  const standings = [caller.kind, ...rolesOf(tenant, caller.member).map((role) => `role ${role}`)];
  if (!(CALLERS[name] ?? ['admin', 'role admin']).some((allowed) => standings.includes(allowed)))
    return { objections: { 'wrong caller': true } };
  if ((input.tenant ?? tenant.id) !== tenant.id) return { objections: { 'other tenant': true } };
  const first = tenant.answers.get(step.key);
  return first ? repeatOf(tenant, step, first) : { ...RULES[name](tenant, input, caller), isFresh: true };
}

function checkAnswer(tenant, step, verdict, { answer, problem, events }) {
  const { label = step.name, first } = verdict;
  const objections = Object.keys(verdict.objections).filter((name) => verdict.objections[name]);
  if (first && objections.length === 0) {
    const isSame = JSON.stringify(problem ?? answer) === JSON.stringify(first.problem ?? first.answer);
    promise(isSame, 'a repeat gets its first answer', { first, answer, problem });
    return tenant.saw(`${label} answered again`);
  }
  if (!problem) {
    promise(objections.length === 0, `${label} is refused when it must be`, { objections });
    tenant.saw(`${label} accepted`);
    return verdict.onAccept(answer, events);
  }
  const isJustified = OBJECTIONS_BY_CODE[problem.code]?.some((name) => objections.includes(name));
  promise(isJustified, `${label} is refused only for a true reason`, { problem, objections });
  // Only a lone objection shows that its check did the refusing.
  if (objections.length === 1) tenant.saw(`${label} refused: ${objections[0]}`);
  const isRecorded = events.some(({ type, data }) => type === 'request.denied' && data.code === problem.code);
  promise(
    isRecorded || problem.status === 401 || objections.includes('malformed'),
    'a denial leaves an event',
    problem,
  );
  return verdict.onRefuse?.(problem);
}

function checkEvents(tenant, events) {
  const told = events
    .filter(({ type }) => !NOTICES.includes(type))
    .map(({ type, run_id, action_id, data }) => `${type} ${action_id ?? data.reservation_id ?? run_id}`);
  const expected = tenant.expected.splice(0);
  promise(told.sort().join() === expected.sort().join(), 'every change leaves its event', { told, expected });
  promise(!JSON.stringify(events).includes(PRIVATE), 'events hold no secrets', events);
}

function checkRecord(tenant, table, record) {
  const { id, due_at_ms } = record;
  const agree = (stored, expected) =>
    promise(stored === expected, `${table} agree with the model`, { id, stored, expected });
  promise(record.tenant_id === tenant.id, 'tenants never meet', record);
  if (table === 'runs') {
    const run = tenant.runs.get(id);
    agree(record.status, run.status);
    agree(due_at_ms ?? Infinity, isOpen(run) ? run.deadline : Infinity);
  } else if (table === 'actions') {
    const action = tenant.actions.get(id);
    agree(record.state, action.state);
    const deadline = isUnclaimed(action) ? action.expires : action.state === 'executing' && action.deadline;
    promise(!deadline || (due_at_ms ?? Infinity) <= deadline, 'nothing waits for good', record);
  } else if (table === 'reservations' && tenant.reservations.has(id)) {
    const hold = tenant.reservations.get(id);
    agree(record.state, hold.state);
    agree(due_at_ms, hold.state === 'reserved' ? (hold.deadline ?? null) : null);
  } else if (table === 'balances' && tenant.runs.has(id)) {
    for (const unit of ['usd', 'tokens', 'risk_points', 'model_calls', 'tool_calls']) {
      const { settled, reserved } = sum(tenant.runs.get(id).holds, unit);
      agree(Number(record.settled[unit] ?? 0), settled);
      agree(Number(record.reserved[unit] ?? 0), reserved);
    }
  }
}

export class Model {
  tenants = new Map();

  /** `seen` counts the situations that histories have reached. */
  constructor(seen) {
    this.saw = (situation) => void seen.set(situation, (seen.get(situation) ?? 0) + 1);
  }

  #addTenant({ id, time_zone }) {
    const tenant = { id, zone: time_zone, now: 0, frozen: false, policy: { tools: {} }, saw: this.saw };
    for (const name of [
      'members',
      'holders',
      'answers',
      'runs',
      'reservations',
      'actions',
      'accounts',
      'raises',
      'providerKeys',
    ])
      tenant[name] = new Map();
    Object.assign(tenant, {
      frozenBudgets: new Set(),
      everMembers: new Set(),
      openRuns: [],
      history: [],
      expected: [],
    });
    tenant.budgets = new Map([['daily', { name: 'daily', unit: 'usd', limit: '10', window: 'day' }]]);
    tenant.expect = (type, about = null) => void tenant.expected.push(`${type} ${about}`);
    this.tenants.set(id, tenant);
  }

  /** Throws a `Violation` unless this is what the promises allow. */
  check(step, outcome) {
    if (step.name === 'createTenant') this.#addTenant(step.input);
    const tenant = this.tenants.get(step.tenant);
    const { answer, problem, events, changes } = outcome;
    tenant.now = step.at;
    letTimeAct(tenant, step.name, events);
    const verdict = judge(tenant, step);
    checkAnswer(tenant, step, verdict, outcome);
    if (step.key && verdict.isFresh && (!problem || problem.status === 402 || problem.status === 403))
      tenant.answers.set(step.key, { input: step.input, answer, problem });
    windClocks(tenant);
    checkEvents(tenant, events);
    this.checkRecords(step.tenant, changes);
  }

  checkRecords(tenantId, tables) {
    const tenant = this.tenants.get(tenantId);
    for (const [table, records] of tables) for (const record of records.values()) checkRecord(tenant, table, record);
  }

  noteAltered({ tenant, input }) {
    this.tenants.get(tenant).actions.get(input.action_id).isAltered = true;
  }
}
