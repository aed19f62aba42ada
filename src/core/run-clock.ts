// A run's status and active time follow from what it is waiting for.
import { runBalanceId } from './budgets.ts';
import type { Draft } from './draft.ts';
import type { OpenStatus, RunRecord } from './records.ts';
import { DAY_MS, SECOND_MS } from './time.ts';

const MAX_IDLE_MS = DAY_MS;

export const isOpen = (run: RunRecord): boolean => run.status === 'running' || run.status === 'suspended';

export const activeMs = (run: RunRecord, nowMs: number): number =>
  run.active_ms + (run.ticking ? Math.max(0, nowMs - run.since_ms) : 0);

export function expiresAtMs(run: RunRecord): number {
  if (!run.ticking) return run.since_ms + MAX_IDLE_MS;
  const { active_seconds } = run.limits;
  return active_seconds === null ? Infinity : run.since_ms + active_seconds * SECOND_MS - run.active_ms;
}

/** Saves a run, and keeps its due time and its parent's list of children in step. */
export function saveRun(draft: Draft, run: RunRecord): RunRecord {
  const dueAtMs = isOpen(run) ? Math.min(expiresAtMs(run), run.hosting?.due_at_ms ?? Infinity) : Infinity;
  const saved = draft.put('runs', { ...run, due_at_ms: Number.isFinite(dueAtMs) ? dueAtMs : null });
  draft.stirredRunIds.add(run.id);

  const parentId = run.ancestor_ids.at(-1);
  if (parentId === undefined) return saved;
  const parent = draft.get('runs', parentId);
  const status = isOpen(run) ? (run.status as OpenStatus) : undefined;
  if (isOpen(parent) && parent.open_children[run.id] !== status) {
    const { [run.id]: _before, ...siblings } = parent.open_children;
    saveRun(draft, { ...parent, open_children: status ? { ...siblings, [run.id]: status } : siblings });
  }
  return saved;
}

function phaseOf(draft: Draft, run: RunRecord): Pick<RunRecord, 'status' | 'ticking'> {
  const children = Object.values(run.open_children);
  if (run.hosting?.phase === 'leased' || children.includes('running')) return { status: 'running', ticking: true };
  const isWaiting = run.waiting_ids.length > 0 || children.length > 0 || run.hosting !== null;
  if (!isWaiting || draft.get('balances', runBalanceId(run.id)).in_flight > 0)
    return { status: 'running', ticking: true };
  // Waiting for a free worker is Bursar's time, not the run's.
  return { status: run.hosting?.phase === 'queued' ? 'running' : 'suspended', ticking: false };
}

/** Stops or starts the clocks of the runs that a command stirred, and of their ancestors. */
export function updateClocks(draft: Draft): void {
  // A Set visits what is added while it is being walked.
  for (const id of draft.stirredRunIds) {
    draft.stirredRunIds.delete(id);
    const run = draft.get('runs', id);
    const parentId = run.ancestor_ids.at(-1);
    if (parentId !== undefined) draft.stirredRunIds.add(parentId);
    // A run that is out of time stays so until it is ended.
    if (!isOpen(run) || draft.nowMs >= expiresAtMs(run)) continue;
    const phase = phaseOf(draft, run);
    if (phase.status === run.status && phase.ticking === run.ticking) continue;
    saveRun(draft, { ...run, ...phase, active_ms: activeMs(run, draft.nowMs), since_ms: draft.nowMs });
  }
}
