// Keeps what tenants inherit in memory, and reads it again whenever its revision has moved.
import type { Sql } from '../api/definitions.ts';
import { PLATFORM_ID, type Platform } from '../core/platform.ts';

export const PLATFORM_REVISION = `(select revision from bursar.tenants where tenant_id = '${PLATFORM_ID}')`;

// One statement, so that all of it is from one revision.
const LOAD = `
  select ${PLATFORM_REVISION} as revision, settings.policy_version as "policyVersion", policies.document as policy,
    settings.destinations,
    (select coalesce(json_agg(budget order by budget.id), '[]') from bursar.budgets budget
     where budget.tenant_id = settings.tenant_id and settings.budget_names::jsonb ? budget.id) as budgets,
    (select coalesce(json_agg(key), '[]') from bursar.credentials key
     where key.tenant_id = settings.tenant_id and not key.revoked) as keys
  from bursar.settings join bursar.policies
    on policies.tenant_id = settings.tenant_id and policies.id = settings.policy_version::text
  where settings.tenant_id = '${PLATFORM_ID}'`;

export class PlatformCache {
  /** What was last read. It may be out of date. */
  latest: Platform | undefined;

  async at(sql: Sql, revision: string): Promise<Platform> {
    if (this.latest?.revision !== revision) [this.latest] = await sql<Platform>(LOAD);
    return this.latest as Platform;
  }
}
