// What Bursar's schemas hold, by PostgreSQL's own catalogue, so that no list can fall behind the migrations.
import pg from 'pg';
import type { Sql } from '../../api/definitions.ts';
import { MIGRATIONS_KEY } from '../migrate.ts';

export interface SchemaVersion {
  name: string;
  /** How many of its migrations have been applied. */
  version: number;
}

export interface CatalogTable {
  /** Qualified and quoted, as are all names here. */
  name: string;
  /** Names its own rows: a partitioned table's are in its parts, and an inheriting table's are not its parent's. */
  source: string;
  columns: { name: string; type: string }[];
}

/** So that a value's text means the same on every server, and no policy hides a row. */
export const PLAIN_SETTINGS = `
  set local datestyle = 'ISO, MDY'; set local intervalstyle = postgres; set local timezone = 'UTC';
  set local extra_float_digits = 3; set local row_security = off; set local jit = off;
  set local statement_timeout = 0; set local idle_in_transaction_session_timeout = 0`;

/** The relations of the schemas in `$1`, without each one's list of migrations. */
export const RELATIONS = `(
  select pg_class.oid, relkind, relispartition, format('%I.%I', nspname, relname) as name
  from pg_class join pg_namespace on pg_namespace.oid = relnamespace
  where nspname = any($1) and relname <> 'migrations'
) relation`;

/** Every schema that Bursar has migrated, whichever config named it. The job queue's is not among them. */
export async function listSchemas(sql: Sql): Promise<SchemaVersion[]> {
  const found = await sql<{ name: string }>(`
    select nspname as name from pg_constraint join pg_namespace on pg_namespace.oid = connamespace
    where conname = '${MIGRATIONS_KEY}' order by 1`);
  const schemas: SchemaVersion[] = [];
  for (const { name } of found) {
    schemas.push({ name, version: (await sql(`select from ${pg.escapeIdentifier(name)}.migrations`)).length });
  }
  return schemas;
}

export const listTables = (sql: Sql, schemas: string[]): Promise<CatalogTable[]> =>
  sql(
    `select name, case relkind when 'r' then 'only ' else '' end || name as source, (
       select coalesce(json_agg(
         json_build_object('name', quote_ident(attname), 'type', format_type(atttypid, atttypmod)) order by attnum), '[]')
       from pg_attribute where attrelid = relation.oid and attnum > 0 and not attisdropped and attgenerated = ''
     ) as columns
     from ${RELATIONS} where relkind in ('r', 'p') and not relispartition order by 1`,
    [schemas],
  );
