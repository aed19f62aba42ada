// Writes everything that a batch changed in one statement.
import type { Sql } from '../api/definitions.ts';
import type { Event } from '../api/events.ts';
import type { PayloadRecord, Table } from '../core/records.ts';
import { TABLES, type TableSpec } from './tables.ts';
import type { Vault } from './vault.ts';

export interface TenantRow {
  tenant_id: string;
  /** Changes with every write, so that a process can tell whether what it remembers is current. */
  revision: string;
  event_seq: number;
  event_hash: string;
}

export interface Writes {
  tenants: TenantRow[];
  events: (Event & { tenant_id: string })[];
  records: Map<Table, object[]>;
}

const TENANTS: TableSpec = { name: 'tenants', mutable: ['revision', 'event_seq', 'event_hash'] };
const EVENTS: TableSpec = { name: 'agent_events', mutable: [] };

function upsert({ name, mutable }: TableSpec, parameter: number): string {
  const insert = `insert into bursar.${name} select * from json_populate_recordset(null::bursar.${name}, $${parameter})`;
  if (mutable.length === 0) return insert;
  const changes = mutable.map((column) => `${column} = excluded.${column}`).join(', ');
  return `${insert} on conflict on constraint ${name}_pkey do update set ${changes}`;
}

export function write(sql: Sql, vault: Vault, { tenants, events, records }: Writes): Promise<unknown> {
  const parts: [TableSpec, object[]][] = [[TENANTS, tenants]];
  if (events.length > 0) parts.push([EVENTS, events]);
  for (const [table, rows] of records) {
    parts.push([TABLES[table], table === 'payloads' ? rows.map((row) => vault.seal(row as PayloadRecord)) : rows]);
  }
  const steps = parts.map(([spec], index) => `${spec.name} as (${upsert(spec, index + 1)})`);
  const values = parts.map(([, rows]) => JSON.stringify(rows));
  return sql(`with ${steps.join(', ')} select`, values);
}
