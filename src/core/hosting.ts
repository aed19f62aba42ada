// The commands of a worker that hosts an agent, under a numbered lease.
import type { AgentStep } from '../api/definitions.ts';
import type { Json } from '../api/values.ts';
import { isWaiting } from './actions/transitions.ts';
import type { Draft } from './draft.ts';
import type { ActionRecord, Hosting, RunRecord } from './records.ts';
import { type Refusable, isRefusal, refuse } from './refusal.ts';
import { isOpen, saveRun } from './run-clock.ts';
import { checkLease, endRun, expireIfDue, runEnded } from './run-lifecycle.ts';
import { queueRun } from './run-queue.ts';
import { agentPayloadId } from './runs.ts';
import { SECOND_MS } from './time.ts';

export const LEASE_MS = 30 * SECOND_MS;
/** An agent that keeps killing its workers is given up on. */
const MAX_LAPSES = 3;

export interface Lease {
  lease: number;
  agent: string;
  input: Json | undefined;
  state: string | undefined;
  stepId: string;
  traceparent: string | null;
}

export interface Held {
  run_id: string;
  lease: number;
}

type HostedRun = RunRecord & { hosting: Hosting };

/** Null when there is nothing to do, which makes a repeated job harmless. */
export function takeLease(draft: Draft, input: { run_id: string; agents: string[] }): Refusable<Lease | null> {
  const found = draft.find('runs', input.run_id);
  const run = found && expireIfDue(draft, found);
  if (!run || !isOpen(run) || run.hosting?.phase !== 'queued') return null;
  if (!input.agents.includes(run.agent)) return null;
  const [inputId, stateId] = [agentPayloadId(run.id, 'input'), agentPayloadId(run.id, 'state')];
  draft.need('payloads', [inputId, stateId]);

  const lease = run.hosting.lease + 1;
  saveRun(draft, { ...run, hosting: { ...run.hosting, lease, phase: 'leased', due_at_ms: draft.nowMs + LEASE_MS } });
  draft.emit(lease === 1 ? 'run.hosted' : 'run.resumed', { run_id: run.id }, { lease });
  const state = draft.find('payloads', stateId)?.value.state as string | undefined;
  return {
    lease,
    agent: run.agent,
    input: draft.get('payloads', inputId).value.input,
    state,
    stepId: String(run.hosting.saves),
    traceparent: run.traceparent,
  };
}

function heldRun(draft: Draft, { run_id, lease }: Held): Refusable<HostedRun> {
  draft.subject = { run_id };
  const run = expireIfDue(draft, draft.get('runs', run_id));
  if (!isOpen(run)) return runEnded(run);
  return checkLease(draft, { kind: 'host', runId: run_id, lease }) ?? (run as HostedRun);
}

export function renewLease(draft: Draft, input: Held): Refusable<null> {
  const run = heldRun(draft, input);
  if (isRefusal(run)) return run;
  saveRun(draft, { ...run, hosting: { ...run.hosting, due_at_ms: draft.nowMs + LEASE_MS } });
  return null;
}

function suspend(draft: Draft, run: HostedRun, step: Extract<AgentStep, { status: 'waiting' }>): Refusable<null> {
  draft.need('actions', step.actionIds);
  const awaited = step.actionIds.map((id) => draft.find('actions', id));
  if (awaited.length === 0 || awaited.some((action) => action?.root_run_id !== run.id)) {
    endRun(draft, run, 'failed', 'The agent asked to wait, but not for actions of its own.');
    return refuse('wrong_state', 'An agent can wait only for its own actions.');
  }
  draft.putPayload(agentPayloadId(run.id, 'state'), { state: step.state });
  draft.emit('run.suspended', { run_id: run.id }, { action_ids: step.actionIds });
  const ready = (awaited as ActionRecord[]).filter((action) => !isWaiting(action));
  const heard = Object.fromEntries(ready.map(({ id, state }) => [id, state]));
  const hosting = { ...run.hosting, heard, saves: run.hosting.saves + 1 };
  // A decision may have arrived while the worker was still saving.
  if (ready.some(({ id, state }) => run.hosting.heard[id] !== state)) queueRun(draft, run, hosting);
  else
    saveRun(draft, { ...run, hosting: { ...hosting, phase: 'saved', due_at_ms: null, awaited_ids: step.actionIds } });
  return null;
}

export function endLease(draft: Draft, input: Held & { step: AgentStep }): Refusable<null> {
  const run = heldRun(draft, input);
  if (isRefusal(run)) return run;
  const { step } = input;
  if (step.status === 'waiting') return suspend(draft, run, step);
  if (step.status === 'succeeded') draft.putPayload(agentPayloadId(run.id, 'output'), { output: step.output });
  endRun(draft, run, step.status, step.status === 'failed' ? step.reason : undefined);
  return null;
}

export function tickRun(draft: Draft, found: RunRecord): void {
  const run = expireIfDue(draft, found);
  const { hosting } = run;
  if (!isOpen(run) || !hosting?.due_at_ms || draft.nowMs < hosting.due_at_ms) return;
  const hasLapsed = hosting.phase === 'leased';
  if (hasLapsed) draft.emit('run.lease_lapsed', { run_id: run.id }, { lease: hosting.lease });
  const lapses = hosting.lapses + Number(hasLapsed);
  if (lapses > MAX_LAPSES) endRun(draft, run, 'failed', `Its worker was lost ${lapses} times.`);
  else queueRun(draft, run, { ...hosting, lapses });
}
