import { afterAll, expect, onTestFinished, test } from 'vitest';
import { newDatabase } from '../helpers/databases.ts';
import { RAW_TEXT, STRIPE_KEY, WEBHOOK_SECRET, failure, sendEvent, startMockStripe } from '../helpers/mock-stripe.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { LIVE_REFUNDS, ticketAbout } from '../helpers/stripe-desk.ts';
import { createTenant } from '../helpers/tenants.ts';

afterAll(stopProcesses);

const KEYS = { BURSAR_STRIPE_KEY: STRIPE_KEY, BURSAR_STRIPE_WEBHOOK_SECRET: WEBHOOK_SECRET };

test('bursar serve refunds through Stripe by configuration alone, and hears of a later failure', async () => {
  const stripe = await startMockStripe();
  onTestFinished(() => stripe.close());
  const env = {
    ...KEYS,
    BURSAR_STRIPE_URL: stripe.url,
    BURSAR_SUPPORT_MODEL: 'scripted-stand-in',
    BURSAR_REFUND_CAPS: 'USD=50, EUR=60.50',
  };
  const server = await serve({ ...(await newDatabase()), env });
  const tenant = await createTenant(server.as, { policy: LIVE_REFUNDS });
  const charge = stripe.addCharge({ tenant: tenant.id, currency: 'eur', amount: 9000 });
  stripe.fail('refund', charge, (work) => work() && failure(500));
  await tenant.operator.startRun({ agent: 'support', input: { ticket: ticketAbout(charge, 'Refund 60.50 EUR.') } });

  await expect.poll(() => tenant.actions({ state: 'pending' })).toHaveLength(1);
  const action = await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
  await expect.poll(() => tenant.action(action)).toMatchObject({ state: 'succeeded', stage: 'live' });
  expect(stripe.refundsOf(charge)).toMatchObject([{ amount: 6050, currency: 'eur' }]);

  expect(await sendEvent(server.url, Object.assign(stripe.refundsOf(charge)[0], { status: 'failed' }))).toBe(204);
  expect(await tenant.action(action)).toMatchObject({ state: 'failed', reason: 'Stripe could not return the money.' });
  expect(server.output()).not.toMatch(new RegExp(`${RAW_TEXT}|${STRIPE_KEY}|${WEBHOOK_SECRET}`));
});

test.each([
  [{ BURSAR_STRIPE_KEY: STRIPE_KEY }, 'BURSAR_STRIPE_KEY needs BURSAR_STRIPE_WEBHOOK_SECRET'],
  [{ BURSAR_REFUND_CAPS: 'USD=50,JPY=0.5' }, 'not "JPY=0.5"'],
])('bursar serve refuses to start with %j', async (env, message) => {
  const started = spawnBursar(['serve'], { env });
  expect([await started.exited, started.output()]).toEqual([1, expect.stringContaining(message)]);
});
