// Keeps what tenants inherit in memory, and reads it again whenever its revision has moved.
import type { Sql } from '../api/definitions.ts';
import { PLATFORM_ID, type Platform } from '../core/platform.ts';
import type { Vault } from './vault.ts';

export interface StoredPlatform extends Platform {
  /** Every key that a payload may be under, and the one that seals. */
  payloadKeyIds: string[];
  sealingKeyId: string;
}

export const PLATFORM_REVISION = `(select revision from bursar.tenants where tenant_id = '${PLATFORM_ID}')`;

// One statement, so that all of it is from one revision.
const LOAD = `
  select ${PLATFORM_REVISION} as revision, settings.policy_version as "policyVersion", policies.document as policy,
    settings.destinations,
    array(select id from bursar.payload_keys) as "payloadKeyIds",
    (select id from bursar.payload_keys where is_current) as "sealingKeyId",
    (select coalesce(json_agg(budget order by budget.id), '[]') from bursar.budgets budget
     where budget.tenant_id = settings.tenant_id and settings.budget_names::jsonb ? budget.id) as budgets,
    (select coalesce(json_agg(key), '[]') from bursar.credentials key
     where key.tenant_id = settings.tenant_id and not key.revoked) as keys
  from bursar.settings join bursar.policies
    on policies.tenant_id = settings.tenant_id and policies.id = settings.policy_version::text
  where settings.tenant_id = '${PLATFORM_ID}'`;

export class PlatformCache {
  /** What was last read. It may be out of date. */
  latest: StoredPlatform | undefined;
  readonly #vault: Vault;

  constructor(vault: Vault) {
    this.#vault = vault;
  }

  /** Throws if a key has come into use that this process lacks, which then decides and reads nothing more. */
  async at(sql: Sql, revision: string): Promise<StoredPlatform> {
    if (this.latest?.revision === revision) return this.latest;
    const [platform] = (await sql(LOAD)) as [StoredPlatform];
    this.#vault.require(platform.payloadKeyIds);
    return (this.latest = platform);
  }
}
