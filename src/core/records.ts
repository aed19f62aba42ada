// The stored state. Each record is plain JSON whose fields are its table's columns.
import type { ActionState } from '../api/actions.ts';
import type { BudgetMode, Freeze, Window } from '../api/budgets.ts';
import type { CyclesAction, CyclesUnit, Subject } from '../api/cycles.ts';
import type { Delivery, Destination } from '../api/notifications.ts';
import type { Limits, Policy, Stage } from '../api/policy.ts';
import type { Problem } from '../api/problem.ts';
import type { ReservationState } from '../api/reservations.ts';
import type { RunStatus } from '../api/runs.ts';
import type { JsonObject, Labels, Unit } from '../api/values.ts';
import type { Amounts } from '../api/amounts.ts';

interface Keyed {
  tenant_id: string;
  id: string;
}

/** A record that time alone can change. The sweeper ticks it at `due_at_ms`. */
interface Timed extends Keyed {
  created_at_ms: number;
  due_at_ms: number | null;
}

export interface Raise {
  unit: Unit;
  amount: string;
  /** One value of the budget's `each` label, or null for all. */
  value: string | null;
  until_ms: number;
}

export interface BudgetControls {
  frozen: Freeze | null;
  /** An inherited budget as it was when frozen, so that a change to its default cannot lift the freeze. */
  pinned: BudgetRecord | null;
  raises: Raise[];
}

export interface SettingsRecord extends Keyed {
  frozen: Freeze | null;
  destinations: Destination[];
  budget_controls: Record<string, BudgetControls>;
  time_zone: string;
  policy_version: number;
  budget_names: string[];
  created_at_ms: number;
}

export interface MemberRecord extends Keyed {
  roles: string[];
  email: string | null;
  removed: boolean;
  /** Rises with each removal, so that adding the member again does not revive their old keys. */
  generation: number;
}

export type CredentialKind = 'service' | 'platform' | 'member' | 'run' | 'link' | 'session';

export interface CredentialRecord extends Keyed {
  kind: CredentialKind;
  name: string | null;
  token_hash: string;
  /** The address that the holder of a link or a session has proved to be theirs. */
  verified_email: string | null;
  member_id: string | null;
  member_generation: number | null;
  run_id: string | null;
  revoked: boolean;
  created_at_ms: number;
  expires_at_ms: number | null;
}

export interface PolicyRecord extends Keyed {
  document: Policy;
  author: string;
  created_at_ms: number;
}

export interface BudgetRecord extends Keyed {
  unit: Unit;
  limit_amount: string;
  period: Window;
  match_labels: Labels;
  each_label: string | null;
  mode: BudgetMode;
  /** Percentages, in rising order. */
  thresholds: number[];
}

/** What one run tree, or one allowance of a budget in one window, has used. */
export interface BalanceRecord extends Keyed {
  settled: Amounts;
  reserved: Amounts;
  /** How many reservations are still `reserved`. */
  in_flight: number;
}

export interface CounterRecord extends Keyed {
  count: number;
}

export interface Hosting {
  /** Numbers each worker's hold on the run. */
  lease: number;
  phase: 'queued' | 'leased' | 'saved';
  /** When the lease lapses, or when a queued run's job is sent again. */
  due_at_ms: number | null;
  /** The actions that the saved agent waits for. */
  awaited_ids: string[];
  /** The states of awaited actions that it has already been woken for. */
  heard: Record<string, ActionState>;
  /** How often it has saved itself, and how often its worker was lost. */
  saves: number;
  lapses: number;
}

export type OpenStatus = Extract<RunStatus, 'running' | 'suspended'>;

export interface RunRecord extends Timed {
  agent: string;
  user_id: string | null;
  labels: Labels;
  /** From the root down to the parent. */
  ancestor_ids: string[];
  root_id: string | null;
  limits: Required<Limits>;
  tools: string[] | null;
  status: RunStatus;
  reason: string | null;
  /** Active time up to `since_ms`. More accrues only while `ticking`. */
  active_ms: number;
  since_ms: number;
  ticking: boolean;
  /** Its actions that wait for a person, a claim or reconciliation. */
  waiting_ids: string[];
  open_children: Record<string, OpenStatus>;
  hosting: Hosting | null;
  traceparent: string | null;
}

