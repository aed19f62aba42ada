// Reads a database as lines of JSON: a header, and then each table's name followed by its rows.
import type { Sql } from '../../api/definitions.ts';
import { type Database, pagesOf } from '../database.ts';
import { listKeyIds } from '../payload-keys.ts';
import { type CatalogTable, PLAIN_SETTINGS, type SchemaVersion, listSchemas, listTables } from './catalog.ts';

export const FORMAT = 1;
/** A longer row is fetched by itself, so that a page of them fits in memory. */
const MAX_PAGED_BYTES = 65_536;

export interface Header {
  bursar_backup: number;
  taken_at: string;
  schemas: SchemaVersion[];
  key_ids: string[];
}

export interface TableLine {
  table: string;
  columns: string[];
}

export interface SequenceLine {
  sequence: string;
  value: string;
}

export interface Dump {
  header: Header;
  /** In groups of any size. A row is an array with each value as PostgreSQL's text, or null. */
  lines: AsyncIterable<string[]>;
}

async function* rowsOf(sql: Sql, { source, columns }: CatalogTable): AsyncGenerator<string[]> {
  const line = `to_json(array[${columns.map(({ name }) => `${name}::text`).join()}]::text[])::text as line`;
  const query = `
    select case when octet_length(line) <= ${MAX_PAGED_BYTES} then line end as line, part, place
    from (select ${line}, tableoid::text as part, ctid::text as place from ${source} offset 0) found`;
  for await (const page of pagesOf<{ line: string | null; part: string; place: string }>(sql, query)) {
    yield page.flatMap((row) => row.line ?? []);
    for (const { part, place } of page.filter((row) => row.line === null)) {
      const one = `select ${line} from ${source} where tableoid = $1::text::oid and ctid = $2::text::tid`;
      yield (await sql<{ line: string }>(one, [part, place])).map((row) => row.line);
    }
  }
}

async function* linesOf(sql: Sql, schemas: string[]): AsyncGenerator<string[]> {
  const tables = await listTables(sql, schemas);
  // A migration that rewrote a table meanwhile would leave it empty to this snapshot.
  await sql(`lock table ${tables.map(({ name }) => name).join()} in access share mode`);
  for (const table of tables) {
    yield [JSON.stringify({ table: table.name, columns: table.columns.map(({ name }) => name) } satisfies TableLine)];
    yield* rowsOf(sql, table);
  }
  const sequences = await sql<SequenceLine>(
    `select format('%I.%I', schemaname, sequencename) as sequence, last_value::text as value from pg_sequences
     where schemaname = any($1) and last_value is not null order by 1`,
    [schemas],
  );
  yield sequences.map((sequence) => JSON.stringify(sequence));
}

/** Lends `use` one snapshot of every Bursar schema. Writers go on meanwhile. */
export function withDump<Result>(database: Database, use: (dump: Dump) => Promise<Result>): Promise<Result> {
  return database.connect(async (sql) => {
    await sql(`begin isolation level repeatable read read only; ${PLAIN_SETTINGS}`);
    const taken_at = new Date().toISOString();
    const schemas = await listSchemas(sql);
    const names = schemas.map(({ name }) => name);
    if (!names.includes('bursar')) throw new Error('This database holds no Bursar data.');
    const header = { bursar_backup: FORMAT, taken_at, schemas, key_ids: await listKeyIds(sql) };
    const result = await use({ header, lines: linesOf(sql, names) });
    await sql('commit');
    return result;
  });
}
