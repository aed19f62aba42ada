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
  paymentId: string;
  amountMinor: number;
  /** Sending the same key again must not refund again. */
  key: string;
  signal: AbortSignal;
}

/** `reason` is safe to show. Anything less certain than these is thrown. */
export type Refund = { status: 'succeeded'; id: string } | { status: 'declined'; reason: string };

export interface Payments {
  listPayments(tenant: string, customerId: string): Promise<Payment[]>;
  refund(request: RefundRequest): Promise<Refund>;
  findRefund(request: RefundRequest): Promise<Refund | undefined>;
}
