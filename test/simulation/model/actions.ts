// Promises 2 and 3. The model keeps no index of business keys or approvals: it looks through all that has happened.
import { addHold, amountsIn, freezes, spending, windowsNow } from './money.ts';
import { DAY_MS, MISSING, dispatch, isOpen, isOver, isUnclaimed, move, rolesOf } from './runs.ts';
import { promise } from './violation.ts';

const HOLDS_KEY = ['pending', 'approved', 'executing', 'submitted', 'unknown'];
const ENDINGS = {
  executing: ['succeeded', 'failed', 'submitted', 'unknown', 'not_executed'],
  unknown: ['succeeded', 'failed', 'submitted', 'unknown', 'not_executed'],
  submitted: ['succeeded', 'failed', 'submitted'],
  succeeded: ['succeeded', 'failed'],
  failed: ['failed'],
  approved: ['not_executed'],
};
const FINAL_REFUSALS = [
  'tool_changed',
  'hash_mismatch',
  'ineligible',
  'approval_required',
  'already_rejected',
  'duplicate_action',
];

const isSameCall = (a, b) => a.call === b.call;
const anyOf = (objections) => Object.values(objections).some(Boolean);
const sharingKey = (tenant, { key }) => (key ? tenant.history.filter((other) => other.key === key) : []);
const approvalDeadline = (tenant) => tenant.now + tenant.policy.approval_seconds * 1000;
const covers = (rule, args) => args.amount <= rule.when.amount.max;

/** The state that time has given it, whether or not anything has noticed. */
export function stateNow(tenant, action) {
  if (isUnclaimed(action) && (tenant.now >= action.expires || isOver(tenant, action.run))) return 'expired';
  return action.state === 'executing' && tenant.now >= action.deadline ? 'unknown' : action.state;
}

function toolFor(tenant, run, name, code) {
  const entry = tenant.policy.tools[name];
  if (!entry || entry.decision === 'deny' || run.lineage.some(({ tools }) => tools && !tools.includes(name))) return;
  const isHeldBack =
    entry.stage === 'live' && entry.live_for?.every((role) => !rolesOf(tenant, run.user).includes(role));
  const stage = isHeldBack ? 'propose_only' : entry.stage;
  return { entry, name, stage, version: `${entry.schema.title} ${code?.hash}`, isHosted: code !== undefined };
}

function callOf(run, { entry, name, stage }, args) {
  const world = `${name} ${stage === 'mock' ? 'mock' : 'live'}`;
  return {
    run,
    args,
    call: `${world} ${args.payment} ${args.amount}`,
    key: entry.unique_by && `${world} ${args.payment}`,
  };
}

const wasRejected = (tenant, call) =>
  tenant.history.some(
    (other) => other.state === 'rejected' && isSameCall(other, call) && other.run.root === call.run.root,
  );

function repeats(tenant, call, replaced) {
  const others = sharingKey(tenant, call).filter((other) => other !== replaced);
  return {
    'bad arguments': typeof call.args.amount !== 'number',
    'rejected call': wasRejected(tenant, call),
    'held key': others.some(({ state }) => HOLDS_KEY.includes(state)),
    'done in this run': others.some(
      (other) => other.state === 'succeeded' && isSameCall(other, call) && other.run.root === call.run.root,
    ),
  };
}

function pastSuccesses(tenant, call, answer) {
  const ofKey = sharingKey(tenant, call).filter(({ state }) => state === 'succeeded');
  const ofCall = ofKey.filter((other) => isSameCall(other, call));
  const shown = (ofCall.length > 0 ? ofCall : ofKey).map(({ id }) => id);
  const isShown = shown.length > 0 ? shown.includes(answer.previous_action_id) : answer.previous_action_id === null;
  promise(isShown, 'an earlier success is shown', { shown: answer.previous_action_id, successes: shown });
  if (ofCall.length > 0) tenant.saw('a call that has succeeded in another run');
  return { ofKey, ofCall };
}

