import pg from 'pg';
import type { SchemaDefinition } from '../api/definitions.ts';
import type { Database } from './database.ts';

/** Applies what is missing, all or nothing. Processes that start together take turns. Returns how many it applied. */
export function migrate(database: Database, { name, migrations }: SchemaDefinition): Promise<number> {
  const schema = pg.escapeIdentifier(name);
  return database.connect(async (sql) => {
    await sql('begin isolation level read committed');
    await sql('select pg_advisory_xact_lock(hashtext($1))', [`bursar migrations ${name}`]);
    const existing = await sql(`select from pg_tables where schemaname = $1 and tablename = 'migrations'`, [name]);
    if (existing.length === 0) {
      await sql(`
        create schema if not exists ${schema};
        create table ${schema}.migrations (version integer primary key, applied_at timestamptz not null default now());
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
    await sql('commit');
    return migrations.length - applied;
  });
}
