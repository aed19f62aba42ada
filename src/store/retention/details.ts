// Deletes the private payloads of what has been over for long enough. It walks only the payloads that are left.
import { toTimestamp } from '../../core/time.ts';
import { idPrefixAt } from '../ids.ts';
import {
  ACTION_IS_OPEN,
  PAYLOADS,
  RESERVATION_ENDED_MS,
  RESERVATION_IS_OPEN,
  batchesOf,
  belongsToOwners,
  describeTrees,
  idsOf,
} from './history.ts';
import { type Store, currentMs, select, underTenantLock } from './tenant-lock.ts';

type Range = [from: string, to: string];

/** A payload's id starts with its owner's, which holds its time. A destination's secrets are in none of these. */
const rangesBefore = (cutoffMs: number): Range[] => [
  ...['act', 'run', 'res'].map((kind): Range => [`${kind}_`, idPrefixAt(kind, cutoffMs)]),
  ['receipt/', 'receipt0'],
];

const TENANTS_WITH_OLD_PAYLOADS = `
  select tenant_id, "from", "to" from bursar.tenants, unnest($1::text[], $2::text[]) range ("from", "to"), lateral (
    select from bursar.payloads
    where tenant_id = tenants.tenant_id and id > "from" and id < "to" and created_at_ms < $3 limit 1) found`;

/** Whose tree each owner is in. A reservation that has none says for itself whether it is over. */
const OWNERS = `
  select owner.key as id, found.* from unnest($2::text[]) owner (key), lateral (
    select root_run_id collate "C" as root, null::boolean as is_over from bursar.agent_actions where tenant_id = $1 and id = owner.key
    union all
    select coalesce(root_id, id), null from bursar.agent_runs where tenant_id = $1 and id = owner.key
    union all
    select (select coalesce(root_id, id) from bursar.agent_runs where tenant_id = $1 and id = usage.run_id),
      not ${RESERVATION_IS_OPEN} and ${RESERVATION_ENDED_MS} < $3
    from bursar.agent_usage usage where tenant_id = $1 and id = owner.key) found`;

/** A provider's news may have come since the tree was looked at. */
const STIRRED_ACTIONS = `
  select id from bursar.agent_actions where tenant_id = $1 and id = any($2) and (${ACTION_IS_OPEN} or changed_at_ms >= $3)`;

interface Pass {
  store: Store;
  tenantId: string;
  cutoffMs: number;
  /** Whether each tree of the last batch is over, since a large one spans many. */
  verdicts: Map<string, boolean>;
}

async function ownersThatAreOver(pass: Pass, payloadIds: string[]): Promise<string[]> {
  const { store, tenantId, cutoffMs } = pass;
  const ownerIds = [...new Set(payloadIds.map((id) => id.slice(0, id.indexOf('/'))))];
  type Owner = { id: string; root: string | null; is_over: boolean | null };
  const owners = await select<Owner>(store, OWNERS, [tenantId, ownerIds, cutoffMs]);
  const roots = new Set(owners.flatMap(({ root }) => root ?? []));
  pass.verdicts = new Map([...pass.verdicts].filter(([id]) => roots.has(id)));
  const unjudged = [...roots].filter((id) => !pass.verdicts.has(id));
  for (const { id, isOpen, lastMs } of await describeTrees(store, tenantId, unjudged))
    pass.verdicts.set(id, !isOpen && lastMs < cutoffMs);
  return idsOf(owners.filter(({ root, is_over }) => (root === null ? is_over : pass.verdicts.get(root))));
}

async function deleteBatch(pass: Pass, payloadIds: string[], haveOwners: boolean): Promise<void> {
  const { store, tenantId, cutoffMs } = pass;
  const chosen = haveOwners ? await ownersThatAreOver(pass, payloadIds) : payloadIds;
  if (chosen.length === 0) return;
  await underTenantLock(store, tenantId, async (sql, emit) => {
    const stirred = new Set(idsOf(await sql(STIRRED_ACTIONS, [tenantId, chosen, cutoffMs])));
    const values = [tenantId, chosen.filter((id) => !stirred.has(id))];
    const listed = 'tenant_id = $1 and id = any($2)';
    const where = haveOwners ? belongsToOwners(PAYLOADS) : listed;
    const { length: count } = await sql(`delete from bursar.payloads where ${where} returning 1`, values);
    await sql(`update bursar.agent_actions set payload_ids = '[]' where ${listed}`, values);
    if (count > 0) await emit('details.deleted', { count, ended_before: toTimestamp(cutoffMs) });
  });
}

/** Any number of processes may do this at once. A tenant that fails holds up no other. */
export async function deleteOldDetails(store: Store, keptMs: number, shouldStop: () => boolean): Promise<void> {
  if (shouldStop()) return;
  const cutoffMs = (await currentMs(store)) - keptMs;
  const ranges = rangesBefore(cutoffMs);
  const found = await select<{ tenant_id: string; from: string; to: string }>(store, TENANTS_WITH_OLD_PAYLOADS, [
    ranges.map(([from]) => from),
    ranges.map(([, to]) => to),
    cutoffMs,
  ]);
  const failures: unknown[] = [];
  for (const { tenant_id: tenantId, from, to } of found) {
    const pass: Pass = { store, tenantId, cutoffMs, verdicts: new Map() };
    const old = { table: 'payloads', where: 'id > $3 and id < $4 and created_at_ms < $5' };
    try {
      for await (const rows of batchesOf(store, tenantId, old, [from, to, cutoffMs])) {
        if (shouldStop()) return;
        await deleteBatch(pass, idsOf(rows), from !== 'receipt/');
      }
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}