/** What a reservation made over the Cycles protocol has besides. */
export interface CyclesTerms {
  idempotency_key: string;
  subject: Subject;
  action: CyclesAction;
  unit: CyclesUnit;
  overage_policy: string | undefined;
  expires_at_ms: number;
}

/** The tools that the provider may run during a model call. */
export interface HostedTerms {
  /** What one call of each cost when this was reserved. */
  costs: Record<string, Amounts>;
  /** How many calls are held. */
  calls: number;
}

export interface ReservationRecord extends Timed {
  run_id: string | null;
  action_id: string | null;
  labels: Labels;
  state: ReservationState;
  estimate: Amounts;
  actual: Amounts | null;
  balance_ids: string[];
  model: string | null;
  service_tier: string | null;
  /** What policy said the model costs when this was reserved. */
  prices: NonNullable<Policy['prices']> | null;
  hosted: HostedTerms | null;
  cycles: CyclesTerms | null;
  provider_request_id: string | null;
  finalized_at_ms: number | null;
}

export interface ActionRecord extends Timed {
  run_id: string;
  root_run_id: string;
  tool: string;
  runs_in: 'bursar' | 'backend';
  stage: Stage;
  hash: string;
  definition_hash: string;
  /** Of the tool and arguments alone, to recognise the same call in another action. */
  call_hash: string;
  business_key: string | null;
  resources: string[];
  initiator: string | null;
  role: string | null;
  approvals_needed: number;
  auto_rule: string | null;
  previous_action_id: string | null;
  edited_from: string | null;
  editors: string[];
  replaced_by: string | null;
  changed_at_ms: number;
  state: ActionState;
  reason: string | null;
  decided_by: string[];
  /** When the proposal or its approval lapses. */
  expires_at_ms: number;
  attempt: number;
  /** When the provider can first have seen its key. Attempts that sent nothing do not count. */
  first_attempt_at_ms: number | null;
  /** The attempts' reservations that have not ended. */
  reservation_ids: string[];
  /** The cost that was last reported, in 10^-8 dollars. */
  reported_usd: string | null;
  /** An attempt may have had an effect that nobody has confirmed or ruled out. */
  in_doubt: boolean;
  /** How many more times Bursar will ask the provider what happened. */
  lookups_left: number;
  payload_ids: string[];
  traceparent: string | null;
}

export interface ApprovalRecord extends Keyed {
  action_id: string;
  member_id: string;
  member_generation: number;
  decision: 'approve' | 'reject';
  hash: string;
  created_at_ms: number;
}

/** Points from a business key, a call's hash or a resource to an action, or from an address to a member. */
export interface MarkRecord extends Keyed {
  target_id: string;
}

/** Private data. The store encrypts `value`. */
export interface PayloadRecord extends Keyed {
  value: JsonObject;
  created_at_ms: number;
}

export type Answer = { result: unknown } | { problem: Problem };

export interface ReceiptRecord extends Keyed {
  fingerprint: string;
  /** Null when the answer is private, and so kept as a payload. */
  answer: Answer | null;
  /** The action, reservation or run that it is about, and is pruned with. */
  owner_id: string | null;
  /** It started a run tree, and a repeat would do all of that again. So it outlasts its owner. */
  is_lasting: boolean;
  created_at_ms: number;
}

export interface DeliveryRecord
  extends Timed, Pick<Delivery, 'destination' | 'for_platform' | 'topic' | 'state' | 'attempts' | 'last_result'> {
  data: JsonObject;
  /** A job has been sent for it that no worker has taken yet. */
  is_queued: boolean;
}

export interface Records {
  deliveries: DeliveryRecord;
  settings: SettingsRecord;
  members: MemberRecord;
  credentials: CredentialRecord;
  policies: PolicyRecord;
  budgets: BudgetRecord;
  balances: BalanceRecord;
  counters: CounterRecord;
  runs: RunRecord;
  reservations: ReservationRecord;
  actions: ActionRecord;
  approvals: ApprovalRecord;
  marks: MarkRecord;
  payloads: PayloadRecord;
  receipts: ReceiptRecord;
}

export type Table = keyof Records;
export type TimedTable = 'runs' | 'reservations' | 'actions' | 'deliveries';

export interface Key {
  table: Table;
  id: string;
}

export interface Job {
  type: 'host' | 'execute' | 'reconcile' | 'deliver';
  tenant_id: string;
  id: string;
}
