// Fills an empty database from a dump: builds each schema as it was then, adds the rows, and migrates on from there.
import type { SchemaDefinition, Sql } from '../../api/definitions.ts';
import { applyMigrations } from '../migrate.ts';
import { BURSAR_SCHEMA } from '../migrations/index.ts';
import { lockSchema } from '../privileges.ts';
import { type CatalogTable, PLAIN_SETTINGS, RELATIONS, listSchemas, listTables } from './catalog.ts';
import type { Dump, Header, SequenceLine, TableLine } from './dump.ts';

/** The statements that set aside what would refuse or alter rows that arrive in any order, and that bring it back. */
const GUARDS = `
  select format('alter table %s drop constraint %I', name, conname) as lift,
    format('alter table %s add constraint %I %s', name, conname, pg_get_constraintdef(pg_constraint.oid)) as restore
  from ${RELATIONS} join pg_constraint on conrelid = relation.oid where contype = 'f' and conparentid = 0
  union all
  select format('alter table %s disable trigger %I', name, tgname),
    format('alter table %s enable %s trigger %I', name, case tgenabled when 'A' then 'always' end, tgname)
  from ${RELATIONS} join pg_trigger on tgrelid = relation.oid where not tgisinternal and tgenabled in ('O', 'A')
  union all
  select format('alter table %s no force row level security', name), format('alter table %s force row level security', name)
  from ${RELATIONS} join pg_class using (oid) where relforcerowsecurity`;

// An older view may feed a newer one.
const VIEWS = `select name from ${RELATIONS} where relkind = 'm' order by oid`;

export async function refuseUnlessEmpty(sql: Sql): Promise<void> {
  // A process that starts meanwhile waits here, and then finds all of the data or none.
  await lockSchema(sql, BURSAR_SCHEMA.name);
  const [found] = await listSchemas(sql);
  if (found) throw new Error(`The database is not empty: it has the schema "${found.name}". Use a new one.`);
}

async function buildAsItWas(sql: Sql, header: Header, { name, migrations }: SchemaDefinition): Promise<void> {
  const { version } = header.schemas.find((schema) => schema.name === name) ?? {};
  if (version === undefined) return;
  if (version > migrations.length) {
    throw new Error(
      `The data has the schema "${name}" at version ${version}, but this code knows only ${migrations.length}. Upgrade it.`,
    );
  }
  await applyMigrations(sql, { name, migrations: migrations.slice(0, version) });
}

function insertInto(tables: CatalogTable[], { table, columns }: TableLine): string {
  const target = tables.find(({ name }) => name === table);
  const values = columns.map((column, index) => {
    const { type } = target?.columns.find(({ name }) => name === column) ?? {};
    if (!type) throw new Error(`The data has ${table}.${column}, which its schema's migrations do not create.`);
    return `(fields ->> ${index})::${type}`;
  });
  return `insert into ${table} (${columns.join()}) overriding system value
    select ${values.join()} from jsonb_array_elements($1::text::jsonb) as given (fields)`;
}

async function addRows(sql: Sql, tables: CatalogTable[], lines: Dump['lines']): Promise<number> {
  let [insert, count] = ['', 0];
  const rows: string[] = [];
  const flush = async (): Promise<void> => {
    count += rows.length;
    if (rows.length > 0) await sql(insert, [`[${rows.splice(0).join()}]`]);
  };
  for await (const group of lines) {
    for (const line of group) {
      if (line.startsWith('[')) {
        rows.push(line);
        continue;
      }
      await flush();
      const about = JSON.parse(line) as TableLine | SequenceLine;
      if ('table' in about) insert = insertInto(tables, about);
      else await sql('select setval($1::text, $2::text::bigint)::text', [about.sequence, about.value]);
    }
    await flush();
  }
  return count;
}

/** Call it in a transaction. `configured` gives a config's schemas, once Bursar's own exists. Returns how many rows. */
export async function loadDump(
  sql: Sql,
  { header, lines }: Dump,
  configured: () => Promise<SchemaDefinition[]>,
): Promise<number> {
  await sql(PLAIN_SETTINGS);
  await refuseUnlessEmpty(sql);
  await buildAsItWas(sql, header, BURSAR_SCHEMA);
  const others = await configured();
  const names = header.schemas.map(({ name }) => name);
  const unknown = names.find((name) => ![BURSAR_SCHEMA, ...others].some((schema) => schema.name === name));
  if (unknown !== undefined) {
    throw new Error(`The data has the schema "${unknown}", which this config lacks. Give it the servers' config.`);
  }
  for (const schema of others) await buildAsItWas(sql, header, schema);

  const tables = await listTables(sql, names);
  const guards = await sql<{ lift: string; restore: string }>(GUARDS, [names]);
  for (const { lift } of guards) await sql(lift);
  // Migrations add rows of their own, which the dump has too.
  await sql(`truncate ${tables.map(({ name }) => name).join()}`);
  const count = await addRows(sql, tables, lines);
  for (const { name } of tables) await sql(`analyze ${name}`);
  for (const { name } of await sql<{ name: string }>(VIEWS, [names])) await sql(`refresh materialized view ${name}`);
  for (const { restore } of guards) await sql(restore);

  await sql('set local row_security = on');
  for (const schema of [BURSAR_SCHEMA, ...others]) await applyMigrations(sql, schema);
  return count;
}