function addAction(tenant, tool, call, { id, hash }, terms) {
  const { name, stage, version, isHosted, entry } = tool;
  const authority = terms.needsPerson ? { role: entry.role, approvers: entry.approvers } : undefined;
  const action = { ...call, id, hash, tool: name, stage, version, isHosted, authority, editors: [], ...terms };
  action.state = authority ? 'pending' : 'approved';
  action.expires = authority ? tenant.now + DAY_MS : approvalDeadline(tenant);
  Object.assign(action, { approvals: [], attempt: 0, holds: [] });
  tenant.actions.set(id, action);
  tenant.history.push(action);
  call.run.actions.push(action);
  tenant.expect('action.proposed', id);
  return action;
}

const costOf = ({ entry }, calls) => ({ ...amountsIn(entry), tool_calls: calls });

function startAttempt(tenant, action, tool, answer, events) {
  const owner = tenant.providerKeys.get(answer.provider_key) ?? action;
  action.providerKey ??= answer.provider_key;
  promise(owner === action && answer.provider_key === action.providerKey, 'one provider key for each action', answer);
  tenant.providerKeys.set(action.providerKey, action);
  const runs = JSON.stringify([answer.arguments, answer.stage, answer.attempt]);
  promise(runs === JSON.stringify([action.args, action.stage, action.attempt + 1]), 'what runs was approved', answer);

  const id = events.find(({ type }) => type === 'action.executing')?.data.reservation_id;
  action.holds.push(addHold(tenant, action.run, { id, estimate: costOf(tool, 0), isForAction: true }));
  action.attempt += 1;
  action.inDoubt = action.state === 'unknown';
  action.deadline = tenant.now + tool.entry.claim_seconds * 1000;
  move(tenant, action, 'executing');
}

function automaticRule(tenant, tool, { args }) {
  const { day } = windowsNow(tenant);
  const rule = tool.entry.auto_approve?.find((candidate) => covers(candidate, args));
  if (!rule) return undefined;
  const uses = tenant.history.filter(
    (other) => other.tool === tool.name && other.rule === rule.name && other.day === day,
  );
  tenant.saw(uses.length < rule.max_per_day ? 'an automatic approval' : 'a rule that has run out for the day');
  return uses.length < rule.max_per_day ? { rule: rule.name, day } : undefined;
}

function propose(tenant, input, caller) {
  const run = tenant.runs.get(input.run_id);
  if (!run || (caller.run ?? run) !== run) return MISSING;
  const tool = toolFor(tenant, run, input.tool, input.prepared?.code);
  const gate = { ...dispatch(tenant, run), 'no right': caller.run && input.claim, 'denied tool': !tool };
  if (!tool) return { objections: gate };
  const call = callOf(run, tool, input.arguments);
  return {
    objections: { ...gate, ...repeats(tenant, call), ...spending(tenant, run, costOf(tool, 1), tool.name) },
    onAccept(answer, events) {
      const { ofKey, ofCall } = pastSuccesses(tenant, call, answer);
      const automatic = ofKey.length === 0 ? automaticRule(tenant, tool, call) : undefined;
      const needsPerson = (tool.entry.decision === 'approve' && !automatic) || ofCall.length > 0;
      const action = addAction(tenant, tool, call, answer, { needsPerson, ...automatic });
      addHold(tenant, run, { state: 'settled', actual: { tool_calls: 1 } });
      if (automatic) tenant.expect('action.auto_approved', action.id);
      if (needsPerson) return;
      if (tool.stage === 'propose_only') move(tenant, action, 'canceled');
      else if (input.claim && !tool.isHosted && !anyOf(spending(tenant, run, costOf(tool, 0), tool.name)))
        startAttempt(tenant, action, tool, answer, events);
    },
  };
}

const authorityNow = (tenant, action) => tenant.policy.tools[action.tool] ?? action.authority;

/** A member who was removed and added again is a new object, and so another person. */
const standing = (tenant, action, role) =>
  action.approvals.filter((member) => tenant.members.get(member.name) === member && member.roles.includes(role)).length;

