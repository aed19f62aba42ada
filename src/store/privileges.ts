// Keeps Supabase's Data API out of our schemas. Default privileges, and PostgreSQL's own grants to PUBLIC, let it in.
import type { Sql } from '../api/definitions.ts';

/** Something of ours that an outside role may use. */
export interface PrivilegeFinding {
  /** `public` stands for every role. */
  role: string;
  kind: 'schema' | 'table' | 'sequence' | 'routine' | 'type' | 'role';
  /** Qualified and quoted, as SQL names it. */
  name: string;
}

const OUTSIDERS = `'anon', 'authenticated', 'service_role'`;

// It asks what each role can do, which counts what it inherits. An extension's objects are not ours to close,
// nor are the functions that PostgreSQL makes for a range type.
const FINDINGS = `
  with outsiders as (select 'public'::name as role union all select rolname from pg_roles where rolname in (${OUTSIDERS})),
  ours as (select oid, nspname from pg_namespace where nspname = any($1)),
  found as (
    select role, 'schema' as kind, 'pg_namespace'::regclass as catalog, oid from outsiders, ours
    where has_schema_privilege(role, oid, 'usage, create')
    union all
    select role, case relkind when 'S' then 'sequence' else 'table' end, 'pg_class'::regclass, oid from outsiders, pg_class
    where relnamespace in (select oid from ours) and case
      when relkind = 'S' then has_sequence_privilege(role, oid, 'usage, select, update')
      when relkind in ('r', 'p', 'v', 'm', 'f') then has_table_privilege(role, oid, 'delete, truncate, trigger')
        or has_any_column_privilege(role, oid, 'select, insert, update, references')
    end
    union all
    select role, 'routine', 'pg_proc'::regclass, oid from outsiders, pg_proc
    where pronamespace in (select oid from ours) and has_function_privilege(role, oid, 'execute')
    union all
    -- Arrays and multiranges have the privileges of their elements.
    select role, 'type', 'pg_type'::regclass, oid from outsiders, pg_type
    where typnamespace in (select oid from ours) and typelem = 0 and typtype <> 'm' and has_type_privilege(role, oid, 'usage')
  )
  select role, kind, (pg_identify_object(catalog, oid, 0)).identity as name from found
  where not exists (
    select from pg_depend
    where classid = catalog and objid = found.oid and (deptype = 'e' or deptype = 'i' and kind = 'routine')
  )
  union all
  select outsider.rolname, 'role', held.rolname::text from pg_roles outsider, pg_roles held
  where outsider.rolname in (${OUTSIDERS}) and held.rolname in ('bursar_reader', 'bursar_writer', current_user)
    and pg_has_role(outsider.oid, held.oid, 'member')
  order by kind, name, role`;

/** Changes nothing. Empty when the schemas are closed to Supabase's roles and to PUBLIC. */
export const findOpenPrivileges = (sql: Sql, schemas: string[]): Promise<PrivilegeFinding[]> =>
  sql(FINDINGS, [schemas]);

export const describeFinding = ({ role, kind, name }: PrivilegeFinding): string =>
  `${role === 'public' ? 'Every role' : `The role ${role}`} can use the ${kind} ${name}`;

/** Held until the transaction ends, by whoever changes the schema or its privileges. */
export async function lockSchema(sql: Sql, schema: string): Promise<void> {
  await sql('select pg_advisory_xact_lock(hashtext($1))', [`bursar migrations ${schema}`]);
}

/** Revokes what it finds, and throws if any is left. Call it in the transaction that creates objects in the schema. */
export async function closeSchema(sql: Sql, schema: string): Promise<void> {
  await lockSchema(sql, schema);
  const findings = await findOpenPrivileges(sql, [schema]);
  if (findings.length === 0) return;
  const revokes = findings
    .filter(({ kind }) => kind !== 'role')
    .map(({ role, kind, name }) => `revoke all on ${kind} ${name} from ${role} cascade;`);
  await sql(revokes.join(''));
  const [left] = await findOpenPrivileges(sql, [schema]);
  if (left) {
    throw new Error(
      `${describeFinding(left)}, by a membership or a grant that Bursar did not make. Revoke that, and start again.`,
    );
  }
}
