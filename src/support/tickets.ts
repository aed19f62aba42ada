// Tickets. One that comes in with a run stays in that run's encrypted input: the table holds only the demo's.
import { z } from 'zod';
import type { SchemaDefinition, Sql } from '../api/definitions.ts';

const UNFIT_FOR_A_LINE = /\p{Cc}/u;

const words = (maxLength: number): z.ZodString =>
  z.string().max(maxLength, `must have at most ${maxLength} characters`).regex(/\S/, 'must not be empty');

const Reference = z.string().regex(/^\w[\w.:#-]{0,99}$/, 'must be 1 to 100 letters, digits, "_", "-", ".", ":" or "#"');

export const Ticket = z
  .strictObject({
    id: Reference.meta({ title: 'Ticket ID', description: 'From your help desk. Only this goes into the audit log.' }),
    customer_id: Reference.meta({ title: 'Customer ID', description: 'As your payment provider knows them.' }),
    customer_email: z
      .email('must be an email address, such as name@example.com')
      .max(254, 'must have at most 254 characters')
      .meta({ title: 'Customer email', description: 'A reply can go only here.' }),
    // Leaves room for "Re: " in a reply's subject.
    subject: words(196).refine((line) => !UNFIT_FOR_A_LINE.test(line), 'must be one line'),
    body: words(20_000).meta({ title: 'Message' }),
  })
  .meta({
    title: 'New ticket',
    description: 'While payments are a mock, a customer who has none is given a made-up one to refund.',
  });
export type Ticket = z.infer<typeof Ticket>;

export const SUPPORT_SCHEMA: SchemaDefinition = {
  name: 'bursar_support',
  migrations: [
    /* sql */ `
    create table bursar_support.tickets (
      tenant_id text, id text, primary key (tenant_id, id),
      customer_id text not null,
      customer_email text not null,
      subject text not null,
      body text not null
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
});
