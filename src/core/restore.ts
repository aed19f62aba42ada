// A restored database has missed what came after its backup, so whatever was open then may have happened since.
import { revoke } from './access.ts';
import { becomeUnknown } from './actions/lapse.ts';
import { saveAction } from './actions/transitions.ts';
import type { Draft } from './draft.ts';
import { endDelivery } from './notifications.ts';
import { PLATFORM_ID } from './platform.ts';
import { settingsOf } from './policy.ts';
import type { ActionRecord, TimedTable } from './records.ts';
import { endReservation } from './reservations.ts';
import { isOpen } from './run-clock.ts';
import { endRun } from './run-lifecycle.ts';
import { toTimestamp } from './time.ts';

const RESTORED = 'The database was restored from a backup.';

export type HaltedTable = TimedTable | 'credentials';

/** The freeze is Bursar's own, so that no member can lift it. */
export function noteRestore(draft: Draft, { backup_at }: { backup_at: string | undefined }): null {
  draft.emit('database.restored', {}, { backup_at });
  if (draft.tenantId === PLATFORM_ID) return null;
  const settings = settingsOf(draft);
  const earlier = settings.frozen?.reason;
  const noted = earlier === undefined ? RESTORED : `${RESTORED} It was frozen before that: ${earlier}`;
  const reason = earlier?.startsWith(RESTORED) ? earlier : noted;
  draft.put('settings', { ...settings, frozen: { by: draft.actor, reason, at: toTimestamp(draft.nowMs) } });
  draft.emit('tenant.frozen', {}, { reason });
  return null;
}

/**
 * A pending action too may have been approved and paid since. As unknown it keeps its business key, and no claim
 * can follow, because its run ends. One that was only ever to be proposed just ends with its run.
 */
function haltAction(draft: Draft, action: ActionRecord): void {
  const { state, stage, first_attempt_at_ms, created_at_ms } = action;
  if (stage === 'propose_only') return;
  // In doubt, so that one attempt's word that it sent nothing does not free the key.
  if (state === 'unknown') saveAction(draft, { ...action, in_doubt: true });
  if (state !== 'pending' && state !== 'approved' && state !== 'executing') return;
  becomeUnknown(draft, action, {
    reason: `${RESTORED} This action was ${state} then, and may have run since.`,
    in_doubt: true,
    first_attempt_at_ms: first_attempt_at_ms ?? created_at_ms,
  });
}

/** Send it for actions before runs: a run's end would cancel them, and so say that they never ran. */
export function haltRestored(draft: Draft, { table, id }: { table: HaltedTable; id: string }): null {
  if (table === 'actions') haltAction(draft, draft.get(table, id));
  else if (table === 'deliveries') endDelivery(draft, { id, outcome: 'failed', result: RESTORED });
  else if (table === 'credentials') revoke(draft, draft.get(table, id), 'key.revoked');
  else if (table === 'runs') {
    const run = draft.get(table, id);
    if (isOpen(run)) endRun(draft, run, 'canceled', RESTORED);
  } else {
    const hold = draft.get(table, id);
    if (hold.state === 'reserved') endReservation(draft, hold, { state: 'unknown' }, { reason: RESTORED });
  }
  return null;
}
