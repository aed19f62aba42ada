// The commands that start and end runs.
import type { Subject } from '../api/definitions.ts';
import type { Input, Output } from '../api/operations.ts';
import type { Run } from '../api/runs.ts';
import type { Labels } from '../api/values.ts';
import { checkNotFrozen } from './admission.ts';
import { formatUsd, toQuantities } from '../api/amounts.ts';
import { runBalanceId } from './budgets.ts';
import type { Draft } from './draft.ts';
import { digest } from './hashing.ts';
import { type Principal, findMember, mintCredential } from './identity.ts';
import { emptyBalance } from './ledger.ts';
import { currentPolicy, policyVersions } from './policy.ts';
import type { RunRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, isRefusal, refuse } from './refusal.ts';
import { activeMs, isOpen, saveRun, updateClocks } from './run-clock.ts';
import { checkDispatch, checkLease, endRun, expireIfDue, findRun, runEnded } from './run-lifecycle.ts';
import { resolveLimits } from './run-limits.ts';
import { queueRun } from './run-queue.ts';
import { SECOND_MS, toTimestamp } from './time.ts';
import { own } from './validation.ts';

export const MAX_RUN_DEPTH = 16;
export const MAX_OPEN_CHILDREN = 1000;

export const agentPayloadId = (runId: string, part: 'input' | 'state' | 'output'): string => `${runId}/${part}`;

/** What the runtime learned from the definition of a hosted agent. */
export interface HostedAgent {
  labels: Labels;
  tools: string[] | null;
  subject: Subject | undefined;
}

/** `refusal` is why the agent's code was not asked. It stands even if the caller has since gained the role. */
type StartRun = Input<'startRun'> & { hosted?: HostedAgent; refusal?: Refusal };

export function runView(draft: Draft, run: RunRecord): Run {
  const { settled, reserved } = draft.get('balances', runBalanceId(run.id));
  return {
    id: run.id,
    agent: run.agent,
    user: run.user_id,
    labels: run.labels,
    parent_id: run.ancestor_ids.at(-1) ?? null,
    root_id: run.root_id,
    hosted: run.hosting !== null,
    status: run.status,
    reason: run.reason,
    limits: run.limits,
    tools: run.tools,
    settled_usd: formatUsd(settled.usd ?? 0n),
    reserved_usd: formatUsd(reserved.usd ?? 0n),
    settled: toQuantities(settled),
    reserved: toQuantities(reserved),
    active_seconds: activeMs(run, draft.nowMs) / SECOND_MS,
    created_at: toTimestamp(run.created_at_ms),
    ended_at: isOpen(run) ? null : toTimestamp(run.since_ms),
  };
}

function findParent(draft: Draft, principal: Principal, input: StartRun): Refusable<RunRecord | null> {
  if (input.parent_id === undefined) {
    return principal.kind === 'host' ? refuse('forbidden', 'A hosted agent may start only child runs.') : null;
  }
  if (input.hosted) return invalid('input', 'cannot be given for a child run');
  const found = findRun(draft, principal, input.parent_id);
  const parent = isRefusal(found) ? found : checkDispatch(draft, principal, found);
  if (isRefusal(parent)) return parent;
  if (parent.ancestor_ids.length + 1 >= MAX_RUN_DEPTH) {
    return refuse('limit_reached', `Runs may nest at most ${MAX_RUN_DEPTH} deep.`);
  }
  if (Object.keys(parent.open_children).length >= MAX_OPEN_CHILDREN) {
    return refuse('limit_reached', `A run may have at most ${MAX_OPEN_CHILDREN} open children.`);
  }
  return parent;
}

function chooseUser(
  draft: Draft,
  principal: Principal,
  input: StartRun,
  parent: RunRecord | null,
): Refusable<string | null> {
  if (principal.kind === 'member') {
    const { id } = principal.member;
    if ((input.user ?? id) !== id || (parent && parent.user_id !== id)) {
      return refuse('forbidden', 'A member starts runs only as themselves, and cannot choose "user".');
    }
    const hasLabels = Object.keys(input.labels ?? {}).length > 0;
    return hasLabels ? refuse('forbidden', 'A member cannot choose "labels".') : id;
  }
  if (parent) {
    const differs = input.user !== undefined && input.user !== parent.user_id;
    return differs ? invalid('user', "must be the parent run's user") : parent.user_id;
  }
  if (input.user === undefined) return null;
  return findMember(draft, input.user)?.id ?? refuse('not_a_member', `The user "${input.user}" is not a member.`);
}

