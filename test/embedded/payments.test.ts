import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { formatMoney } from '../../src/format/money.ts';
import { addMockPayment, mockPayments } from '../../src/providers/mock/payments.ts';
import { supportConfig } from '../../src/support/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { RAW_TEXT, dropReply, failure, startMockStripe, startStatefulMock } from '../helpers/mock-stripe.ts';

const bursar = useBursar({ config: supportConfig() });
let stripe, stateful;
beforeAll(async () => void ([stripe, stateful] = await Promise.all([startMockStripe(), startStatefulMock()])));
afterAll(() => [stripe, stateful].forEach((server) => server.close()));

function requestFor({ id }, amount_minor = 1000, currency = 'USD') {
  const actionId = randomUUID();
  const signal = new AbortController().signal;
  return { tenant: 'acme', actionId, key: actionId, paymentId: id, money: { amount_minor, currency }, signal };
}

const mock = {
  provider: () => mockPayments(bursar.sql),
  async addCharge({ tenant, customer = randomUUID() }) {
    const id = randomUUID();
    const payment = { id, customer_id: customer, description: '', amount_minor: 4900, currency: 'USD' };
    await addMockPayment(bursar.sql, tenant, payment);
    return { id, customer };
  },
};

const STAND_INS = [
  ['Stripe, on our stand-in', () => stripe],
  ['Stripe, on stripe-stateful-mock', () => stateful],
];

describe.each([['the mock', () => mock], ...STAND_INS])('the payments contract: %s', (_name, backend) => {
  async function paid(fields) {
    const [payments, charge] = [backend().provider(), await backend().addCharge({ tenant: 'acme', ...fields })];
    const refunded = async () => (await payments.findPayment('acme', charge.customer, charge.id)).refunded_minor;
    return { payments, charge, refunded };
  }

  test('shows a payment only to its tenant, for its customer', async () => {
    const [{ payments, charge }, other] = [await paid(), await paid()];
    const { id, customer } = charge;
    const payment = {
      id,
      customer_id: customer,
      description: '',
      amount_minor: 4900,
      refunded_minor: 0,
      currency: 'USD',
    };
    expect(await payments.listPayments('acme', customer)).toEqual([payment]);
    expect(await payments.findPayment('acme', customer, id)).toEqual(payment);
    expect([await payments.listPayments('globex', customer), await payments.listPayments('acme', '')]).toEqual([
      [],
      [],
    ]);
    for (const asked of [
      ['globex', customer, id],
      ['acme', other.charge.customer, id],
      ['acme', customer, 'ch_none'],
      ['acme', customer, '..'],
    ])
      expect(await payments.findPayment(...asked)).toBeUndefined();
  });

  test('refunds once for a key, and finds that refund and no other', async () => {
    const { payments, charge, refunded } = await paid();
    const request = requestFor(charge);
    await payments.refund(requestFor(charge));
    expect(await payments.findRefund(request)).toBeUndefined();
    const refund = await payments.refund(request);
    expect(refund).toEqual({ status: 'succeeded', id: expect.stringMatching(/^re_/) });
    expect(await payments.refund({ ...request, inDoubtMs: 1 })).toEqual(refund);
    expect([await payments.findRefund(request), await refunded()]).toEqual([refund, 2000]);
    expect(await payments.findRefund({ ...request, tenant: 'globex' })).toBeUndefined();
  });

  test('declines more than is left, and says the same when asked again', async () => {
    const { payments, charge, refunded } = await paid();
    const request = requestFor(charge, 4901);
    expect((await payments.refund(request)).status).toBe('declined');
    expect([(await payments.refund({ ...request, inDoubtMs: 1 })).status, await refunded()]).toEqual(['declined', 0]);
    await payments.refund(requestFor(charge, 4900));
    expect([(await payments.refund(requestFor(charge, 1))).status, await refunded()]).toEqual(['declined', 4900]);
  });

  test('reads past the first page of payments and of refunds', async () => {
    const { payments, charge } = await paid();
    const request = requestFor(charge, 1);
    const refund = await payments.refund(request);
    for (let count = 0; count < 101; count++) {
      await backend().addCharge({ tenant: 'acme', customer: charge.customer });
      await payments.refund(requestFor(charge, 1));
    }
    const listed = await payments.listPayments('acme', charge.customer);
    expect([new Set(listed.map(({ id }) => id)).size, await payments.findRefund(request)]).toEqual([102, refund]);
  });
});

describe.each(STAND_INS)('%s', (_name, backend) => {
  test('declines a disputed payment, and takes a key with other parameters for unknown', async () => {
    const payments = backend().provider();
    const disputed = await backend().addCharge({ tenant: 'acme', disputed: true });
    expect(await payments.refund(requestFor(disputed))).toEqual({
      status: 'declined',
      reason: 'The payment is disputed.',
    });
    const request = requestFor(await backend().addCharge({ tenant: 'acme' }));
    await payments.refund(request);
    expect((await payments.refund({ ...request, money: { amount_minor: 1, currency: 'USD' } })).status).toBe('unknown');
  });
});

