import pg from 'pg';
import type { SchemaDefinition, Sql } from '../api/definitions.ts';
import { type Database, inTransaction } from './database.ts';
import { closeSchema, lockSchema } from './privileges.ts';

/** The name of the primary key on a schema's list of migrations. A backup knows our schemas by it. */
export const MIGRATIONS_KEY = 'bursar_migrations_pkey';

const CONTENTS = `
  select from pg_depend join pg_namespace on refclassid = 'pg_namespace'::regclass and refobjid = pg_namespace.oid
  where nspname = $1 and deptype = 'n' limit 1`;

/** Closing a schema that an application also uses would lock its users out. */
async function refuseShared(sql: Sql, name: string, isNew: boolean): Promise<void> {
  if (name === 'public' || (isNew && (await sql(CONTENTS, [name])).length > 0)) {
    throw new Error(`The schema "${name}" is shared, and Bursar closes its schemas to other roles. Use a new one.`);
  }
}

/** Call it in a transaction. Processes that start together take turns. Returns how many it applied. */
export async function applyMigrations(sql: Sql, { name, migrations }: SchemaDefinition): Promise<number> {
  const schema = pg.escapeIdentifier(name);
  await lockSchema(sql, name);
  const existing = await sql(`select from pg_tables where schemaname = $1 and tablename = 'migrations'`, [name]);
  await refuseShared(sql, name, existing.length === 0);
  if (existing.length === 0) {
    await sql(`
      create schema if not exists ${schema};
      create table ${schema}.migrations (
        version integer constraint ${MIGRATIONS_KEY} primary key,
        applied_at timestamptz not null default now()
      );
      alter table ${schema}.migrations enable row level security`);
  }
  const applied = (await sql(`select version from ${schema}.migrations`)).length;
  if (applied > migrations.length) {
    throw new Error(
      `The schema ${schema} is at version ${applied}, but this code knows only ${migrations.length}. Upgrade it.`,
    );
  }
  for (const [index, statements] of migrations.entries()) {
    if (index < applied) continue;
    await sql(statements);
    await sql(`insert into ${schema}.migrations (version) values ($1)`, [index + 1]);
  }
  await closeSchema(sql, name);
  return migrations.length - applied;
}

/** Applies what is missing, all or nothing. */
export const migrate = (database: Database, schema: SchemaDefinition): Promise<number> =>
  inTransaction(database, (sql) => applyMigrations(sql, schema));
