// What pruning removes with each kind of record. $1 is the tenant, and $2 the records' ids.
import { ACTION_IS_OPEN, type Belongings, PAYLOADS, under } from './history.ts';

export interface Removal {
  table: string;
  /** Checked again under the lock, since news can come after a record was chosen. */
  still?: string;
  /** Runs first. */
  prepare?: string;
  belongings: Belongings[];
}

const RECEIPTS: Belongings = { table: 'receipts', where: 'owner_id = owner.key and not is_lasting' };
const CARRIED: Belongings = { table: 'pruned_amounts', where: 'id = owner.key' };

/** The marks that point to an action, whose ids are made from its columns. */
const marksOfAction = (id: string, join = ''): Belongings => ({
  table: 'marks',
  where: `target_id = owner.key and id = any(array(
    select ${id} from bursar.agent_actions action ${join} where action.tenant_id = $1 and action.id = owner.key))`,
});

/** Every success under a business key leaves this mark. Such an action is what stops a second payment. */
const GUARDS_A_KEY = `exists (
  select from bursar.marks where tenant_id = $1 and marks.id = 'succeeded/' || root_run_id || '/' || call_hash offset 0)`;

/** So that a balance is still the sum of its reservations and of what was carried over. */
const CARRY_OVER = `
  insert into bursar.pruned_amounts as carried
  select $1::text, balance.id, key, sum(value::numeric)
  from bursar.agent_usage usage, json_array_elements_text(balance_ids) balance (id), json_each_text(actual)
  where tenant_id = $1 and usage.id = any($2) and value <> '0' group by 2, 3
  on conflict (tenant_id, id, unit) do update set amount = carried.amount + excluded.amount`;

export const REMOVALS = {
  reservations: { table: 'agent_usage', prepare: CARRY_OVER, belongings: [RECEIPTS, PAYLOADS] },
  actions: {
    table: 'agent_actions',
    still: `not (${ACTION_IS_OPEN} or in_doubt or ${GUARDS_A_KEY})`,
    belongings: [
      RECEIPTS,
      PAYLOADS,
      { table: 'agent_approvals', where: under('owner.key') },
      { table: 'marks', where: under('owner.key') },
      marksOfAction(`'holder/' || business_key`),
      marksOfAction(`'rejected/' || root_run_id || '/' || call_hash`),
      marksOfAction(
        `'resource/' || left(encode(sha256(convert_to(resource, 'UTF8')), 'hex'), 32) || '/' || action.id`,
        ', jsonb_array_elements_text(resources) resource',
      ),
    ],
  },
  runs: {
    table: 'agent_runs',
    belongings: [
      RECEIPTS,
      PAYLOADS,
      CARRIED,
      { table: 'balances', where: 'id = owner.key' },
      { table: 'credentials', where: 'run_id = owner.key' },
      { table: 'counters', where: under(`'attempts/' || owner.key`) },
      { table: 'counters', where: `id = 'steps/' || owner.key` },
      { table: 'marks', where: under(`'asked/' || owner.key`) },
    ],
  },
  receipts: { table: 'receipts', belongings: [{ table: 'payloads', where: `id = 'receipt/' || owner.key` }] },
  deliveries: { table: 'deliveries', belongings: [] },
  credentials: { table: 'credentials', belongings: [] },
  counters: { table: 'counters', belongings: [] },
} satisfies Record<string, Removal>;
