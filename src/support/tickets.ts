// The support agent's own tables.
import type { SchemaDefinition, Sql } from '../api/definitions.ts';

export interface Ticket {
  id: string;
  customer_id: string;
  customer_email: string;
  subject: string;
  body: string;
}

export const SUPPORT_SCHEMA: SchemaDefinition = {
  name: 'bursar_support',
  migrations: [
    /* sql */ `
    create table bursar_support.tickets (
      tenant_id text, id text, primary key (tenant_id, id),
      customer_id text not null,
      customer_email text not null,
      subject text not null,
      body text not null,
      draft text
    );
    alter table bursar_support.tickets enable row level security`,
  ],
};

export interface Tickets {
  /** False if the tenant already has a ticket with this id. */
  add(tenant: string, ticket: Ticket): Promise<boolean>;
  find(tenant: string, id: string): Promise<Ticket | undefined>;
  /** The last hundred, by id. */
  list(tenant: string): Promise<Ticket[]>;
  saveDraft(tenant: string, id: string, draft: string): Promise<void>;
}

const COLUMNS = 'id, customer_id, customer_email, subject, body';

export const ticketsIn = (sql: Sql): Tickets => ({
  async add(tenant, { id, customer_id, customer_email, subject, body }) {
    const added = await sql(
      `insert into bursar_support.tickets (tenant_id, ${COLUMNS}) values ($1, $2, $3, $4, $5, $6)
       on conflict do nothing returning id`,
      [tenant, id, customer_id, customer_email, subject, body],
    );
    return added.length > 0;
  },
  async find(tenant, id) {
    const find = `select ${COLUMNS} from bursar_support.tickets where tenant_id = $1 and id = $2`;
    return (await sql<Ticket>(find, [tenant, id]))[0];
  },
  list: (tenant) =>
    sql(`select ${COLUMNS} from bursar_support.tickets where tenant_id = $1 order by id desc limit 100`, [tenant]),
  async saveDraft(tenant, id, draft) {
    await sql('update bursar_support.tickets set draft = $3 where tenant_id = $1 and id = $2', [tenant, id, draft]);
  },
});
