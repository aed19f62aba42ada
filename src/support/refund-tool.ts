import { z } from 'zod';
import {
  type AttemptContext,
  type ToolContext,
  type ToolDefinition,
  type ToolOutcome,
  defineTool,
} from '../api/definitions.ts';
import type { Payment, Payments, Refund, RefundRequest } from '../providers/payments.ts';
import { type Staged, providerFor, stagesOf } from '../providers/staged.ts';
import { NO_TICKET, ticketFacts, ticketOfRun } from './ticket-tools.ts';
import type { Ticket, Tickets } from './tickets.ts';

export const MAX_REFUND_MINOR = 5000;

// It has no field for where the money goes, and fields that it does not list are refused.
const RefundArguments = z.object({
  payment_id: z.string().min(1).max(255),
  amount_minor: z.int().min(1).max(MAX_REFUND_MINOR, `must be at most ${MAX_REFUND_MINOR}, which is $50.00`),
  currency: z.literal('USD'),
  reason: z.string().min(1).max(500),
});
type RefundArguments = z.infer<typeof RefundArguments>;

export const dollars = (cents: number): string => `$${Math.trunc(cents / 100)}.${String(cents % 100).padStart(2, '0')}`;

const requestFor = (args: RefundArguments, { tenant, providerKey, signal }: AttemptContext): RefundRequest => ({
  tenant,
  paymentId: args.payment_id,
  amountMinor: args.amount_minor,
  key: providerKey,
  signal,
});

function outcomeOf(refund: Refund, { payment_id, amount_minor, currency }: RefundArguments): ToolOutcome {
  if (refund.status === 'declined') return { outcome: 'failed', reason: refund.reason };
  const result = { refund_id: refund.id, payment_id, amount_minor, currency };
  return { outcome: 'succeeded', result, providerRequestId: refund.id };
}

export function proposeRefund(tickets: Tickets, payments: Staged<Payments>, timeoutSeconds?: number): ToolDefinition {
  async function load(paymentId: string, context: ToolContext): Promise<{ ticket?: Ticket; payment?: Payment }> {
    const ticket = await ticketOfRun(tickets, context);
    const paid = ticket && (await providerFor(payments, context).listPayments(context.tenant, ticket.customer_id));
    return { ticket, payment: paid?.find(({ id }) => id === paymentId) };
  }

  return defineTool({
    name: 'propose_refund',
    description: "Refund part or all of one of the customer's payments, in cents. Finance approves it first.",
    schema: RefundArguments,
    stage: stagesOf(payments),
    uniqueBy: ['payment_id'],
    safeFields: ['amount_minor', 'currency'],
    money: { amount: 'amount_minor', currency: 'currency' },
    idempotent: true,
    timeoutSeconds,
    async check({ payment_id, amount_minor, currency }, context) {
      const { ticket, payment } = await load(payment_id, context);
      if (!ticket) return NO_TICKET;
      if (!payment) return "The ticket's customer has no such payment.";
      if (payment.currency !== currency) return "The refund's currency is not the payment's.";
      const isTooMuch = amount_minor > payment.amount_minor - payment.refunded_minor;
      return isTooMuch ? 'The refund is more than is left of the payment.' : undefined;
    },
    async describe({ payment_id, amount_minor }, context) {
      const { ticket, payment } = (await load(payment_id, context)) as { ticket: Ticket; payment: Payment };
      const original_payment = {
        id: payment.id,
        description: payment.description,
        amount: dollars(payment.amount_minor),
        currency: payment.currency,
        already_refunded: dollars(payment.refunded_minor),
      };
      return {
        summary: `Refund ${dollars(amount_minor)} of payment ${payment.id} to ${ticket.customer_email}`,
        facts: { original_payment, ...ticketFacts(ticket) },
        resources: [`payment:${payment.id}`, `ticket:${ticket.id}`],
      };
    },
    execute: async (args, context) =>
      outcomeOf(await providerFor(payments, context).refund(requestFor(args, context)), args),
    async reconcile(args, context) {
      const refund = await providerFor(payments, context).findRefund(requestFor(args, context));
      return refund && outcomeOf(refund, args);
    },
  });
}
