// A mock shop that moves no money. Put your own tables and payment provider here.
const PAYMENTS = [{ payment_id: 'pay_1001', item: 'Desk lamp', amount_minor: 4900, currency: 'USD' }];

/** `amount_minor` is what can still be refunded, so a real shop takes earlier refunds off. */
export const findPayment = async (paymentId) => PAYMENTS.find(({ payment_id }) => payment_id === paymentId);

/** Give the provider `idempotencyKey`. Throw `NothingHappened` only if it certainly refused. */
export async function refundPayment({ payment_id, amount_minor }, idempotencyKey) {
  return { mock: true, payment_id, amount_minor, reference: idempotencyKey };
}
