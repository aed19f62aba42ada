import type { Records, Table } from '../core/records.ts';

export interface TableSpec<Column extends string = string> {
  name: string;
  /** The columns that may change after the insert. */
  mutable: Column[];
  /** Read too rarely, or too large, to keep in memory after a batch. */
  transient?: true;
}

export const TABLES: { [T in Table]: TableSpec<T extends 'payloads' ? string : keyof Records[T] & string> } = {
  settings: {
    name: 'settings',
    mutable: ['policy_version', 'budget_names', 'budget_controls', 'frozen', 'destinations'],
  },
  members: { name: 'members', mutable: ['roles', 'email', 'removed', 'generation'] },
  credentials: { name: 'credentials', mutable: ['revoked'] },
  policies: { name: 'policies', mutable: [] },
  budgets: {
    name: 'budgets',
    mutable: ['unit', 'limit_amount', 'period', 'match_labels', 'each_label', 'mode', 'thresholds'],
  },
  balances: { name: 'balances', mutable: ['settled', 'reserved', 'in_flight'] },
  counters: { name: 'counters', mutable: ['count'] },
  runs: {
    name: 'agent_runs',
    mutable: [
      'status',
      'reason',
      'active_ms',
      'since_ms',
      'ticking',
      'waiting_ids',
      'open_children',
      'hosting',
      'due_at_ms',
    ],
  },
  reservations: {
    name: 'agent_usage',
    mutable: ['state', 'actual', 'cycles', 'provider_request_id', 'finalized_at_ms', 'due_at_ms'],
  },
  actions: {
    name: 'agent_actions',
    mutable: [
      'role',
      'approvals_needed',
      'replaced_by',
      'changed_at_ms',
      'state',
      'reason',
      'decided_by',
      'expires_at_ms',
      'attempt',
      'first_attempt_at_ms',
      'reservation_ids',
      'reported_usd',
      'in_doubt',
      'lookups_left',
      'payload_ids',
      'due_at_ms',
    ],
  },
  approvals: { name: 'agent_approvals', mutable: [] },
  deliveries: {
    name: 'deliveries',
    mutable: ['state', 'is_queued', 'attempts', 'last_result', 'due_at_ms'],
    transient: true,
  },
  marks: { name: 'marks', mutable: ['target_id'] },
  payloads: { name: 'payloads', mutable: ['key_id', 'sealed', 'created_at_ms'], transient: true },
  receipts: { name: 'receipts', mutable: [], transient: true },
};

export const TABLE_NAMES = Object.keys(TABLES) as Table[];
