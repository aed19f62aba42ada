// Loads records by key, from any tables and tenants, in one statement.
import type { Sql } from '../api/definitions.ts';
import type { Key, Records, Table } from '../core/records.ts';
import { PLATFORM_REVISION } from './platform-cache.ts';
import type { RecordSet } from './record-set.ts';
import { TABLES } from './tables.ts';
import type { SealedPayload, Vault } from './vault.ts';

export const DATABASE_NOW_MS = 'floor(extract(epoch from clock_timestamp()) * 1000)::bigint';

export interface Wanted {
  tenantId: string;
  keys: Key[];
}

export interface Loaded {
  nowMs: number;
  platformRevision: string;
  /** Adds one tenant's share to its records, marking the keys that had no row. */
  addTo(records: RecordSet): void;
}

type Row = { source: Table; record: Records[Table] };

// The LIMIT keeps this an index lookup for each key, however the planner guesses the table's size.
const lookup = (table: Table, parameter: number): string => `
  select '${table}', to_json(found) from json_to_recordset($${parameter}) as wanted (t text, i text),
  lateral (select * from bursar.${TABLES[table].name} where tenant_id = wanted.t and id = wanted.i limit 1) found`;

function groupKeys(wanted: Wanted[]): Map<Table, { t: string; i: string }[]> {
  const byTable = new Map<Table, { t: string; i: string }[]>();
  for (const { tenantId, keys } of wanted) {
    for (const { table, id } of keys) {
      if (!byTable.has(table)) byTable.set(table, []);
      byTable.get(table)?.push({ t: tenantId, i: id });
    }
  }
  return byTable;
}

function distinct(keys: Key[]): Key[] {
  return [...new Map(keys.map((key) => [`${key.table}/${key.id}`, key])).values()];
}

export async function load(sql: Sql, vault: Vault, requests: Wanted[]): Promise<Loaded> {
  const wanted = requests.map(({ tenantId, keys }) => ({ tenantId, keys: distinct(keys) }));
  const byTable = groupKeys(wanted);
  const lookups = [...byTable.keys()].map((table, index) => lookup(table, index + 1));
  const rows = await sql<Row | { source: 'clock'; record: [number, string] }>(
    [`select 'clock' as source, json_build_array(${DATABASE_NOW_MS}, ${PLATFORM_REVISION}) as record`, ...lookups].join(
      ' union all ',
    ),
    [...byTable.values()].map((keys) => JSON.stringify(keys)),
  );

  let [nowMs, platformRevision] = [0, ''];
  const shares = new Map(wanted.map(({ tenantId, keys }) => [tenantId, { keys, rows: [] as Row[] }]));
  for (const row of rows) {
    if (row.source === 'clock') [nowMs, platformRevision] = row.record;
    else shares.get(row.record.tenant_id)?.rows.push(row);
  }
  return {
    nowMs,
    platformRevision,
    addTo(records) {
      const share = shares.get(records.tenantId);
      if (!share) return;
      // What is already held may be newer than the database: a batch writes only at its end.
      for (const { source, record } of share.rows) {
        if (records.get(source, record.id) !== undefined) continue;
        records.set(source, record.id, source === 'payloads' ? vault.open(record as unknown as SealedPayload) : record);
      }
      for (const { table, id } of records.lacking(share.keys)) records.set(table, id, null);
    },
  };
}
