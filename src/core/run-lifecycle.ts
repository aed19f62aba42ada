// Finding runs, and the ways they end.
import type { RunStatus } from '../api/runs.ts';
import { isUnclaimed, moveAction } from './actions/transitions.ts';
import { lineageOf } from './admission.ts';
import { runBalanceId } from './budgets.ts';
import type { Draft } from './draft.ts';
import { type Principal, canReach, findMember } from './identity.ts';
import type { OpenStatus, RunRecord } from './records.ts';
import { type Refusable, type Refusal, notFound, refuse } from './refusal.ts';
import { activeMs, expiresAtMs, isOpen, saveRun } from './run-clock.ts';

export function findRun(draft: Draft, principal: Principal, id: string): Refusable<RunRecord> {
  const run = draft.find('runs', id);
  if (!run || !canReach(principal, run)) return notFound('run');
  draft.subject = { run_id: id };
  return run;
}

/** The run and its open descendants, parents first, loaded a level at a time. */
function openTree(draft: Draft, run: RunRecord): RunRecord[] {
  const tree: RunRecord[] = [];
  for (let level = [run]; level.length > 0;) {
    tree.push(...level);
    const childIds = level.flatMap((parent) => Object.keys(parent.open_children));
    level = draft.getAll('runs', childIds);
  }
  return tree;
}

/** Ends a run and its children. Actions that were never claimed end too; work in flight goes on. */
export function endRun(draft: Draft, run: RunRecord, status: Exclude<RunStatus, OpenStatus>, reason?: string): void {
  const tree = openTree(draft, run);
  const waitingIds = tree.flatMap((member) => member.waiting_ids);
  const waiting = draft.getAll('actions', waitingIds);
  const balanceIds = tree.map(({ id }) => runBalanceId(id));
  draft.need('balances', balanceIds);

  const inherited = status === 'expired' ? 'expired' : 'canceled';
  for (const member of tree) {
    const ending =
      member === run
        ? { status, reason: reason ?? null }
        : ({ status: inherited, reason: 'Its parent run ended.' } as const);
    const clock = { active_ms: activeMs(member, draft.nowMs), since_ms: draft.nowMs, ticking: false };
    saveRun(draft, { ...member, ...ending, ...clock, waiting_ids: [], open_children: {} });
    draft.emit(`run.${ending.status}`, { run_id: member.id }, { reason: ending.reason, active_ms: clock.active_ms });
  }
  for (const action of waiting.filter(isUnclaimed)) {
    moveAction(draft, action, { state: inherited, reason: 'Its run ended.' });
  }
}

/** Ends the run if it or an ancestor is out of time, and returns it as it now stands. */
export function expireIfDue(draft: Draft, run: RunRecord): RunRecord {
  const overdue = lineageOf(draft, run).findLast((member) => isOpen(member) && draft.nowMs >= expiresAtMs(member));
  if (!overdue) return run;
  const reason = overdue.ticking
    ? `It used its ${overdue.limits.active_seconds} active seconds.`
    : 'It waited for 24 hours.';
  draft.asSystem(() => endRun(draft, overdue, 'expired', reason));
  return draft.get('runs', run.id);
}

export function runEnded(run: RunRecord): Refusal {
  const detail = `The run has ended as ${run.status}.${run.reason ? ` ${run.reason}` : ''}`;
  return refuse('run_ended', detail, { run_id: run.id, state: run.status });
}

export function checkLease(draft: Draft, principal: Principal): Refusal | undefined {
  if (principal.kind !== 'host') return undefined;
  const { hosting } = draft.get('runs', principal.runId);
  if (hosting?.phase === 'leased' && hosting.lease === principal.lease) return undefined;
  return refuse('lease_lost', 'Another worker has taken over this run.');
}

/** The gate before any new work: the run and its ancestors are open, and its user still belongs. */
export function checkDispatch(draft: Draft, principal: Principal, found: RunRecord): Refusable<RunRecord> {
  const run = expireIfDue(draft, found);
  if (!isOpen(run)) return runEnded(run);
  if (run.user_id !== null && !findMember(draft, run.user_id)) {
    return refuse('not_a_member', `The run's user "${run.user_id}" is no longer a member.`);
  }
  return checkLease(draft, principal) ?? run;
}