function decide(tenant, action, { decision, hash }, caller) {
  if (!action.authority) return { objections: { 'wrong state': true } };
  const { role, approvers = 1 } = authorityNow(tenant, action);
  const member = tenant.members.get(caller.member);
  const approves = decision === 'approve';
  const isRepeat = approves && action.approvals.some(({ name }) => name === member.name);
  return {
    objections: {
      'no role': !member.roles.includes(role),
      initiator: approves && member.name === action.run.root.user,
      editor: approves && action.editors.includes(member.name),
      'other hash': hash !== action.hash,
      'wrong state': stateNow(tenant, action) !== 'pending',
      'second approval': isRepeat && standing(tenant, action, role) < approvers,
    },
    onAccept() {
      action.authority = { role, approvers };
      if (!approves) return move(tenant, action, 'rejected');
      if (!isRepeat) action.approvals.push(member);
      if (standing(tenant, action, role) < approvers) return tenant.expect('action.partly_approved', action.id);
      if (approvers > 1) tenant.saw('an approval by two people');
      action.expires = approvalDeadline(tenant);
      move(tenant, action, 'approved');
      if (action.stage === 'propose_only') move(tenant, action, 'canceled');
    },
  };
}

function oversees(tenant, action, name) {
  const role = (action.authority || action.rule) && authorityNow(tenant, action)?.role;
  return name === action.run.user || rolesOf(tenant, name).some((held) => held === role || held === 'admin');
}

function editAction(tenant, old, input, caller) {
  const { run } = old;
  const tool = toolFor(tenant, run, old.tool, input.prepared?.code);
  const gate = {
    ...dispatch(tenant, run),
    'no right': !oversees(tenant, old, caller.member),
    'other hash': input.hash !== old.hash,
    'wrong state': stateNow(tenant, old) !== 'pending',
    'denied tool': !tool,
  };
  if (!tool) return { objections: gate };
  const call = callOf(run, tool, input.arguments);
  const malformed = isSameCall(call, old) || (!tool.isHosted && call.key !== old.key);
  return {
    objections: {
      ...gate,
      malformed,
      ...repeats(tenant, call, old),
      ...spending(tenant, run, costOf(tool, 0), tool.name),
    },
    onAccept(answer) {
      pastSuccesses(tenant, call, answer);
      move(tenant, old, 'canceled');
      addAction(tenant, tool, call, answer, { needsPerson: true, editors: [...old.editors, caller.member] });
    },
  };
}

const cancelAction = (tenant, action, _input, { member }) => ({
  objections: {
    'no right': member && !oversees(tenant, action, member) && !rolesOf(tenant, member).includes('operator'),
    'wrong state': !isUnclaimed({ state: stateNow(tenant, action) }),
  },
  onAccept: () => move(tenant, action, 'canceled'),
});

function approval(tenant, action, { entry }) {
  if (!action.authority) {
    const isCovered = entry.auto_approve?.some((rule) => rule.name === action.rule && covers(rule, action.args));
    return { 'no approval': entry.decision === 'approve' && !isCovered };
  }
  const { approvers = 1 } = entry;
  if (action.approvals.length < approvers) return { 'too few approvals': true };
  return { 'revoked approver': standing(tenant, action, entry.role) < approvers };
}

function claim(tenant, action, input, caller) {
  const { run } = action;
  const state = stateNow(tenant, action);
  const gate = {
    'no right': action.isHosted && caller.kind !== 'system',
    'wrong state': state !== 'approved' && state !== 'unknown',
    'rival claim': (input.after_attempt ?? action.attempt) !== action.attempt,
  };
  if (anyOf(gate)) return { objections: gate };
  const tool = toolFor(tenant, run, action.tool, input.code);
  if (!tool) return { objections: { ...dispatch(tenant, run), 'denied tool': true } };
  return {
    objections: {
      ...dispatch(tenant, run),
      ...approval(tenant, action, tool),
      ...spending(tenant, run, costOf(tool, 0), tool.name),
      'key not honoured': state === 'unknown' && !tool.entry.idempotent,
      'lapsed approval': tenant.now >= action.expires,
      'other stage': (input.stage ?? action.stage) !== action.stage,
      'changed stage': tool.stage !== action.stage,
      'changed tool': tool.version !== action.version,
      'altered arguments': action.isAltered,
      ineligible: input.ineligible,
      'rejected call': wasRejected(tenant, action),
      'overtaken by a late success': action.isOvertaken,
      'no retries': action.attempt > run.limits.retries,
    },
    onAccept: (answer, events) => startAttempt(tenant, action, tool, answer, events),
    onRefuse({ code, budget }) {
      if (state === 'approved' && (FINAL_REFUSALS.includes(code) || budget === 'run.retries'))
        move(tenant, action, 'canceled');
    },
  };
}

