// Checks the credentials of many callers, in any tenants, together.
import { needs } from '../core/decide.ts';
import { Draft, NotLoaded } from '../core/draft.ts';
import { type Caller, authenticate } from '../core/identity.ts';
import type { Key } from '../core/records.ts';
import { isRefusal } from '../core/refusal.ts';
import { environmentAt } from './ids.ts';
import { load } from './load.ts';
import { RecordSet } from './record-set.ts';
import type { Storage } from './transaction.ts';

export interface Claimant {
  tenantId: string;
  caller: Caller;
}

export function findGenuine(
  { database, vault, clock, platform }: Storage,
  claimants: Claimant[],
): Promise<Set<Claimant>> {
  const genuine = new Set<Claimant>();
  const records = new Map<string, RecordSet>();
  let wanted = new Map<string, Key[]>();
  const want = (tenantId: string, keys: Key[]): void => {
    if (!records.has(tenantId)) records.set(tenantId, new RecordSet(tenantId));
    if (!wanted.get(tenantId)?.push(...keys)) wanted.set(tenantId, keys);
  };
  for (const { tenantId, caller } of claimants) want(tenantId, needs({ caller, input: {} }));

  return database.connect(async (sql) => {
    for (let open = claimants; open.length > 0;) {
      const loaded = await load(
        sql,
        vault,
        [...wanted].map(([tenantId, keys]) => ({ tenantId, keys })),
      );
      for (const tenantRecords of records.values()) loaded.addTo(tenantRecords);
      const environment = environmentAt(clock?.() ?? loaded.nowMs, await platform.at(sql, loaded.platformRevision));
      wanted = new Map();
      open = open.filter((claimant) => {
        const { tenantId, caller } = claimant;
        try {
          const draft = new Draft(records.get(tenantId) as RecordSet, tenantId, environment);
          if (!isRefusal(authenticate(draft, caller))) genuine.add(claimant);
          return false;
        } catch (error) {
          if (!(error instanceof NotLoaded)) throw error;
          want(tenantId, error.keys);
          return true;
        }
      });
    }
    return genuine;
  });
}
