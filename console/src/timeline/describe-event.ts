// Events in plain words.
import type { Event, Json } from '../api/client.ts';
import { formatUsd } from '../../../src/format/money.ts';
import { humanize } from '../../../src/format/text.ts';

export interface EventDescription {
  title: string;
  details: string[];
  tone?: 'good' | 'caution' | 'bad';
}

const TONES: Record<string, EventDescription['tone']> = {
  approved: 'good',
  succeeded: 'good',
  unknown: 'caution',
  needs_attention: 'caution',
  reopened: 'caution',
  lease_lapsed: 'caution',
  denied: 'bad',
  rejected: 'bad',
  failed: 'bad',
};

const DENIED_COMMANDS: Record<string, string> = {
  propose: 'Proposal',
  reserve: 'Reservation',
  decide: 'Decision',
  claim: 'Execution',
  cancelRun: 'Cancellation',
  cancelAction: 'Cancellation',
  editAction: 'Edit',
  resolveAction: 'Resolution',
  resolveReservation: 'Resolution',
};

const textOf = (value: Json | undefined): string | undefined =>
  typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;

function usdOf(quantities: Json | undefined): string | undefined {
  const usd = (quantities as { usd?: Json } | null | undefined)?.usd;
  return typeof usd === 'string' ? formatUsd(usd) : undefined;
}

function titleOf({ type, actor, data }: Event): string {
  const by = actor.startsWith('member:') ? ` by ${actor.slice('member:'.length)}` : '';
  const call = data.model === undefined ? 'Cost' : 'Model call';
  const role = textOf(data.role);
  const titles: Record<string, string> = {
    'database.restored': 'The database was restored from a backup',
    'run.hosted': 'Agent began work',
    'run.suspended': 'Run suspended while it waits for an action',
    'run.lease_lapsed': 'Its worker was lost',
    'reservation.reserved': `${call} reserved`,
    'reservation.settled': `${call} settled${by}`,
    'reservation.released': `${call} released${by}, not charged`,
    'reservation.unknown': `${call} not reported, so it stays reserved`,
    'action.proposed':
      role === undefined ? 'Proposed, and policy needs no person for it' : `Proposed${by}, for approval by ${role}`,
    'action.approved': `Approved${by}`,
    'action.partly_approved': `Approved${by}, and waiting for another approver`,
    'action.auto_approved': `Approved automatically by the rule ${textOf(data.rule)}`,
    'budget.would_deny': 'An observed budget would have denied this',
    'request.dry_run': `Dry run: ${textOf(data.decision)}`,
    'action.rejected': `Rejected${by}`,
    'action.executing': `Execution started, attempt ${textOf(data.attempt) ?? 1}`,
    'action.not_executed': 'The attempt did nothing',
    'action.submitted': 'Submitted to provider',
    'action.unknown': 'Checking provider outcome',
    'action.reconciling': 'Asking the provider what happened',
    'action.needs_attention': 'Needs a person',
    'action.succeeded': by ? `Marked as succeeded${by}` : 'Action succeeded',
    'action.failed': by ? `Marked as failed${by}` : 'Action failed',
    'details.deleted': 'Old private details deleted',
    'history.pruning': 'Pruning of old history began',
    'history.pruned': 'Old history pruned',
    'request.denied': `${DENIED_COMMANDS[textOf(data.command) ?? ''] ?? 'Request'}${by} denied`,
  };
  if (data.reversed === true) return 'Reversed: it failed after it had succeeded';
  return titles[type] ?? humanize(type.replaceAll('.', ' ')) + by;
}

function costOf({ data }: Event): string | undefined {
  const [actual, estimate] = [usdOf(data.actual), usdOf(data.estimate)];
  return actual === undefined ? estimate && `estimated ${estimate}` : `cost ${actual}`;
}

export function describeEvent(event: Event): EventDescription {
  const { type, data } = event;
  const reference = textOf(data.provider_request_id);
  const details = [
    textOf(data.reason) ?? textOf(data.code)?.replaceAll('_', ' '),
    textOf(data.model),
    costOf(event),
    reference && `provider reference ${reference}`,
  ];
  return {
    title: titleOf(event),
    details: details.filter((detail) => detail !== undefined),
    tone: TONES[type.slice(type.indexOf('.') + 1)],
  };
}