/** Handing out a claim again is safe only while its attempt is live and its run may go on. */
export const claimAgain = (tenant, action, attempt) => ({
  ...freezes(tenant, action.run),
  'ended run': isOver(tenant, action.run),
  'old attempt': stateNow(tenant, action) !== 'executing' || action.attempt !== attempt,
});

/** Money whose fate is not known stays reserved. */
export function leaveOpen(tenant, action, state) {
  for (const hold of action.holds) hold.state = 'unknown';
  if (action.state !== state) move(tenant, action, state);
}

function conclude(tenant, action, state, inDoubt) {
  const charged = action.holds.pop();
  for (const hold of action.holds.splice(0)) hold.state = 'released';
  if (charged) Object.assign(charged, { state: 'settled', actual: { ...charged.estimate, ...action.reported } });
  if (action.state === 'failed') {
    for (const repeat of sharingKey(tenant, action)) {
      if (isUnclaimed(repeat)) move(tenant, repeat, 'canceled');
      else if (HOLDS_KEY.includes(repeat.state)) repeat.isOvertaken = true;
    }
  }
  action.inDoubt = inDoubt && state === 'failed';
  move(tenant, action, state);
}

function takeBack(tenant, action) {
  if (action.state === 'approved' || (action.inDoubt && action.state === 'unknown')) return;
  action.holds.pop().state = 'released';
  if (action.inDoubt) return leaveOpen(tenant, action, 'unknown');
  // An attempt that sent nothing cost nothing, whatever it said before.
  action.reported = undefined;
  move(tenant, action, 'approved', 'not_executed');
  if (!isOpen(action.run)) move(tenant, action, 'canceled');
}

function reportOutcome(tenant, action, input, caller) {
  const { outcome, attempt } = input;
  const isAwaitedSuccess = outcome === 'succeeded' && action.inDoubt && attempt <= action.attempt;
  return {
    objections: {
      'no right': action.isHosted && caller.kind !== 'system',
      'old attempt': attempt !== action.attempt && !isAwaitedSuccess,
      'wrong state': action.attempt === 0 || !(ENDINGS[action.state]?.includes(outcome) || isAwaitedSuccess),
    },
    onAccept() {
      if (outcome === 'not_executed') return takeBack(tenant, action);
      if (outcome === action.state && outcome !== 'unknown') return;
      if (input.usd) action.reported = amountsIn(input);
      if (attempt < action.attempt) tenant.saw("an earlier attempt's success");
      if (outcome === 'unknown' || outcome === 'submitted') leaveOpen(tenant, action, outcome);
      else conclude(tenant, action, outcome, action.inDoubt && !input.is_lookup);
    },
  };
}

const resolveAction = (tenant, action, { outcome }) => ({
  objections: { 'wrong state': action.state !== 'unknown' && action.state !== 'submitted' },
  onAccept: () => conclude(tenant, action, outcome, true),
});

const onAction = (rule) => (tenant, input, caller) => {
  const action = tenant.actions.get(input.action_id);
  return action ? rule(tenant, action, input, caller) : MISSING;
};

export const actionRules = {
  propose,
  decide: onAction(decide),
  editAction: onAction(editAction),
  cancelAction: onAction(cancelAction),
  claim: onAction(claim),
  reportOutcome: onAction(reportOutcome),
  resolveAction: onAction(resolveAction),
};
