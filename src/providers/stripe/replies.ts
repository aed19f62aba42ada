// What Stripe's answers mean. No word of Stripe's goes further: every reason is written here.
import type Stripe from 'stripe';
import { z } from 'zod';
import type { Refund } from '../payments.ts';

// The SDK takes any JSON without an `error` for a success, even from a 503, so every answer is parsed.
const StripeId = z.string().regex(/^\w{1,100}$/);
const Metadata = z.record(z.string(), z.string()).nullish();
const Currency = z.string().toUpperCase();

export const Charge = z.object({
  id: StripeId,
  customer: z.string().nullable(),
  description: z.string().nullish(),
  status: z.string(),
  captured: z.boolean(),
  amount_captured: z.int(),
  amount_refunded: z.int(),
  currency: Currency,
  metadata: Metadata,
});
export type Charge = z.infer<typeof Charge>;

export const StripeRefund = z.object({
  id: StripeId,
  status: z.string().nullable(),
  amount: z.int(),
  currency: Currency,
  metadata: Metadata,
});
export type StripeRefund = z.infer<typeof StripeRefund>;

export function refundOf({ id, status }: StripeRefund): Refund {
  if (status === 'succeeded') return { status, id };
  if (status === 'canceled') return { status: 'declined', id, reason: 'The refund was canceled at Stripe.' };
  if (status === 'failed') return { status: 'declined', id, reason: 'Stripe could not return the money.' };
  return { status: 'pending', id };
}

export type Failure = Partial<Pick<Stripe.errors.StripeError, 'statusCode' | 'code' | 'rawType' | 'headers'>>;

export const isReplay = (headers: Failure['headers']): boolean => headers?.['idempotent-replayed'] === 'true';

export const isMissing = ({ code }: Failure): boolean => code === 'resource_missing';

const DECLINES = new Map([
  ['charge_already_refunded', 'The payment has already been refunded.'],
  ['charge_disputed', 'The payment is disputed.'],
  ['refund_disputed_payment', 'The payment is disputed.'],
  ['charge_not_refundable', 'The payment cannot be refunded.'],
  ['balance_insufficient', 'The Stripe balance is too low.'],
  ['amount_too_large', 'The amount is too large for Stripe.'],
]);

const BUSY = 'Stripe is too busy to take the request.';
const TURNED_AWAY = new Map([
  [401, 'Stripe did not accept the API key.'],
  [403, 'The Stripe API key may not do this.'],
  [429, BUSY],
]);

const DECLINING_STATUSES = [400, 402, 404];

export const reasonFor = ({ statusCode = 0 }: Failure): string =>
  TURNED_AWAY.get(statusCode) ?? 'Stripe gave no clear answer.';

/** `isRepeat` says that an earlier attempt under the same key may have gone through. */
export function refundAfter(failure: Failure, isRepeat: boolean): Refund {
  const { statusCode = 0, code = '', rawType, headers } = failure;
  // Stripe holds it for an approval of its own, and then carries it out unasked.
  if (code === 'approval_required') return { status: 'pending' };
  if (TURNED_AWAY.has(statusCode)) return { status: 'not_sent', reason: reasonFor(failure) };
  if (!DECLINING_STATUSES.includes(statusCode) || rawType === 'idempotency_error') {
    return { status: 'unknown', reason: reasonFor(failure) };
  }
  if (code === 'rate_limit' || headers?.['stripe-should-retry'] === 'true') return { status: 'not_sent', reason: BUSY };
  // Stripe validates before it looks at the key, so only a replayed refusal speaks for the earlier attempt.
  if (isRepeat && !isReplay(headers)) {
    return { status: 'unknown', reason: 'Stripe refused a repeat, which says nothing of the first attempt.' };
  }
  return { status: 'declined', reason: DECLINES.get(code) ?? 'Stripe declined the refund.' };
}
