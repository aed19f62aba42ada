// Rules live in TypeScript. These tables store, lock, and refuse what no rule should ever write.
// Times are milliseconds since 1970. Amounts are JSON objects of integer strings, with dollars in 10^-8.

// Byte order, so that ids sort by age and a prefix is a range.
const KEY = 'tenant_id text collate "C", id text collate "C", primary key (tenant_id, id)';

export default /* sql */ `


-- The row that a writer locks, and the head of the tenant's event chain.
create table bursar.tenants (
  tenant_id text collate "C" primary key,
  revision text not null,
  event_seq bigint not null,
  event_hash text not null
) with (fillfactor = 50);

create table bursar.settings (
  ${KEY},
  time_zone text not null,
  policy_version integer not null,
  budget_names json not null,
  budget_controls json not null,
  frozen json,
  destinations json not null,
  created_at_ms bigint not null
);

create table bursar.members (
  ${KEY},
  roles json not null,
  email text,
  removed boolean not null,
  generation integer not null
);
create index on bursar.members (email) where email is not null;

create table bursar.credentials (
  ${KEY},
  kind text not null,
  name text,
  token_hash text not null,
  verified_email text,
  member_id text,
  member_generation integer,
  run_id text,
  revoked boolean not null,
  created_at_ms bigint not null,
  expires_at_ms bigint
);
create index on bursar.credentials (tenant_id, id) where kind in ('service', 'member') and not revoked;
create index on bursar.credentials (tenant_id, run_id) where run_id is not null;

create table bursar.policies (
  ${KEY},
  document json not null,
  author text not null,
  created_at_ms bigint not null
);

create table bursar.budgets (
  ${KEY},
  unit text not null,
  limit_amount text not null,
  period text not null,
  match_labels json not null,
  each_label text,
  mode text not null,
  thresholds json not null
);

create table bursar.balances (
  ${KEY},
  settled json not null,
  reserved json not null,
  in_flight integer not null check (in_flight >= 0)
) with (fillfactor = 70);

create table bursar.counters (
  ${KEY},
  count integer not null
);

create table bursar.agent_runs (
  ${KEY},
  agent text not null,
  user_id text,
  labels json not null,
  ancestor_ids json not null,
  root_id text,
  limits json not null,
  tools json,
  status text not null,
  reason text,
  active_ms bigint not null,
  since_ms bigint not null,
  ticking boolean not null,
  waiting_ids json not null,
  open_children json not null,
  hosting json,
  traceparent text,
  created_at_ms bigint not null,
  due_at_ms bigint
);
create index on bursar.agent_runs (tenant_id, status, id);
create index on bursar.agent_runs (tenant_id, agent, id);
create index on bursar.agent_runs (tenant_id, user_id, id) where user_id is not null;
create index on bursar.agent_runs (tenant_id, root_id, id) where root_id is not null;
create index on bursar.agent_runs (due_at_ms) where due_at_ms is not null;

create table bursar.agent_usage (
  ${KEY},
  run_id text collate "C",
  action_id text,
  labels json not null,
  state text not null,
  estimate json not null,
  actual json,
  balance_ids json not null,
  model text,
  service_tier text,
  prices json,
  hosted json,
  cycles json,
  provider_request_id text,
  created_at_ms bigint not null,
  finalized_at_ms bigint,
  due_at_ms bigint
);
create index on bursar.agent_usage (tenant_id, run_id, id) where run_id is not null;
create index on bursar.agent_usage (tenant_id, state, id) where state <> 'settled';
create index on bursar.agent_usage (due_at_ms) where due_at_ms is not null;

create table bursar.agent_actions (
  ${KEY},
  run_id text collate "C" not null,
  root_run_id text not null,
  tool text not null,
  runs_in text not null,
  stage text not null,
  hash text not null,
  definition_hash text not null,
  call_hash text not null,
  business_key text,
  resources jsonb not null,
  initiator text,
  role text,
  approvals_needed integer not null,
  auto_rule text,
  previous_action_id text,
  edited_from text,
  editors json not null,
  replaced_by text,
  changed_at_ms bigint not null,
  state text not null,
  reason text,
  decided_by json not null,
  expires_at_ms bigint not null,
  attempt integer not null,
  first_attempt_at_ms bigint,
  reservation_ids json not null,
  reported_usd text,
  in_doubt boolean not null,
  lookups_left integer not null,
  payload_ids json not null,
  traceparent text,
  created_at_ms bigint not null,
  due_at_ms bigint
);
create index on bursar.agent_actions (tenant_id, run_id, id);
create index on bursar.agent_actions (tenant_id, state, id);
create index on bursar.agent_actions (tenant_id, id) where role is not null;
create index on bursar.agent_actions (due_at_ms) where due_at_ms is not null;

create table bursar.agent_approvals (
  ${KEY},
  action_id text not null,
  member_id text not null,
  member_generation integer not null,
  decision text not null,
  hash text not null,
  created_at_ms bigint not null
);

create table bursar.marks (
  ${KEY},
  target_id text not null
);

create table bursar.payloads (
  ${KEY},
  key_id text not null,
  sealed text not null,
  created_at_ms bigint not null
);

-- Every key that a payload may be under. The current one seals.
create table bursar.payload_keys (id text primary key, is_current boolean not null);
create unique index on bursar.payload_keys (is_current) where is_current;

-- The table's own oid, which a copy that was loaded from a dump does not share.
create table bursar.home (table_oid oid primary key);
insert into bursar.home values ('bursar.home'::regclass);

create table bursar.receipts (
  ${KEY},
  fingerprint text not null,
  answer json,
  owner_id text,
  is_lasting boolean not null,
  created_at_ms bigint not null
);
create index on bursar.receipts (tenant_id, owner_id);

create table bursar.agent_events (
  tenant_id text collate "C", seq bigint, primary key (tenant_id, seq),
  at timestamptz not null,
  type text not null,
  actor text not null,
  run_id text collate "C",
  action_id text,
  data json not null,
  hash text not null
);
create index on bursar.agent_events (tenant_id, run_id, seq) where run_id is not null;
create index on bursar.agent_events (tenant_id, action_id, seq) where action_id is not null;
create index on bursar.agent_events (tenant_id, actor, seq) where actor like 'member:%';
create index on bursar.agent_events (tenant_id, type, seq)
  where type not in ('reservation.reserved', 'reservation.settled');

create table bursar.deliveries (
  ${KEY},
  destination text not null,
  for_platform boolean not null,
  topic text not null,
  data json not null,
  state text not null,
  is_queued boolean not null,
  attempts integer not null,
  last_result text,
  created_at_ms bigint not null,
  due_at_ms bigint
);
create index on bursar.deliveries (due_at_ms) where due_at_ms is not null;

-- What pruned reservations had settled in each balance, and the last event that has been pruned.
create table bursar.pruned_amounts (
  tenant_id text collate "C", id text collate "C", unit text, primary key (tenant_id, id, unit),
  amount numeric not null
);
create table bursar.anchors (tenant_id text collate "C" primary key, seq bigint not null);

-- Summed from the events up to each tenant's mark.
create table bursar.daily_totals (
  tenant_id text collate "C", day text collate "C", dimension text, name text,
  primary key (tenant_id, dimension, day, name),
  amount numeric not null,
  count bigint not null
);
create table bursar.totals_marks (tenant_id text collate "C" primary key, seq bigint not null);

create function bursar.refuse_change() returns trigger language plpgsql as $$
begin
  raise exception '% on bursar.% would rewrite the record', tg_op, tg_table_name using errcode = 'restrict_violation';
end $$;

create function bursar.refuse_past_anchor() returns trigger language plpgsql as $$
begin
  if exists (select from deleted left join bursar.anchors using (tenant_id) where deleted.seq > coalesce(anchors.seq, 0)) then
    raise exception 'DELETE on bursar.agent_events would rewrite the record' using errcode = 'restrict_violation';
  end if;
  return null;
end $$;

create trigger append_only before update or truncate on bursar.agent_events
  for each statement execute function bursar.refuse_change();
create trigger only_pruned after delete on bursar.agent_events referencing old table as deleted
  for each statement execute function bursar.refuse_past_anchor();
create trigger immutable before update on bursar.agent_approvals
  for each statement execute function bursar.refuse_change();
create trigger immutable before update on bursar.policies
  for each statement execute function bursar.refuse_change();
create trigger immutable_proposal before update of tenant_id, id, run_id, root_run_id, tool, runs_in, stage, hash,
  definition_hash, call_hash, business_key, resources, initiator, auto_rule, edited_from, editors
  on bursar.agent_actions
  for each statement execute function bursar.refuse_change();
-- A proposal can only be moved to another key, and not by a command.
create trigger immutable_proposal before update on bursar.payloads
  for each row when (old.id like '%/proposal' and (
    new.key_id = old.key_id or current_user = 'bursar_writer'
    or (new.tenant_id, new.id, new.created_at_ms) <> (old.tenant_id, old.id, old.created_at_ms)
  )) execute function bursar.refuse_change();

-- Roles belong to the cluster, so another database may be making them at this moment.
do $$
declare
  role_name text;
  -- From PostgreSQL 16, a role's creator is a member who may not yet switch to it.
  switching text := case when current_setting('server_version_num')::integer < 160000 then 'member' else 'set' end;
begin
  foreach role_name in array array['bursar_reader', 'bursar_writer'] loop
    begin
      if to_regrole(role_name) is null then execute format('create role %I nologin', role_name); end if;
    exception when duplicate_object or unique_violation or insufficient_privilege then null;
    end;
    begin
      if not pg_has_role(role_name, switching) then execute format('grant %I to %I', role_name, current_user); end if;
    exception
      when unique_violation then null;
      when insufficient_privilege or undefined_object then
        raise exception 'The database user % needs the role %. Have an administrator create bursar_reader and bursar_writer, and grant both to it.',
          current_user, role_name;
    end;
  end loop;
end $$;

grant usage on schema bursar to bursar_reader, bursar_writer;
alter table bursar.home enable row level security;
alter table bursar.payload_keys enable row level security;
grant select on bursar.payload_keys to bursar_reader;
create policy inherited on bursar.payload_keys for select to bursar_reader using (true);

do $$
declare
  name text;
begin
  for name in select table_name from information_schema.columns where table_schema = 'bursar' and column_name = 'tenant_id' loop
    execute format('alter table bursar.%I enable row level security', name);
    execute format('grant select on bursar.%I to bursar_reader', name);
    execute format('grant select, insert, update on bursar.%I to bursar_writer', name);
    execute format('create policy writer on bursar.%I to bursar_writer using (true)', name);
    execute format(
      'create policy one_tenant on bursar.%I for select to bursar_reader using (tenant_id = current_setting(%L, true))',
      name, 'bursar.tenant');
  end loop;
end $$;

-- What every tenant inherits is kept under an id that no tenant can have. It starts with $10 a day.
insert into bursar.tenants values ('_platform', gen_random_uuid(), 0, encode(sha256('_platform'), 'hex'));
insert into bursar.settings values ('_platform', 'current', 'UTC', 1, '["daily"]', '{}', null, '[]', 0);
insert into bursar.policies values ('_platform', '1', '{}', 'system', 0);
insert into bursar.budgets values ('_platform', 'daily', 'usd', '1000000000', 'day', '{}', null, 'enforce', '[50, 80, 95]');
create policy inherited on bursar.tenants for select to bursar_reader using (tenant_id = '_platform');
create policy inherited on bursar.settings for select to bursar_reader using (tenant_id = '_platform');
create policy inherited on bursar.policies for select to bursar_reader using (tenant_id = '_platform');
create policy inherited on bursar.budgets for select to bursar_reader using (tenant_id = '_platform');
create policy inherited on bursar.credentials for select to bursar_reader using (tenant_id = '_platform');

revoke update on bursar.agent_events, bursar.agent_approvals, bursar.policies, bursar.receipts from bursar_writer;
revoke insert, update on bursar.anchors, bursar.pruned_amounts from bursar_writer;
`;
