import { z } from 'zod';
import {
  type AttemptContext,
  type ToolContext,
  type ToolDefinition,
  type ToolOutcome,
  defineTool,
} from '../api/definitions.ts';
import { type Money, formatMoney } from '../format/money.ts';
import type { Payment, Payments, Refund, RefundRequest } from '../providers/payments.ts';
import { type Staged, providerFor, stagesOf } from '../providers/staged.ts';
import { NO_TICKET, ticketFacts, ticketOfRun } from './ticket-tools.ts';
import type { Ticket, Tickets } from './tickets.ts';

/** The most that one refund may be, in minor units, by ISO 4217 code. Any other currency is refused. */
export type RefundCaps = Record<string, number>;

export interface RefundOptions {
  refundCaps?: RefundCaps | undefined;
  refundTimeoutSeconds?: number;
}

const DEFAULT_CAPS: RefundCaps = { USD: 5000 };

interface RefundArguments extends Money {
  payment_id: string;
}

export const moneyText = (money: Money): string =>
  money.currency === 'USD' ? `$${formatMoney(money).replace(' USD', '')}` : formatMoney(money);

// It has no field for where the money goes, and fields that it does not list are refused.
const argumentsWithin = (
  caps: RefundCaps,
): z.ZodObject<{
  payment_id: z.ZodString;
  amount_minor: z.ZodInt;
  currency: z.ZodEnum<Record<string, string>>;
  reason: z.ZodString;
}> =>
  z
    .object({
      payment_id: z.string().min(1).max(255),
      amount_minor: z.int().min(1),
      currency: z.enum(Object.keys(caps).sort()),
      reason: z.string().min(1).max(500),
    })
    .superRefine(({ amount_minor, currency }, context) => {
      const cap = caps[currency] ?? 0;
      if (amount_minor <= cap) return;
      const message = `must be at most ${cap}, which is ${moneyText({ amount_minor: cap, currency })}`;
      context.addIssue({ code: 'custom', path: ['amount_minor'], message });
    });

const requestFor = (
  { payment_id, amount_minor, currency }: RefundArguments,
  { tenant, actionId, providerKey, inDoubtMs, signal }: AttemptContext,
): RefundRequest => ({
  tenant,
  actionId,
  paymentId: payment_id,
  money: { amount_minor, currency },
  key: providerKey,
  inDoubtMs,
  signal,
});

function outcomeOf(refund: Refund, { payment_id, amount_minor, currency }: RefundArguments): ToolOutcome {
  switch (refund.status) {
    case 'succeeded':
    case 'pending':
      return {
        outcome: refund.status === 'pending' ? 'submitted' : 'succeeded',
        result: { refund_id: refund.id ?? null, payment_id, amount_minor, currency },
        providerRequestId: refund.id,
      };
    case 'declined':
      return { outcome: 'failed', reason: refund.reason, providerRequestId: refund.id };
    case 'not_sent':
      return { outcome: 'not_executed', reason: refund.reason };
    case 'unknown':
      return { outcome: 'unknown', reason: refund.reason };
  }
}

export function proposeRefund(tickets: Tickets, payments: Staged<Payments>, options: RefundOptions): ToolDefinition {
  const { refundCaps: caps = DEFAULT_CAPS, refundTimeoutSeconds: timeoutSeconds } = options;
  const capsText = Object.entries(caps)
    .map(([currency, cap]) => `${cap} for ${currency}`)
    .sort()
    .join(', ');

  async function load(paymentId: string, context: ToolContext): Promise<{ ticket?: Ticket; payment?: Payment }> {
    const ticket = await ticketOfRun(tickets, context);
    const provider = providerFor(payments, context);
    return { ticket, payment: ticket && (await provider.findPayment(context.tenant, ticket.customer_id, paymentId)) };
  }

  return defineTool({
    name: 'propose_refund',
    description: `Refund part or all of one of the customer's payments, in minor units such as cents: at most ${capsText}. Finance approves it first.`,
    schema: argumentsWithin(caps),
    // So that no open approval outlives the caps that it was checked against.
    version: capsText,
    stage: stagesOf(payments),
    uniqueBy: ['payment_id'],
    safeFields: ['amount_minor', 'currency'],
    money: { amount: 'amount_minor', currency: 'currency' },
    idempotent: true,
    timeoutSeconds,
    async check({ payment_id, amount_minor, currency }, context) {
      const flaw = providerFor(payments, context).checkAmount?.({ amount_minor, currency });
      if (flaw) return flaw;
      const { ticket, payment } = await load(payment_id, context);
      if (!ticket) return NO_TICKET;
      if (!payment) return "The ticket's customer has no such payment.";
      if (payment.currency !== currency) return "The refund's currency is not the payment's.";
      const isTooMuch = amount_minor > payment.amount_minor - payment.refunded_minor;
      return isTooMuch ? 'The refund is more than is left of the payment.' : undefined;
    },
    async describe({ payment_id, amount_minor, currency }, context) {
      const { ticket, payment } = (await load(payment_id, context)) as { ticket: Ticket; payment: Payment };
      const shown = (minor: number): string => moneyText({ amount_minor: minor, currency });
      const original_payment = {
        id: payment.id,
        description: payment.description,
        amount: shown(payment.amount_minor),
        currency: payment.currency,
        already_refunded: shown(payment.refunded_minor),
      };
      return {
        summary: `Refund ${shown(amount_minor)} of payment ${payment.id} to ${ticket.customer_email}`,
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
