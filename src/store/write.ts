// Writes everything that a batch changed in one statement, unless what it was decided on has changed.
import type { Sql } from '../api/definitions.ts';
import type { Event } from '../api/events.ts';
import { sha256 } from '../core/hashing.ts';
import type { PayloadRecord, Table } from '../core/records.ts';
import { DATABASE_NOW_MS } from './load.ts';
import { PLATFORM_REVISION } from './platform-cache.ts';
import { closeSchema, lockSchema } from './privileges.ts';
import { TABLES, TABLE_NAMES, type TableSpec } from './tables.ts';
import type { Vault } from './vault.ts';

/** How far a process's clock may be from the database's for its decisions to stand. */
export const CLOCK_TOLERANCE_MS = 200;

export interface TenantRow {
  tenant_id: string;
  /** Changes with every write, so that a process can tell whether what it remembers is current. */
  revision: string;
  event_seq: number;
  event_hash: string;
}

export interface Writes {
  /** The revisions that the decisions were made on. */
  seen: Pick<TenantRow, 'tenant_id' | 'revision'>[];
  /** What they took on trust, if they were made before the lock. */
  assumed: { nowMs?: number; platformRevision?: string };
  tenants: TenantRow[];
  events: (Event & { tenant_id: string })[];
  records: Map<Table, object[]>;
}

const SPECS: TableSpec[] = [
  { name: 'tenants', mutable: ['revision', 'event_seq', 'event_hash'] },
  { name: 'agent_events', mutable: [] },
  ...TABLE_NAMES.map((table) => TABLES[table]),
];

// A tool's result can be megabytes, and PostgreSQL parses JSON slowly. So ciphertexts travel beside their rows.
const PAYLOAD_ROWS = `
  select tenant_id, id, key_id, ciphertext, created_at_ms from rows from (
    json_populate_recordset(null::bursar.payloads, payloads_rows::json), string_to_table(ciphertexts, ',')
  ) as given (tenant_id, id, key_id, sealed, created_at_ms, ciphertext)`;

function upsert({ name, mutable }: TableSpec): string {
  const changes = mutable.map((column) => `${column} = excluded.${column}`).join(', ');
  const rows = `select * from json_populate_recordset(null::bursar.${name}, ${name}_rows::json)`;
  return `
    if ${name}_rows is not null then
      insert into bursar.${name} ${name === 'payloads' ? PAYLOAD_ROWS : rows}
      ${changes && `on conflict on constraint ${name}_pkey do update set ${changes}`};
    end if;`;
}

// A function, because PostgreSQL keeps its plans, and prepared statements do not survive a transaction pooler.
// An answer means "on disk" even where the server's default says otherwise.
const DEFINITION = `(seen json, assumed_now_ms bigint, assumed_platform text, ciphertexts text, ${SPECS.map(({ name }) => `${name}_rows text`).join(', ')})
  returns boolean language plpgsql set role = bursar_writer set enable_seqscan = off set jit = off
  set plan_cache_mode = force_generic_plan as $$
  begin
    if abs(${DATABASE_NOW_MS} - assumed_now_ms) > ${CLOCK_TOLERANCE_MS} or assumed_platform <> ${PLATFORM_REVISION}
    or json_array_length(seen) > (
      select count(*) from json_to_recordset(seen) as expected (tenant_id text, revision text), lateral (
        select from bursar.tenants where tenant_id = expected.tenant_id and revision = expected.revision
        for no key update skip locked
      ) locked
    ) then
      return false;
    end if;
    if current_setting('synchronous_commit') = 'off' then
      perform set_config('synchronous_commit', 'on', true);
    end if;
    ${SPECS.map(upsert).join('')}
    return true;
  end $$`;

// Named after its text, so that each version of Bursar finds its own during an upgrade.
const FUNCTION = `bursar.write_${sha256(DEFINITION).slice(0, 12)}`;
const CALL = `select ${FUNCTION}(${Array.from({ length: SPECS.length + 4 }, (_, index) => `$${index + 1}`).join()}) as written`;

/** Call it in a transaction. */
export async function createWriteFunction(sql: Sql): Promise<void> {
  await lockSchema(sql, 'bursar');
  if ((await sql(`select from pg_proc where 'bursar.' || proname = '${FUNCTION}'`)).length > 0) return;
  await sql(`
    create function ${FUNCTION} ${DEFINITION};
    grant execute on function ${FUNCTION} to bursar_writer`);
  await closeSchema(sql, 'bursar');
}

const toParameter = (rows: object[] | undefined): string | null => (rows?.length ? JSON.stringify(rows) : null);

export function encode({ seen, assumed, tenants, events, records }: Writes, vault: Vault, keyId: string): unknown[] {
  const payloads = records.get('payloads')?.map((row) => vault.seal(row as PayloadRecord, keyId)) ?? [];
  const ciphertexts = payloads.map(({ sealed }) => sealed).join();
  const rowsOf = (table: Table): object[] | undefined =>
    table === 'payloads' ? payloads.map((row) => ({ ...row, sealed: undefined })) : records.get(table);
  const tables = [tenants, events, ...TABLE_NAMES.map(rowsOf)].map(toParameter);
  return [JSON.stringify(seen), assumed.nowMs ?? null, assumed.platformRevision ?? null, ciphertexts, ...tables];
}

/** False, having written nothing, if a tenant is locked or was written by someone else, or an assumption was wrong. */
export async function write(sql: Sql, encoded: unknown[]): Promise<boolean> {
  const [row] = await sql<{ written: boolean }>(CALL, encoded);
  return row?.written === true;
}
