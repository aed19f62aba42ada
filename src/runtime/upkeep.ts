// The doctor and pruning. Both work on the database directly, and are safe while servers use it.
import type { Checkpoint } from '../core/chain-check.ts';
import { checkDays } from '../core/retention.ts';
import { type Database, sqlOn } from '../store/database.ts';
import { checkDurability, checkPrivileges } from '../store/doctor/safeguards.ts';
import { type Counts, type Finding, examineTenant } from '../store/doctor/tenant.ts';
import { BURSAR_SCHEMA } from '../store/migrations/index.ts';
import { type Pruned, pruneTenant } from '../store/retention/prune.ts';
import { type Store, currentMs } from '../store/retention/tenant-lock.ts';
import type { Vault } from '../store/vault.ts';

/** A wrong key fails every payload, and the first few say as much as all would. */
const MAX_LISTED_PER_CHECK = 20;

/** Neither migrates, so that looking at a database never changes its schema. */
async function tenantsOf(database: Database, only: string | undefined): Promise<string[]> {
  const sql = sqlOn(database);
  const exists =
    (await sql(`select from pg_tables where schemaname = 'bursar' and tablename = 'migrations'`)).length > 0;
  if (!exists) throw new Error('This database holds no Bursar.');
  const rows = await sql<{ id?: string }>(`
    begin read only; set local row_security = off;
    select from bursar.migrations; select tenant_id as id from bursar.tenants order by 1; commit`);
  const tenants = rows.flatMap(({ id }) => id ?? []);
  const [version, known] = [rows.length - tenants.length, BURSAR_SCHEMA.migrations.length];
  if (version !== known)
    throw new Error(`The database is at version ${version}, and this Bursar at ${known}. Upgrade the older one.`);
  if (only !== undefined && !tenants.includes(only)) throw new Error(`There is no tenant "${only}".`);
  return only === undefined ? tenants : [only];
}

export interface Diagnosis {
  checked: Counts & { tenants: number };
  /** How many problems each check found. */
  problems: Record<Finding['check'], number>;
  /** The first of them. */
  findings: Finding[];
}

export async function diagnose(
  { database, vault }: { database: Database; vault: Vault },
  { tenant, checkpoints = [] }: { tenant?: string | undefined; checkpoints?: Checkpoint[] } = {},
): Promise<Diagnosis> {
  const tenants = await tenantsOf(database, tenant);
  const checked = { tenants: tenants.length, reservations: 0, balances: 0, events: 0, payloads: 0 };
  const problems = { balances: 0, chain: 0, payloads: 0, privileges: 0, durability: 0 };
  const findings: Finding[] = [];
  const report = (finding: Finding): void => {
    if (++problems[finding.check] <= MAX_LISTED_PER_CHECK) findings.push(finding);
  };
  for (const detail of await checkPrivileges(sqlOn(database))) report({ check: 'privileges', detail });
  for (const detail of await checkDurability(sqlOn(database))) report({ check: 'durability', detail });

  const unseen = new Map<string, Checkpoint[]>(checkpoints.map((point) => [point.tenant, []]));
  for (const point of checkpoints) unseen.get(point.tenant)?.push(point);
  for (const id of tenants) {
    await examineTenant(database, id, { vault, checkpoints: unseen.get(id) ?? [], counts: checked, report });
    unseen.delete(id);
  }
  for (const id of tenant === undefined ? unseen.keys() : [])
    report({ check: 'chain', tenant: id, detail: 'A checkpoint is of this tenant, which the database does not have.' });
  return { checked, problems, findings };
}

export async function prune(
  store: Store,
  { days, tenant, isDryRun = false }: { days: number; tenant?: string | undefined; isDryRun?: boolean | undefined },
): Promise<Pruned[]> {
  checkDays('--older-than', days);
  const tenants = await tenantsOf(store.database, tenant);
  const nowMs = await currentMs(store);
  const results: Pruned[] = [];
  for (const id of tenants) results.push(await pruneTenant(store, id, { nowMs, days, isDryRun }));
  return results;
}