describe('Stripe', () => {
  const charged = (fields) => stripe.addCharge({ tenant: 'acme', ...fields });
  const trickle = (_work, response) => {
    const timer = setInterval(() => response.write(' '), 20);
    response.on('close', () => clearInterval(timer));
  };

  test('is sent the amount, the key and the action, with no reason and no telemetry', async () => {
    const [payments, charge] = [stripe.provider(), charged()];
    const request = requestFor(charge);
    await payments.findRefund(request);
    await payments.refund(request);
    const [{ headers, ...form }] = stripe.postsFor(charge);
    expect(form).toEqual({
      charge: charge.id,
      amount: '1000',
      'metadata[bursar_tenant]': 'acme',
      'metadata[bursar_action]': request.actionId,
    });
    expect([headers['idempotency-key'], headers['x-stripe-client-telemetry']]).toEqual([request.key, undefined]);
  });

  test.each([
    ['a rate limit', failure(429), 'not_sent', 'not_sent'],
    ['a bad key', failure(401), 'not_sent', 'not_sent'],
    ['a restricted key', failure(403), 'not_sent', 'not_sent'],
    ['a 400 that asks for a retry', failure(400, {}, { 'stripe-should-retry': 'true' }), 'not_sent', 'not_sent'],
    ['a validation error', failure(400, { code: RAW_TEXT }), 'declined', 'unknown'],
    ['a low balance', failure(402, { code: 'balance_insufficient' }), 'declined', 'unknown'],
    ['a replayed refusal', failure(400, {}, { 'idempotent-replayed': 'true' }), 'declined', 'declined'],
    ["Stripe's own approval rule", failure(403, { code: 'approval_required' }), 'pending', 'pending'],
    ['a key in use', failure(409, { code: 'idempotency_key_in_use' }), 'unknown', 'unknown'],
    ['a 500', failure(500, {}, { 'stripe-should-retry': 'true' }), 'unknown', 'unknown'],
    ['a 502 in HTML', { status: 502, body: `<p>${RAW_TEXT}` }, 'unknown', 'unknown'],
    ['a 503 with no error', { status: 503, body: { message: RAW_TEXT } }, 'unknown', 'unknown'],
    ['a reset', dropReply, 'unknown', 'unknown'],
    ['a reply that never ends', trickle, 'unknown', 'unknown'],
  ])('after %s, sends nothing more and claims only what it knows', async (_name, fault, first, repeat) => {
    const [payments, charge] = [stripe.provider(fault === trickle ? { timeoutMs: 400 } : {}), charged()];
    stripe.fail('refund', charge, fault, fault);
    const send = (inDoubtMs) =>
      payments.refund({ ...requestFor(charge), inDoubtMs }).catch(({ stack }) => ({ status: 'unknown', stack }));
    const answers = [await send(undefined), await send(0)];
    expect([...answers.map(({ status }) => status), stripe.postsFor(charge).length]).toEqual([first, repeat, 2]);
    expect(JSON.stringify(answers)).not.toContain(RAW_TEXT);
  });

  test.each([
    ['pending', 'pending'],
    ['requires_action', 'pending'],
    ['failed', 'declined'],
    ['canceled', 'declined'],
  ])('reports a refund that has become %s, even when its success is replayed', async (now, status) => {
    const [payments, charge] = [stripe.provider(), charged()];
    const request = requestFor(charge);
    const { id } = await payments.refund(request);
    stripe.refundsOf(charge)[0].status = now;
    const answers = [await payments.refund({ ...request, inDoubtMs: 1 }), await payments.findRefund(request)];
    expect(answers).toMatchObject([
      { id, status },
      { id, status },
    ]);
  });

  test('shows only money that was taken, with proof of its tenant', async () => {
    const find = (charge, tenant, settings) =>
      stripe.provider(settings).findPayment(tenant, charge.customer, charge.id);
    for (const fields of [{ tenant: undefined }, { captured: false }, { status: 'failed' }, { status: 'pending' }])
      expect(await find(charged(fields), 'acme')).toBeUndefined();
    expect(await find(charged({ tenant: undefined }), 'acme', { tenant: 'acme' })).toBeDefined();
    expect(await find(charged({ tenant: 'globex' }), 'globex', { tenant: 'acme' })).toBeUndefined();
  });

  test('lists the newest 300 payments, and finds an older one by its id', async () => {
    const { id, customer } = charged();
    for (let count = 0; count < 300; count++) charged({ customer });
    expect(await stripe.provider().listPayments('acme', customer)).toHaveLength(300);
    expect(await stripe.provider().findPayment('acme', customer, id)).toMatchObject({ id });
  });

  test.each([
    ['500 JPY', 500],
    ['500.00 HUF', 50_000],
    ['500.00 IDR', 50_000],
    ['500 ISK', 50_000],
    ['500.00 MGA', 500],
    ['5.120 KWD', 5120],
  ])("shows %s for what is %i in Stripe's units, and refunds that", async (shown, amount) => {
    const [payments, charge] = [stripe.provider(), charged({ amount, currency: shown.slice(-3).toLowerCase() })];
    const payment = await payments.findPayment('acme', charge.customer, charge.id);
    const { status } = await payments.refund(requestFor(charge, payment.amount_minor, payment.currency));
    expect([formatMoney(payment), status, stripe.refundsOf(charge)[0].amount]).toEqual([shown, 'succeeded', amount]);
  });

  test.each([
    [150, 'MGA'],
    [5121, 'KWD'],
    [500, 'UGX'],
    [500, 'XYZ'],
  ])('refuses %i minor units of %s, which it cannot send exactly', async (amount, currency) => {
    const [payments, charge] = [stripe.provider(), charged()];
    const request = requestFor(charge, amount, currency);
    expect(payments.checkAmount(request.money)).toContain('cannot be asked for exactly');
    expect([(await payments.refund(request)).status, stripe.postsFor(charge)]).toEqual(['declined', []]);
  });
});
