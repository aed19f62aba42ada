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
      message json not null
    );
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
