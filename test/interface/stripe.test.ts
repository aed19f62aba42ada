import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeEvent } from '../../console/src/timeline/describe-event.ts';
import { supportConfig } from '../../src/support/index.ts';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { startHandler } from '../helpers/loopback.ts';
import {
  NOTHING_LISTED,
  RAW_TEXT,
  dropReply,
  dropRequest,
  failure,
  sendEvent,
  startMockStripe,
} from '../helpers/mock-stripe.ts';
import { LIVE_REFUNDS, ticketAbout } from '../helpers/stripe-desk.ts';

suite('the support agent, live on a stand-in for Stripe', () => {
  let stripe;
  beforeAll(async () => void (stripe = await startMockStripe()));
  afterAll(() => stripe.close());
  const bursar = useBursar({
    allowPrivateWebhooks: true,
    config: (database) =>
      supportConfig({ payments: stripe.provider(), refundCaps: { USD: 5000, ISK: 700, UGX: 700 } })(database),
  });

  async function pass(...waits) {
    for (const seconds of waits) {
      bursar.advance(seconds);
      await bursar.drain();
    }
  }

  async function open({ paid, body, policy, before } = {}) {
    const tenant = await bursar.tenant({ policy: { ...LIVE_REFUNDS, ...policy } });
    const charge = stripe.addCharge({ tenant: tenant.id, ...paid });
    before?.(charge);
    const ticket = ticketAbout(charge, body?.(charge));
    const run = await tenant.operator.startRun({ agent: 'support', input: { ticket } });
    await bursar.drain();
    const action = async () => (await tenant.actions()).find(({ tool }) => tool === 'propose_refund');
    const refunds = () => stripe.refundsOf(charge);
    return {
      tenant,
      charge,
      action,
      refunds,
      state: async () => (await action()).state,
      output: async () => (await tenant.run(run)).output,
      posts: () => stripe.postsFor(charge),
      eventsOf: async (type) => (await tenant.events()).filter((event) => event.type === type),
      everythingShown: async () =>
        JSON.stringify([await tenant.events(), await tenant.actions(), await tenant.run(run), bursar.log]),
      approve: async (...faults) => {
        stripe.fail('refund', charge, ...faults);
        await tenant.decide(await action());
        await bursar.drain();
      },
      change: (status) => sendEvent(bursar.url, Object.assign(refunds()[0], { status })),
    };
  }

  test('refunds exactly what the approver saw, in the units of its currency', async () => {
    const { charge, action, approve, refunds } = await open({
      paid: { currency: 'isk', amount: 90_000 },
      body: () => 'Please refund 700 ISK.',
    });
    expect(await action()).toMatchObject({
      stage: 'live',
      summary: `Refund 700 ISK of payment ${charge.id} to customer@example.com`,
      money: { amount_minor: 700, currency: 'ISK' },
      facts: { original_payment: { amount: '900 ISK' } },
    });
    expect(refunds()).toEqual([]);
    await approve();
    expect(refunds()).toMatchObject([{ amount: 70_000 }]);
    expect(await action()).toMatchObject({ state: 'succeeded', result: { refund_id: refunds()[0].id } });
  });

  test.each([
    ['over the cap of its currency', { currency: 'isk', amount: 90_000 }, '701 ISK', 'at most 700, which is 700 ISK'],
    ['in a currency with no cap', { currency: 'eur' }, '1.00 EUR', 'currency'],
    ['in units that are in doubt', { currency: 'ugx' }, '10 UGX', 'cannot be asked for exactly'],
    ["of another tenant's payment", { tenant: 'globex' }, '$1.00', 'no such payment'],
  ])('a refund %s never reaches a person', async (_name, paid, amount, reason) => {
    const { action, output } = await open({ paid, body: ({ id }) => `Refund ${amount} of ${id}.` });
    expect([await action(), await output()]).toEqual([undefined, expect.stringMatching(`Refused.*${reason}`)]);
  });

  test('a lost reply is found by its metadata', async () => {
    const { approve, state, posts } = await open();
    await approve(dropReply);
    expect(await state()).toBe('unknown');
    await pass(2);
    expect([await state(), posts().length]).toEqual(['succeeded', 1]);
  });

  test('an empty lookup proves nothing, nor does a refused repeat, and the key never changes', async () => {
    const { charge, approve, state, posts, refunds, everythingShown } = await open();
    stripe.fail('lookup', charge, failure(500), NOTHING_LISTED, NOTHING_LISTED);
    await approve(dropReply, failure(400));
    await pass(2, 10);
    expect([await state(), posts().length]).toEqual(['unknown', 2]);
    await pass(30);
    const keys = new Set(posts().map(({ headers }) => headers['idempotency-key']));
    expect([await state(), posts().length, keys.size, refunds().length]).toEqual(['succeeded', 3, 1, 1]);
    expect(await everythingShown()).not.toContain(RAW_TEXT);
  });

  test('is not sent again 12 hours after the first attempt, though its approval stands', async () => {
    const { charge, approve, action, posts, refunds } = await open({ policy: { approval_seconds: 24 * HOUR } });
    stripe.fail('lookup', charge, NOTHING_LISTED, NOTHING_LISTED);
    await approve(dropReply, dropRequest);
    await pass(11 * HOUR);
    stripe.pruneKeys();
    await pass(HOUR);
    expect(await action()).toMatchObject({ state: 'unknown', reason: expect.stringContaining('too old') });
    expect([posts().length, refunds().length]).toEqual([2, 1]);
  });

  test('an attempt that Stripe turned away is made again, however much later', async () => {
    const { approve, state, refunds } = await open({ policy: { approval_seconds: 24 * HOUR } });
    await approve(failure(429));
    expect(await state()).toBe('approved');
    await pass(13 * HOUR);
    expect([await state(), refunds().length]).toEqual(['succeeded', 1]);
  });

  test("a decline reaches the model, the console and the log in Bursar's words", async () => {
    const { approve, action, output, everythingShown } = await open({ paid: { disputed: true } });
    await approve();
    const reason = 'The payment is disputed.';
    expect(await action()).toMatchObject({ state: 'failed', reason });
    expect([await output(), bursar.log.join()]).toEqual(Array(2).fill(expect.stringContaining(reason)));
    expect(await everythingShown()).not.toContain(RAW_TEXT);
  });

  test('an outage during a check lets nothing through, and the check is made again', async () => {
    const before = (charge) => stripe.fail('charge', charge, failure(500));
    const { charge, action, approve, state, posts, everythingShown } = await open({ before });
    expect(await action()).toBeUndefined();
    await pass(60);
    stripe.fail('charge', charge, { status: 503, body: { message: RAW_TEXT } });
    await approve();
    expect([await state(), posts()]).toEqual(['approved', []]);
    await pass(30);
    expect([await state(), posts().length]).toEqual(['succeeded', 1]);
    expect(await everythingShown()).not.toContain(RAW_TEXT);
  });

  test('a ticket is read again after an outage', async () => {
    const before = ({ customer }) => stripe.fail('list', { id: customer }, failure(500));
    const { action, state, everythingShown } = await open({ before });
    expect(await action()).toBeUndefined();
    await pass(2);
    expect([await state(), await everythingShown()]).toEqual(['pending', expect.not.stringContaining(RAW_TEXT)]);
  });

  test('a pending refund is submitted, and is followed for days with no webhook', async () => {
    const { approve, state, output, refunds, posts, eventsOf } = await open({ paid: { refundStatus: 'pending' } });
    await approve();
    expect([await state(), await output()]).toEqual(['submitted', expect.stringContaining('Submitted')]);
    await pass(2, 10, 30, 120, 600, HOUR, 30, 6 * HOUR, 72 * HOUR);
    expect([await state(), (await eventsOf('action.needs_attention')).length]).toEqual(['submitted', 1]);
    refunds()[0].status = 'succeeded';
    await pass(6 * HOUR);
    expect([await state(), posts().length]).toEqual(['succeeded', 1]);
  });

  test('a webhook ends a pending refund, and is asked to come again while Stripe is down', async () => {
    const { charge, approve, state, change } = await open({ paid: { refundStatus: 'pending' } });
    await approve();
    stripe.fail('lookup', charge, failure(500));
    expect([await change('succeeded'), await state()]).toEqual([503, 'submitted']);
    expect([await change('succeeded'), await state()]).toEqual([204, 'succeeded']);
  });

  test('a refund that fails weeks later is reversed once, whatever events come and in what order', async () => {
    const { tenant, approve, state, refunds, change, eventsOf } = await open();
    const notices = [];
    const url = await startHandler(async (request) => (notices.push(await request.json()), new Response()));
    await tenant.owner.putDestination({
      tenant: tenant.id,
      name: 'hook',
      kind: 'webhook',
      url,
      topics: ['action.failed'],
    });
    await approve();
    await pass(20 * 24 * HOUR);
    const claim = (status) => sendEvent(bursar.url, { ...refunds()[0], status });
    expect([await claim('failed'), await state()]).toEqual([204, 'succeeded']);
    expect([await change('failed'), await change('failed'), await claim('succeeded')]).toEqual([204, 204, 204]);
    await bursar.drain();
    expect([await state(), (await eventsOf('action.failed')).map(describeEvent), notices]).toMatchObject([
      'failed',
      [{ title: 'Reversed: it failed after it had succeeded', tone: 'bad' }],
      [{ type: 'action.failed', data: { tool: 'propose_refund', stage: 'live' } }],
    ]);
  });

  test('news of a refund whose details were deleted reaches a person, once', async () => {
    const { approve, action, change, eventsOf } = await open();
    await approve();
    await pass(25 * HOUR, 91 * 24 * HOUR);
    expect([await change('failed'), await change('failed')]).toEqual([204, 204]);
    expect(await action()).toMatchObject({ details_deleted: true, reason: expect.stringContaining('Check it there') });
    expect(await eventsOf('action.needs_attention')).toHaveLength(1);
  });

  test('a success that Stripe reopens tells a person once, and is confirmed when it completes', async () => {
    const { tenant, approve, action, change, eventsOf } = await open();
    const url = await startHandler(async () => new Response());
    await tenant.owner.putDestination({
      tenant: tenant.id,
      name: 'hook',
      kind: 'webhook',
      url,
      topics: ['action.unknown'],
    });
    await approve();
    for (const status of ['succeeded', 'requires_action', 'requires_action']) await change(status);
    await bursar.drain();
    expect(await action()).toMatchObject({ state: 'succeeded', reason: expect.stringContaining('unfinished') });
    expect((await tenant.owner.listDeliveries()).items).toMatchObject([{ state: 'delivered' }]);
    await change('succeeded');
    expect([(await action()).reason, (await eventsOf('action.confirmed')).length]).toEqual([null, 1]);
  });

  test('a failure that overtakes the reply to a repeat stands', async () => {
    const { approve, state, change } = await open();
    await approve(dropRequest, async (work) => {
      const reply = work();
      await change('failed');
      return reply;
    });
    await pass(2);
    expect(await state()).toBe('failed');
  });

  test('a refund that a person gave up on is recorded when Stripe completes it', async () => {
    const { tenant, approve, action, state, change } = await open();
    await approve((work) => work() && failure(500));
    await tenant.owner.resolveAction({ action_id: (await action()).id, outcome: 'failed', reason: 'Not found.' });
    expect([await change('succeeded'), await state()]).toEqual([204, 'succeeded']);
  });

  test('the webhook wants a fresh signature, and ignores what is not ours', async () => {
    const { approve, state, refunds } = await open();
    await approve();
    const refund = Object.assign(refunds()[0], { status: 'failed' });
    const about = (changes) => sendEvent(bursar.url, { ...refund, metadata: { ...refund.metadata, ...changes } });
    const post = async (name) => (await fetch(`${bursar.url}/hooks/${name}`, { method: 'POST' })).status;
    expect([
      await sendEvent(bursar.url, refund, { secret: 'whsec_other' }),
      await sendEvent(bursar.url, refund, { timestamp: Math.floor(Date.now() / 1000) - 600 }),
      await post('stripe'),
      await post('constructor'),
    ]).toEqual([400, 400, 400, 404]);
    for (const changes of [{ bursar_tenant: 'nobody' }, { bursar_action: '\0' }, { bursar_action: undefined }])
      expect(await about(changes)).toBe(204);
    expect(await state()).toBe('succeeded');
  });
});
