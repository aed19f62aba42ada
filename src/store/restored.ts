// Finds what a restored database has open, and hands it to the rules that halt it.
import type { Sql } from '../api/definitions.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import type { HaltedTable } from '../core/restore.ts';
import { pagesOf } from './database.ts';
import { JOBS_SCHEMA } from './job-queue.ts';
import { DATABASE_NOW_MS } from './load.ts';
import { TABLES } from './tables.ts';
import { decideWithin } from './transaction.ts';
import type { Vault } from './vault.ts';

/** In the order of halting. A sign-in link may have been used since, and a session ended. */
const OPEN: Record<HaltedTable, string> = {
  actions: `state in ('pending', 'approved', 'executing', 'unknown') and stage <> 'propose_only'`,
  runs: `status in ('running', 'suspended')`,
  reservations: `state = 'reserved'`,
  deliveries: 'due_at_ms is not null',
  credentials: `kind in ('link', 'session') and not revoked and expires_at_ms > ${DATABASE_NOW_MS}`,
};

/** How many of each were frozen, ended or left unknown. */
export type Halted = Record<HaltedTable | 'tenants', number>;

type Found = { tenant_id: string; id: string };

/** Loading a dump makes every table anew, with another oid. Replicas, failovers and pg_upgrade keep it. */
export async function refuseLoadedDump(sql: Sql): Promise<void> {
  if ((await sql('select from bursar.home where table_oid <> tableoid')).length === 0) return;
  throw new Error(
    'This database was loaded from a dump, and could repeat what happened after it. Run `bursar after-restore` first.',
  );
}

export const acceptAsHome = (sql: Sql): Promise<unknown> => sql('update bursar.home set table_oid = tableoid');

/** Call it in a transaction, so that all of it happens or none. */
export async function haltEverything(sql: Sql, vault: Vault, backup_at?: string): Promise<Halted> {
  const halted: Halted = { tenants: 0, actions: 0, runs: 0, reservations: 0, deliveries: 0, credentials: 0 };
  await sql('lock table bursar.tenants in exclusive mode');
  for await (const page of pagesOf<Found>(sql, 'select tenant_id from bursar.tenants')) {
    const input = { backup_at };
    await decideWithin(
      sql,
      vault,
      page.map(({ tenant_id }) => ({ name: 'noteRestore', tenantId: tenant_id, input })),
    );
    halted.tenants += page.filter(({ tenant_id }) => tenant_id !== PLATFORM_ID).length;
  }
  for (const [table, isOpen] of Object.entries(OPEN) as [HaltedTable, string][]) {
    const query = `select tenant_id, id from bursar.${TABLES[table].name} where ${isOpen} order by tenant_id, id`;
    for await (const page of pagesOf<Found>(sql, query)) {
      await decideWithin(
        sql,
        vault,
        page.map(({ tenant_id, id }) => ({ name: 'haltRestored', tenantId: tenant_id, input: { table, id } })),
      );
      halted[table] += page.length;
    }
  }
  const jobs = `${JOBS_SCHEMA}.job`;
  if ((await sql('select where to_regclass($1) is not null', [jobs])).length > 0) await sql(`delete from ${jobs}`);
  return halted;
}