function chooseLabels(input: StartRun, user: string | null, parent: RunRecord | null): Refusable<Labels> {
  const fixed: Labels = { ...parent?.labels, ...input.hosted?.labels, agent: input.agent };
  if (user !== null) fixed.user = user;
  for (const [name, value] of Object.entries(input.labels ?? {})) {
    const settled = own(fixed, name);
    if (settled !== value && (settled !== undefined || name === 'user')) {
      return invalid(`labels.${name}`, "is already set by the run's agent, user or parent");
    }
  }
  return { ...input.labels, ...fixed };
}

function narrowTools(...lists: (string[] | null | undefined)[]): string[] | null {
  const [first, ...others] = lists.flatMap((list) => (list ? [new Set(list)] : []));
  return first ? [...first].filter((tool) => others.every((other) => other.has(tool))) : null;
}

/** The first run on a subject fixes its content, of which only a hash is kept here. */
function pinSubject(draft: Draft, { agent, hosted }: StartRun): Refusal | undefined {
  if (!hosted?.subject) return undefined;
  const { field, ...subject } = hosted.subject;
  const [id, hash] = [`subject/${digest([agent, subject.id])}`, digest(subject)];
  const pinned = draft.find('marks', id) ?? draft.put('marks', { tenant_id: draft.tenantId, id, target_id: hash });
  return pinned.target_id === hash ? undefined : invalid(`input.${field}`, 'is already in use, with different content');
}

export function startRun(draft: Draft, input: StartRun, principal: Principal): Refusable<Output<'startRun'>> {
  const parent = input.refusal ?? checkNotFrozen(draft) ?? findParent(draft, principal, input);
  if (isRefusal(parent)) return parent;
  const user = chooseUser(draft, principal, input, parent);
  if (isRefusal(user)) return user;
  const labels = chooseLabels(input, user, parent);
  if (isRefusal(labels)) return labels;
  const limits = resolveLimits(currentPolicy(draft), input.limits ?? {}, principal.kind !== 'member');
  if (isRefusal(limits)) return limits;
  const conflict = pinSubject(draft, input);
  if (conflict) return conflict;

  const id = draft.environment.newId('run');
  const run = saveRun(draft, {
    tenant_id: draft.tenantId,
    id,
    agent: input.agent,
    user_id: user,
    labels,
    ancestor_ids: parent ? [...parent.ancestor_ids, parent.id] : [],
    root_id: parent && (parent.root_id ?? parent.id),
    limits,
    tools: narrowTools(input.tools, parent?.tools, input.hosted?.tools),
    status: 'running',
    reason: null,
    active_ms: 0,
    since_ms: draft.nowMs,
    ticking: true,
    waiting_ids: [],
    open_children: {},
    hosting: null,
    traceparent: draft.traceparent ?? parent?.traceparent ?? null,
    created_at_ms: draft.nowMs,
    due_at_ms: null,
  });
  draft.put('balances', emptyBalance(draft, runBalanceId(id)));
  if (input.hosted) {
    draft.putPayload(agentPayloadId(id, 'input'), { input: input.input });
    queueRun(draft, run, {
      lease: 0,
      phase: 'queued',
      due_at_ms: null,
      awaited_ids: [],
      heard: {},
      saves: 0,
      lapses: 0,
    });
  }
  draft.emit(
    'run.started',
    { run_id: id },
    { labels, limits, tools: run.tools, parent_id: parent?.id, ...policyVersions(draft) },
  );
  return { ...currentView(draft, id), token: mintCredential(draft, 'run', { runId: id }).token };
}

function currentView(draft: Draft, id: string): Run {
  updateClocks(draft);
  return runView(draft, draft.get('runs', id));
}

/** Ending a run again in the same way is a harmless repeat. */
function close(draft: Draft, found: RunRecord, status: 'canceled' | 'succeeded' | 'failed'): Refusal | Run {
  const run = expireIfDue(draft, found);
  if (isOpen(run)) endRun(draft, run, status);
  else if (run.status !== status) return runEnded(run);
  return currentView(draft, run.id);
}

export function cancelRun(draft: Draft, input: Input<'cancelRun'>, principal: Principal): Refusable<Run> {
  const run = findRun(draft, principal, input.run_id);
  return isRefusal(run) ? run : (checkLease(draft, principal) ?? close(draft, run, 'canceled'));
}

export function finishRun(draft: Draft, input: Input<'finishRun'>, principal: Principal): Refusable<Run> {
  const run = findRun(draft, principal, input.run_id);
  if (isRefusal(run)) return run;
  if (run.hosting) return refuse('wrong_state', 'A hosted run is finished by its agent. Cancel it instead.');
  return checkLease(draft, principal) ?? close(draft, run, input.status);
}
