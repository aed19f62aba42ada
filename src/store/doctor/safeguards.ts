// Checks that what the migrations put in place to guard the data is still there, and that commits reach the disk.
import type { Sql } from '../../api/definitions.ts';
import { BURSAR_SCHEMA } from '../migrations/index.ts';
import { describeFinding, findOpenPrivileges } from '../privileges.ts';

const TABLES = `
  tables as (
    select oid, relname, relrowsecurity, relpersistence from pg_class
    where relnamespace = 'bursar'::regnamespace and relkind = 'r')`;

const UNCHANGEABLE = `'agent_events', 'agent_approvals', 'policies', 'receipts'`;
const PRUNINGS_OWN = `'anchors', 'pruned_amounts'`;

const PRIVILEGES = `
  with ${TABLES}
  select format('Row-level security is off on bursar.%s.', relname) as detail from tables where not relrowsecurity
  union all
  select format('The role %s can %s bursar.%s.', role, privilege, relname)
  from tables, unnest(array['bursar_reader', 'bursar_writer']) role,
    unnest(array['insert', 'update', 'delete', 'truncate', 'trigger']) privilege
  where case when privilege in ('insert', 'update') then has_any_column_privilege(role, oid, privilege)
      else has_table_privilege(role, oid, privilege) end
    and (role = 'bursar_reader' or privilege not in ('insert', 'update') or relname in (${PRUNINGS_OWN})
      or privilege = 'update' and relname in (${UNCHANGEABLE}))
  union all
  select format('The role %s bypasses row-level security.', rolname) from pg_roles
  where rolname in ('bursar_reader', 'bursar_writer') and (rolsuper or rolbypassrls)
  union all
  select format('The policy %s on bursar.%s lets %s see more than one tenant.', policyname, tablename, array_to_string(roles, ' and '))
  from pg_policies where schemaname = 'bursar' and permissive = 'PERMISSIVE' and roles <> '{bursar_writer}'
    and tablename <> 'payload_keys'
    and qual is distinct from $$(tenant_id = current_setting('bursar.tenant'::text, true))$$
    and qual is distinct from $$(tenant_id = '_platform'::text)$$`;

const TRIGGERS = `
  select tgname as name, relname as "table", tgenabled in ('O', 'A') as "isOn", proname as routine, prosrc as body,
    pg_get_triggerdef(pg_trigger.oid) as definition
  from pg_trigger join pg_class on pg_class.oid = tgrelid join pg_proc on pg_proc.oid = tgfoid
  where relnamespace = 'bursar'::regnamespace and not tgisinternal`;

const GUARDS = [
  { table: 'agent_events', name: 'append_only', fires: / BEFORE UPDATE OR TRUNCATE ON / },
  { table: 'agent_events', name: 'only_pruned', fires: / AFTER DELETE ON /, routine: 'refuse_past_anchor' },
  { table: 'agent_approvals', name: 'immutable', fires: / BEFORE UPDATE ON / },
  { table: 'policies', name: 'immutable', fires: / BEFORE UPDATE ON / },
  { table: 'agent_actions', name: 'immutable_proposal', fires: / BEFORE UPDATE OF .*\bhash\b/ },
  { table: 'payloads', name: 'immutable_proposal', fires: / BEFORE UPDATE .*%\/proposal/ },
];

type Trigger = Record<'name' | 'table' | 'routine' | 'body' | 'definition', string> & { isOn: boolean };

async function checkTriggers(sql: Sql): Promise<string[]> {
  const triggers = await sql<Trigger>(TRIGGERS);
  return GUARDS.flatMap(({ table, name, fires, routine = 'refuse_change' }) => {
    const found = triggers.find((trigger) => trigger.table === table && trigger.name === name);
    const it = `The trigger ${name} on bursar.${table}`;
    if (!found) return `${it} is missing.`;
    if (!found.isOn) return `${it} is disabled.`;
    const isOurs = BURSAR_SCHEMA.migrations.some((text) =>
      text.includes(`${routine}() returns trigger language plpgsql as $$${found.body}$$`),
    );
    const isUnconditional = table === 'payloads' || !found.definition.includes(' WHEN ');
    return isOurs && isUnconditional && fires.test(found.definition) ? [] : `${it} has been altered.`;
  });
}

const detailsOf = async (sql: Sql, statement: string): Promise<string[]> =>
  (await sql<{ detail: string }>(statement)).map(({ detail }) => detail);

const SCHEMAS = `select nspname as name from pg_namespace where nspname ~ '^bursar(_|$)'`;

export async function checkPrivileges(sql: Sql): Promise<string[]> {
  const schemas = (await sql<{ name: string }>(SCHEMAS)).map(({ name }) => name);
  const open = (await findOpenPrivileges(sql, schemas)).map((finding) => `${describeFinding(finding)}.`);
  return [...open, ...(await detailsOf(sql, PRIVILEGES)), ...(await checkTriggers(sql))];
}

// Not synchronous_commit: the writer turns that on for its own transactions.
const DURABILITY = `
  with ${TABLES}
  select format('%s is off, so a power cut can lose or corrupt what Bursar has acknowledged.', name) as detail
  from pg_settings where name in ('fsync', 'full_page_writes') and setting <> 'on'
  union all
  select format('bursar.%s is unlogged, so a crash empties it.', relname) from tables where relpersistence <> 'p'`;

export const checkDurability = (sql: Sql): Promise<string[]> => detailsOf(sql, DURABILITY);
