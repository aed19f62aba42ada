import type { Definitions } from '../api/definitions.ts';
import type { Money } from '../format/money.ts';

/** Amounts here are always in ISO 4217 minor units, whatever the provider counts in. */
export interface Payment {
  id: string;
  customer_id: string;
  description: string;
  amount_minor: number;
  refunded_minor: number;
  currency: string;
}

/** There is no destination: a refund goes back to where the payment came from. */
export interface RefundRequest {
  tenant: string;
  actionId: string;
  /** A payment that `findPayment` has just found, in this currency. */
  paymentId: string;
  money: Money;
  /** Sending the same key again must not refund again. */
  key: string;
  /** Set if an earlier attempt may have gone through: how long ago the first such began. */
  inDoubtMs: number | undefined;
  signal: AbortSignal;
}

/** `reason` is safe to show. `not_sent` speaks for this attempt alone. A throw counts as `unknown`. */
export type Refund =
  | { status: 'succeeded'; id: string }
  | { status: 'pending'; id?: string }
  | { status: 'declined'; id?: string; reason: string }
  | { status: 'not_sent' | 'unknown'; reason: string };

export interface Payments extends Pick<Definitions, 'webhooks'> {
  listPayments(tenant: string, customerId: string): Promise<Payment[]>;
  /** Undefined unless the provider shows it to be both this tenant's and this customer's. */
  findPayment(tenant: string, customerId: string, paymentId: string): Promise<Payment | undefined>;
  /** Returns why the provider cannot refund exactly this amount, if so. */
  checkAmount?(money: Money): string | undefined;
  refund(request: RefundRequest): Promise<Refund>;
  /** How the refund stands now. Finding nothing proves nothing. */
  findRefund(request: RefundRequest): Promise<Refund | undefined>;
}
