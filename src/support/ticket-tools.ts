// Reading a ticket and answering it. Each tool is given only the providers that it needs.
import { z } from 'zod';
import { type ToolContext, type ToolDefinition, defineTool } from '../api/definitions.ts';
import type { JsonObject } from '../api/values.ts';
import { type Mail, Message } from '../providers/mail.ts';
import type { Payment, Payments } from '../providers/payments.ts';
import { type Staged, providerFor, stagesOf } from '../providers/staged.ts';
import type { MakeUpPayment } from './made-up-payment.ts';
import { Ticket, type Tickets } from './tickets.ts';

const TicketId = z.string().min(1).max(100);
const Intake = z.object({ ticket: Ticket });

export const NO_TICKET = 'This run has no ticket in this tenant.';

/** A run works on the one ticket that it was started for, whatever the model asks to see. */
export async function ticketOfRun(tickets: Tickets, context: ToolContext): Promise<Ticket | undefined> {
  const id = context.run.labels.ticket ?? '';
  const given = Intake.safeParse(await context.runInput()).data?.ticket;
  return given?.id === id ? given : tickets.find(context.tenant, id);
}

export const ticketFacts = ({ id, customer_id, customer_email, subject, body }: Ticket): JsonObject => ({
  customer: { id: customer_id, email: customer_email },
  ticket: { id, subject, body },
});

async function checkTicket(tickets: Tickets, id: string, context: ToolContext): Promise<string | undefined> {
  const ticket = await ticketOfRun(tickets, context);
  if (!ticket) return NO_TICKET;
  return ticket.id === id ? undefined : 'That is not the ticket that this run was started for.';
}

export const getTicket = (
  tickets: Tickets,
  payments: Staged<Pick<Payments, 'listPayments'>>,
  makeUpPayment: MakeUpPayment,
): ToolDefinition =>
  defineTool({
    name: 'get_ticket',
    description: "Read the ticket, with its customer's payments.",
    schema: z.object({ ticket_id: TicketId }),
    stage: stagesOf(payments),
    idempotent: true,
    check: ({ ticket_id }, context) => checkTicket(tickets, ticket_id, context),
    async execute(_args, context) {
      const ticket = (await ticketOfRun(tickets, context)) as Ticket;
      const list = (): Promise<Payment[]> =>
        providerFor(payments, context).listPayments(context.tenant, ticket.customer_id);
      if (context.stage === 'mock' && (await list()).length === 0)
        await makeUpPayment(context.tenant, ticket.customer_id);
      const paid = await list();
      return { outcome: 'succeeded', result: { ...ticket, payments: paid.map((payment) => ({ ...payment })) } };
    },
  });

export const draftReply = (tickets: Tickets): ToolDefinition =>
  defineTool({
    name: 'draft_reply',
    description: 'Save a draft reply on the ticket. Nothing is sent.',
    schema: z.object({ ticket_id: TicketId, body: Message.shape.body }),
    // A draft reaches no provider at any stage.
    stage: ['mock', 'live'],
    idempotent: true,
    check: ({ ticket_id }, context) => checkTicket(tickets, ticket_id, context),
    describe: ({ ticket_id }) => ({
      summary: `Draft a reply to ticket ${ticket_id}`,
      resources: [`ticket:${ticket_id}`],
    }),
    // The action's own encrypted arguments are the draft.
    execute: () => ({ outcome: 'succeeded', result: 'The draft is saved.' }),
  });

export const sendReply = (tickets: Tickets, mail: Staged<Mail>): ToolDefinition =>
  defineTool({
    name: 'send_reply',
    description: "Email the ticket's customer. A person approves the exact message first.",
    schema: z.object({ ticket_id: TicketId, ...Message.shape }),
    stage: stagesOf(mail),
    uniqueBy: ['ticket_id'],
    async check({ ticket_id, to }, context) {
      const isCustomer = (await ticketOfRun(tickets, context))?.customer_email === to;
      return (
        (await checkTicket(tickets, ticket_id, context)) ??
        (isCustomer ? undefined : "A reply can go only to the ticket's customer.")
      );
    },
    async describe({ to }, context) {
      const ticket = (await ticketOfRun(tickets, context)) as Ticket;
      return {
        summary: `Email ${to} about ticket ${ticket.id}`,
        facts: ticketFacts(ticket),
        resources: [`ticket:${ticket.id}`],
      };
    },
    async execute({ ticket_id: _ticketId, ...message }, context) {
      const delivery = await providerFor(mail, context).send(message, context);
      if (delivery.status !== 'sent')
        return { outcome: delivery.status === 'declined' ? 'failed' : 'not_executed', reason: delivery.reason };
      return { outcome: 'succeeded', result: { message_id: delivery.id }, providerRequestId: delivery.id };
    },
  });
