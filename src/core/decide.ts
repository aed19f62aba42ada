// Decides one command against one tenant's state. Pure: the result is what to write.
import { type Changes, Draft, type Environment, type State } from './draft.ts';
import type { NewEvent } from './events.ts';
import { type Caller, type Principal, actorName, authenticate, authorize } from './identity.ts';
import { notify } from './notifications.ts';
import { SETTINGS_ID, currentPolicy, policyVersions } from './policy.ts';
import { type Receipt, firstAnswer, keepAnswer } from './receipts.ts';
import type { Job, Key } from './records.ts';
import { type Refusable, type Refusal, isRefusal, notFound } from './refusal.ts';
import { type CommandInput, type CommandName, RULES, type Rule } from './rules.ts';
import { updateClocks } from './run-clock.ts';
import { own } from './validation.ts';

/** Its ids are added to each of a command's events. */
export interface Trace {
  trace_id: string;
  request_id?: string;
  /** Kept with a run or an action, for the worker that goes on with it. */
  traceparent?: string;
}

export interface Command<Name extends CommandName = CommandName> {
  name: Name;
  tenantId: string;
  caller: Caller;
  input: CommandInput<Name>;
  receipt?: Receipt;
  trace?: Trace;
}

export interface Decision {
  result: Refusable<unknown>;
  changes: Changes;
  events: NewEvent[];
  jobs: Job[];
}

/** The fields that many commands share. */
interface Common {
  tenant?: string;
  tool?: string;
  run_id?: string;
  action_id?: string;
  reservation_id?: string;
}

/** The records that a command is sure to read. A rule asks for the rest as it finds out which they are. */
export function needs({ caller, input, receipt }: { caller: Caller; input: unknown; receipt?: Receipt }): Key[] {
  const { run_id, action_id, reservation_id } = input as Common;
  const keys: Key[] = [{ table: 'settings', id: SETTINGS_ID }];
  if ((caller.kind === 'token' || caller.kind === 'gateway') && caller.credentialId)
    keys.push({ table: 'credentials', id: caller.credentialId });
  if (receipt) keys.push({ table: 'receipts', id: receipt.id });
  if (run_id) keys.push({ table: 'runs', id: run_id });
  if (action_id) keys.push({ table: 'actions', id: action_id });
  if (reservation_id) keys.push({ table: 'reservations', id: reservation_id });
  return keys;
}

function answer(draft: Draft, command: Command, principal: Principal): Refusable<unknown> {
  const rule = RULES[command.name] as Rule<unknown, unknown>;
  const { input, receipt } = command;
  const forbidden = authorize(principal, rule.by);
  if (forbidden) return forbidden;
  if (((input as Common).tenant ?? draft.tenantId) !== draft.tenantId) return notFound('tenant');
  if (!receipt) return rule.apply(draft, input, principal);

  const first = firstAnswer(draft, receipt, principal, rule.pointTo);
  if (first !== undefined) return isRefusal(first) || !rule.replay ? first : rule.replay(draft, input, first);
  const result = rule.apply(draft, input, principal);
  if (!(rule.forgetsDenials && isRefusal(result))) keepAnswer(draft, receipt, principal, result, rule.secret === true);
  return result;
}

/** A denial belongs in the timeline of what it was about, even when it came before the rule looked that up. */
function recordDenial(draft: Draft, { name, input }: Command, { problem, evidence }: Refusal): void {
  const { tool, run_id, action_id } = input as Common;
  const action = action_id === undefined ? null : draft.find('actions', action_id);
  const run = run_id === undefined ? null : draft.find('runs', run_id);
  const subject = { run_id: (action?.run_id ?? run?.id) || null, action_id: action?.id, ...draft.subject };
  const unlisted = (tool !== undefined && !own(currentPolicy(draft).tools, tool)) || undefined;
  const about = { command: name, tool: tool ?? action?.tool, stage: action?.stage, unlisted, ...policyVersions(draft) };
  draft.emit('request.denied', subject, { ...about, code: problem.code, ...evidence });
}

/** Who the caller is, in a tenant that exists. */
export function enter(draft: Draft, caller: Caller): Refusable<Principal> {
  const principal = authenticate(draft, caller);
  return isRefusal(principal) || draft.find('settings', SETTINGS_ID) ? principal : notFound('tenant');
}

function run(draft: Draft, command: Command): Refusable<unknown> {
  const principal = (command.name === 'createTenant' ? authenticate : enter)(draft, command.caller);
  if (isRefusal(principal)) return principal;
  draft.actor = actorName(principal);
  const result = answer(draft, command, principal);
  if (isRefusal(result) && result.evidence) recordDenial(draft, command, result);
  updateClocks(draft);
  if (!RULES[command.name].quiet) notify(draft);
  return result;
}

/** Throws `NotLoaded`, having changed nothing, if it needs records that `state` lacks. */
export function decide(state: State, command: Command, environment: Environment): Decision {
  const draft = new Draft(state, command.tenantId, environment);
  const { traceparent, ...ids } = command.trace ?? {};
  draft.traceparent = traceparent;
  const result = run(draft, command);
  if (command.trace) for (const event of draft.events) Object.assign(event.data, ids);
  return { result, changes: draft.changes, events: draft.events, jobs: draft.jobs };
}
