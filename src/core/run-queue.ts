// Hands a hosted run to the workers.
import type { Draft } from './draft.ts';
import type { ActionRecord, Hosting, RunRecord } from './records.ts';
import { isOpen, saveRun } from './run-clock.ts';
import { MINUTE_MS } from './time.ts';

/** A job can be lost with the worker that took it, so it is sent again until someone takes the lease. */
const REQUEUE_MS = MINUTE_MS;

export function queueRun(draft: Draft, run: RunRecord, hosting: Hosting): RunRecord {
  draft.enqueue('host', run.id);
  const queued: Hosting = { ...hosting, phase: 'queued', awaited_ids: [], due_at_ms: draft.nowMs + REQUEUE_MS };
  return saveRun(draft, { ...run, hosting: queued });
}

export function wakeRunAwaiting(draft: Draft, action: ActionRecord): void {
  const root = draft.get('runs', action.root_run_id);
  const { hosting } = root;
  if (!isOpen(root) || !hosting?.awaited_ids.includes(action.id) || hosting.heard[action.id] === action.state) return;
  queueRun(draft, root, { ...hosting, heard: { ...hosting.heard, [action.id]: action.state } });
}
