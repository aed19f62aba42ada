// Runs and their reservations. A rule lists its objections to a command, and says what follows if there are none.
import { addHold, amountsIn, spending, tokenCost, windowsNow } from './money.ts';

export const DAY_MS = 86_400_000;
export const MISSING = { objections: { missing: true } };
const DEFAULT_LIMITS = { usd: '0.25', model_calls: 8, tool_calls: 12, active_seconds: 120, retries: 2 };

export const isOpen = (run) => run.status === 'running' || run.status === 'suspended';
export const isUnclaimed = ({ state }) => state === 'pending' || state === 'approved';
export const isOver = (tenant, run) => run.lineage.some((member) => !isOpen(member) || tenant.now >= member.deadline);
export const rolesOf = (tenant, name) => tenant.members.get(name)?.roles ?? [];

export const dispatch = (tenant, run) => ({
  'ended run': isOver(tenant, run),
  'removed user': run.user !== undefined && !tenant.members.has(run.user),
});

export function move(tenant, action, state, event = state) {
  tenant.saw(`action ${action.state} > ${state}`);
  tenant.expect(`action.${event}`, action.id);
  Object.assign(action, { state, isLeftToPerson: false });
}

export function endRun(tenant, run, status) {
  const inherited = status === 'expired' ? 'expired' : 'canceled';
  tenant.saw(`${run.lineage.length > 1 ? 'child' : 'root'} run ${status}`);
  tenant.expect(`run.${status}`, run.id);
  run.status = status;
  for (const action of run.actions.filter(isUnclaimed)) move(tenant, action, inherited);
  for (const child of run.children.filter(isOpen)) endRun(tenant, child, inherited);
}

function onlyWaits(run) {
  const children = run.children.filter(isOpen);
  const waits = (action) => isUnclaimed(action) || (action.state === 'unknown' && !action.isLeftToPerson);
  return (
    (children.length > 0 || run.actions.some(waits)) &&
    children.every(({ status }) => status === 'suspended') &&
    run.holds.every(({ state }) => state !== 'reserved')
  );
}

/** Active time stops while a run only waits. */
export function windClocks(tenant) {
  tenant.openRuns = tenant.openRuns.filter(isOpen);
  for (const run of tenant.openRuns.toReversed()) {
    if (tenant.now >= run.deadline || onlyWaits(run) === (run.status === 'suspended')) continue;
    if (run.status === 'suspended') Object.assign(run, { status: 'running', deadline: tenant.now + run.leftMs });
    else Object.assign(run, { status: 'suspended', leftMs: run.deadline - tenant.now, deadline: tenant.now + DAY_MS });
  }
}

function startRun(tenant, input, caller) {
  const parent = tenant.runs.get(input.parent_id);
  if (input.parent_id && !parent) return { objections: { missing: true, 'frozen tenant': tenant.frozen } };
  const user = parent ? parent.user : (caller.member ?? input.user);
  return {
    objections: {
      ...(parent && dispatch(tenant, parent)),
      'frozen tenant': tenant.frozen,
      'removed user': user !== undefined && !tenant.members.has(user),
      'no right': caller.member !== undefined && user !== caller.member,
    },
    onAccept({ id, token }) {
      const limits = { ...DEFAULT_LIMITS, ...input.limits };
      const deadline = tenant.now + (limits.active_seconds ?? Infinity) * 1000;
      const run = { id, user, limits, deadline, tools: input.tools, labels: { agent: input.agent, user }, token };
      Object.assign(run, { status: 'running', lineage: [run, ...(parent?.lineage ?? [])], root: parent?.root ?? run });
      Object.assign(run, { children: [], actions: [], holds: [] });
      parent?.children.push(run);
      tenant.runs.set(id, run);
      tenant.openRuns.push(run);
      tenant.holders.set(token, { kind: 'run', run });
      tenant.expect('run.started', id);
      tenant.saw(`a run at depth ${Math.min(3, run.lineage.length)}`);
    },
  };
}

function finishRun(tenant, { run_id, status = 'canceled' }) {
  const run = tenant.runs.get(run_id);
  if (!run) return MISSING;
  return {
    objections: { 'ended run': isOver(tenant, run) && run.status !== status },
    onAccept: () => isOpen(run) && endRun(tenant, run, status),
  };
}

function reserve(tenant, input) {
  const run = tenant.runs.get(input.run_id);
  if (!run) return MISSING;
  const price = input.model && tenant.policy.prices?.[input.model];
  const estimate = price ? tokenCost(price, input.input_tokens, input.max_output_tokens) : amountsIn(input);
  const operation = input.operation_id;
  const tries = operation ? run.holds.filter((hold) => hold.run === run && hold.operation === operation).length : 0;
  return {
    objections: {
      ...dispatch(tenant, run),
      ...spending(tenant, run, estimate),
      'no price': input.model && !price,
      'no retries': tries > run.limits.retries,
    },
    onAccept({ id }) {
      addHold(tenant, run, { id, estimate, price, operation, deadline: tenant.now + input.ttl_seconds * 1000 });
      tenant.expect('reservation.reserved', id);
    },
  };
}

export function endHold(tenant, hold, state, actual) {
  tenant.saw(`reservation ${hold.state} > ${state}`);
  if (actual?.usd > hold.estimate.usd) tenant.saw('a bill above its estimate');
  if (actual && hold.window !== windowsNow(tenant).hour) tenant.saw('a bill for an earlier window');
  tenant.expect(`reservation.${state}`, hold.id);
  Object.assign(hold, { state, actual });
}

const endAs = (ending) => (tenant, input) => {
  const hold = tenant.reservations.get(input.reservation_id);
  if (!hold) return MISSING;
  const { usage, state = ending } = input;
  if (usage && !hold.price) return { objections: { malformed: true } };
  const billed = usage ? tokenCost(hold.price, usage.input_tokens, usage.output_tokens) : amountsIn(input);
  const actual = state === 'settled' ? { ...hold.estimate, ...billed } : undefined;
  const isRepeat =
    state === hold.state && Object.keys(actual ?? {}).every((unit) => actual[unit] === hold.actual[unit]);
  const isFinal = hold.state === 'settled' || (hold.state === 'released' && state !== 'settled');
  return {
    objections: {
      "an action's hold": hold.isForAction,
      'wrong state': ending ? isFinal && !isRepeat : hold.state !== 'unknown',
    },
    onAccept: () => isRepeat || endHold(tenant, hold, state, actual),
  };
};

export const runRules = {
  startRun,
  finishRun,
  cancelRun: finishRun,
  reserve,
  settle: endAs('settled'),
  release: endAs('released'),
  markUnknown: endAs('unknown'),
  resolveReservation: endAs(),
};
