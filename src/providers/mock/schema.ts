import type { SchemaDefinition } from '../../api/definitions.ts';

/** The mocks' own records. Bursar never reads them, so they show what really happened. */
export const MOCK_SCHEMA: SchemaDefinition = {
  name: 'bursar_mock',
  migrations: [
    /* sql */ `
    create table bursar_mock.payments (
      tenant_id text, id text, primary key (tenant_id, id),
      customer_id text not null,
      description text not null,
      amount_minor integer not null,
      refunded_minor integer not null default 0 check (refunded_minor <= amount_minor),
      currency text not null
    );
    create index on bursar_mock.payments (tenant_id, customer_id);
    create table bursar_mock.refunds (
      tenant_id text, key text, primary key (tenant_id, key),
      id text not null default 're_mock_' || left(gen_random_uuid()::text, 8),
      payment_id text not null,
      amount_minor integer not null,
      requests integer not null default 1
    );
    create table bursar_mock.messages (
      tenant_id text not null,
      id text not null default 'msg_mock_' || left(gen_random_uuid()::text, 8),
      action_id text not null,
      message json not null
    );
    create index on bursar_mock.messages (tenant_id, action_id);
    -- A message is a copy of its action's private arguments, so it goes when they do, whichever process deletes them.
    create function bursar_mock.delete_messages() returns trigger language plpgsql as $$
    begin
      delete from bursar_mock.messages where tenant_id = old.tenant_id and action_id = split_part(old.id, '/', 1) collate "default";
      return null;
    end $$;
    create trigger mock_messages after delete on bursar.payloads
      for each row when (old.id like '%/proposal') execute function bursar_mock.delete_messages();
    create table bursar_mock.faults (
      tenant_id text, target text, primary key (tenant_id, target),
      fault text not null
    );
    alter table bursar_mock.payments enable row level security;
    alter table bursar_mock.refunds enable row level security;
    alter table bursar_mock.messages enable row level security;
    alter table bursar_mock.faults enable row level security`,
  ],
};
