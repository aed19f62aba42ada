// Refunds through Stripe.
import type Stripe from 'stripe';
import { z } from 'zod';
import type { Payment, Payments, Refund, RefundRequest } from '../payments.ts';
import {
  Charge,
  type Failure,
  StripeRefund,
  isMissing,
  isReplay,
  reasonFor,
  refundAfter,
  refundOf,
} from './replies.ts';
import { fromStripeAmount, inexact, toStripeAmount } from './units.ts';
import { stripeWebhook } from './webhook.ts';

export interface StripeSettings {
  key: string;
  webhookSecret: string;
  /** The one tenant that owns the whole account. Without it, each charge must name its tenant in `bursar_tenant`. */
  tenant?: string | undefined;
  /** The origin of a stand-in for Stripe. */
  url?: string | undefined;
  timeoutMs?: number;
}

/** Stripe may forget a key after 24 hours, and would then refund again. */
const KEY_LIFE_MS = 12 * 3_600_000;
const TIMEOUT_MS = 25_000;
const PAGE_SIZE = 100;
/** A model reads the list. An older payment can still be refunded by its id. */
const MAX_LISTED_CHARGES = 300;
const CHARGE_ID = /^(ch|py)_\w+$/;

async function openClient({ key, url = 'https://api.stripe.com', timeoutMs }: StripeSettings): Promise<Stripe> {
  const { default: Sdk } = await import('stripe');
  const { hostname, port, protocol } = new URL(url);
  const isPlain = protocol === 'http:';
  return new Sdk(key, {
    host: hostname,
    port: port || (isPlain ? 80 : 443),
    protocol: isPlain ? 'http' : 'https',
    // The default client resends after a reset even with no retries, which hides the first attempt.
    httpClient: Sdk.createFetchHttpClient(),
    maxNetworkRetries: 0,
    timeout: timeoutMs ?? TIMEOUT_MS,
    telemetry: false,
  });
}

async function* pages<Item extends { id: string }>(
  item: z.ZodType<Item>,
  list: (page: Stripe.PaginationParams) => Promise<unknown>,
): AsyncGenerator<Item> {
  const Page = z.object({ data: z.array(item), has_more: z.boolean() });
  let starting_after: string | undefined;
  do {
    const { data, has_more } = Page.parse(await list({ limit: PAGE_SIZE, starting_after }));
    yield* data;
    starting_after = has_more ? data.at(-1)?.id : undefined;
  } while (starting_after !== undefined);
}

/** Undefined unless it is money that this tenant's customer really paid, in units that are known. */
function paymentOf(charge: Charge, tenant: string, customerId: string, settings: StripeSettings): Payment | undefined {
  const { id, customer, currency, metadata } = charge;
  const isTheirs = (settings.tenant ?? metadata?.bursar_tenant) === tenant && customer === customerId;
  if (!isTheirs || charge.status !== 'succeeded' || !charge.captured) return undefined;
  const amount_minor = fromStripeAmount(charge.amount_captured, currency);
  const refunded_minor = fromStripeAmount(charge.amount_refunded, currency);
  if (amount_minor === undefined || refunded_minor === undefined) return undefined;
  return { id, customer_id: customerId, description: charge.description ?? '', amount_minor, refunded_minor, currency };
}

const isFor = ({ amount, currency, metadata }: StripeRefund, { tenant, actionId, money }: RefundRequest): boolean =>
  metadata?.bursar_action === actionId &&
  metadata.bursar_tenant === tenant &&
  amount === toStripeAmount(money) &&
  currency === money.currency;

async function sendRefund(stripe: Stripe, request: RefundRequest): Promise<Refund> {
  const { tenant, actionId, paymentId, money, key, inDoubtMs } = request;
  if (inDoubtMs !== undefined && inDoubtMs >= KEY_LIFE_MS) {
    return { status: 'unknown', reason: 'The first attempt is too old for the refund to be sent again safely.' };
  }
  // With no amount, Stripe would refund all that is left.
  const amount = toStripeAmount(money);
  if (amount === undefined) return { status: 'declined', reason: inexact(money) };
  const metadata = { bursar_tenant: tenant, bursar_action: actionId };
  let answer: Stripe.Response<Stripe.Refund>;
  try {
    answer = await stripe.refunds.create({ charge: paymentId, amount, metadata }, { idempotencyKey: key });
  } catch (error) {
    return refundAfter(error as Failure, inDoubtMs !== undefined);
  }
  const first = StripeRefund.parse(answer);
  // A replay tells how the refund stood then, not now.
  const refund = isReplay(headersOf(answer)) ? StripeRefund.parse(await stripe.refunds.retrieve(first.id)) : first;
  return isFor(refund, request) ? refundOf(refund) : { status: 'unknown', reason: reasonFor({}) };
}

/** The fetch client gives a `Headers`, whatever the SDK's types say. */
const headersOf = ({ lastResponse }: Stripe.Response<unknown>): Record<string, string> =>
  Object.fromEntries(new Headers(lastResponse.headers));

export function stripePayments(settings: StripeSettings): Payments {
  let client: Promise<Stripe> | undefined;
  const connect = (): Promise<Stripe> => (client ??= openClient(settings));

  async function ask<Answer>(question: (stripe: Stripe) => Promise<Answer>): Promise<Answer | undefined> {
    const stripe = await connect();
    return question(stripe).catch((failure: Failure) => {
      if (isMissing(failure)) return undefined;
      // The log keeps a thrown error's name and drops its message.
      const name = failure.statusCode ? `StripeStatus${failure.statusCode}` : 'StripeNoAnswer';
      throw Object.assign(new Error(reasonFor(failure)), { name });
    });
  }

  return {
    webhooks: { stripe: stripeWebhook(connect, settings.webhookSecret) },
    checkAmount: (money) => (toStripeAmount(money) === undefined ? inexact(money) : undefined),
    async listPayments(tenant, customer) {
      const charges: Charge[] = [];
      await ask(async (stripe) => {
        for await (const charge of pages(Charge, (page) => stripe.charges.list({ customer, ...page })))
          if (charges.push(charge) === MAX_LISTED_CHARGES) break;
      });
      return charges.flatMap((charge) => paymentOf(charge, tenant, customer, settings) ?? []);
    },
    async findPayment(tenant, customer, id) {
      if (!CHARGE_ID.test(id)) return undefined;
      const charge = await ask(async (stripe) => Charge.parse(await stripe.charges.retrieve(id)));
      return charge && paymentOf(charge, tenant, customer, settings);
    },
    refund: async (request) =>
      (await ask((stripe) => sendRefund(stripe, request))) ?? { status: 'unknown', reason: reasonFor({}) },
    // Stripe cannot search refunds, or filter them by metadata.
    findRefund: (request) =>
      ask(async (stripe) => {
        const refunds = pages(StripeRefund, (page) => stripe.refunds.list({ charge: request.paymentId, ...page }));
        for await (const refund of refunds) if (isFor(refund, request)) return refundOf(refund);
        return undefined;
      }),
  };
}
