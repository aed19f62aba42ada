// Two stand-ins for Stripe on loopback: our own, which can misbehave, and `stripe-stateful-mock`, to check it against.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { createRequire } from 'node:module';
import { text } from 'node:stream/consumers';
import Stripe from 'stripe';
import { vi } from 'vitest';
import { stripePayments } from '../../src/providers/stripe/index.ts';

export const STRIPE_KEY = 'sk_test_mock';
export const WEBHOOK_SECRET = 'whsec_mock';
/** In every error that our stand-in sends. It must reach nobody. */
export const RAW_TEXT = 'RAW_STRIPE_TEXT';

const newId = (prefix) => `${prefix}_${randomUUID().replaceAll('-', '')}`;

export const failure = (status, fields, headers) => ({
  status,
  headers,
  body: { error: { type: 'invalid_request_error', message: `${RAW_TEXT}\n    at ${RAW_TEXT}`, ...fields } },
});
const missing = () => failure(404, { code: 'resource_missing' });

async function listen(handler) {
  const server = http.createServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    url,
    close: () => server.close().closeAllConnections(),
    provider: (settings) => stripePayments({ key: STRIPE_KEY, webhookSecret: WEBHOOK_SECRET, url, ...settings }),
  };
}

function page(items, query) {
  const newestFirst = items.toReversed();
  const start = newestFirst.findIndex(({ id }) => id === query.get('starting_after')) + 1;
  const end = start + Math.min(Number(query.get('limit') ?? 10), 100);
  return { body: { object: 'list', data: newestFirst.slice(start, end), has_more: end < items.length } };
}

/**
 * `faults` holds, by payment and route, what happens to the next requests. A fault is a reply sent in place of the
 * work, or a function that is given the work and the response, and returns a reply or deals with the response itself.
 */
export async function startMockStripe() {
  const [charges, refunds, posts, keys, faults] = [[], [], [], new Map(), new Map()];
  const chargeOf = (id) => charges.find((charge) => charge.id === id);

  function createRefund(form) {
    const charge = chargeOf(form.get('charge'));
    if (!charge) return missing();
    const left = charge.amount_captured - charge.amount_refunded;
    const amount = Number(form.get('amount') ?? left);
    if (left === 0) return failure(400, { code: 'charge_already_refunded' });
    if (charge.disputed) return failure(400, { code: 'charge_disputed' });
    if (amount > left) return failure(400, { param: 'amount' });
    const metadata = Object.fromEntries(
      [...form].flatMap(([name, value]) => (name.startsWith('metadata[') ? [[name.slice(9, -1), value]] : [])),
    );
    const { id, currency, refundStatus: status = 'succeeded' } = charge;
    refunds.push({ id: newId('re'), object: 'refund', charge: id, amount, currency, status, metadata });
    charge.amount_refunded += amount;
    return { body: structuredClone(refunds.at(-1)) };
  }

  function idempotently(key, form) {
    if (!keys.has(key)) return keys.set(key, { form: String(form), reply: createRefund(form) }).get(key).reply;
    if (keys.get(key).form !== String(form)) return failure(400, { type: 'idempotency_error' });
    return { ...keys.get(key).reply, headers: { 'idempotent-replayed': 'true' } };
  }

  function route({ method, url, headers }, form) {
    const { pathname, searchParams: query } = new URL(url, 'http://127.0.0.1');
    const [kind, id] = pathname.split('/').slice(2);
    const one = (body) => (body ? { body } : missing());
    const where = (items, field) =>
      page(
        items.filter((item) => item[field] === query.get(field)),
        query,
      );
    if (method === 'POST') {
      posts.push({ ...Object.fromEntries(form), headers });
      return [`refund ${form.get('charge')}`, () => idempotently(headers['idempotency-key'], form)];
    }
    if (kind === 'charges')
      return id
        ? [`charge ${id}`, () => one(chargeOf(id))]
        : [`list ${query.get('customer')}`, () => where(charges, 'customer')];
    if (id) return ['', () => one(refunds.find((refund) => refund.id === id))];
    return [`lookup ${query.get('charge')}`, () => where(refunds, 'charge')];
  }

  async function answer(request, response) {
    const [name, work] = route(request, new URLSearchParams(await text(request)));
    const isKnown = request.headers.authorization === `Bearer ${STRIPE_KEY}`;
    const fault = isKnown ? (faults.get(name)?.shift() ?? work) : failure(401);
    const reply = typeof fault === 'function' ? await (fault === work ? work() : fault(work, response)) : fault;
    if (!reply) return;
    const { status = 200, headers, body } = reply;
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  }

  return {
    ...(await listen((request, response) => void answer(request, response))),
    addCharge({ tenant, amount = 4900, ...fields }) {
      const paid = { status: 'succeeded', captured: true, amount_captured: amount, amount_refunded: 0 };
      const metadata = tenant ? { bursar_tenant: tenant } : {};
      charges.push({ id: newId('ch'), customer: newId('cus'), currency: 'usd', metadata, ...paid, ...fields });
      return charges.at(-1);
    },
    /** `route` is `refund`, `lookup` or `charge`, or `list` with a customer. */
    fail: (route, charge, ...next) => faults.set(`${route} ${charge.id}`, next),
    refundsOf: ({ id }) => refunds.filter(({ charge }) => charge === id),
    postsFor: ({ id }) => posts.filter(({ charge }) => charge === id),
    pruneKeys: () => keys.clear(),
  };
}

export const dropReply = (work, response) => void (work(), response.socket.resetAndDestroy());
export const dropRequest = (_work, response) => void response.socket.resetAndDestroy();
export const NOTHING_LISTED = { body: { data: [], has_more: false } };

/** Posts an event about a refund, signed as Stripe signs it. Returns the status. */
export async function sendEvent(url, refund, signing) {
  const payload = JSON.stringify({ object: 'event', type: 'refund.updated', data: { object: refund } }, null, 2);
  const signature = Stripe.webhooks.generateTestHeaderString({ payload, secret: WEBHOOK_SECRET, ...signing });
  const headers = { 'content-type': 'application/json; charset=utf-8', 'stripe-signature': signature };
  return (await fetch(`${url}/hooks/stripe`, { method: 'POST', headers, body: payload })).status;
}

export async function startStatefulMock() {
  const { createExpressApp } = await import('stripe-stateful-mock');
  const { charges } = createRequire(import.meta.url)('stripe-stateful-mock/dist/api/charges.js');
  const server = await listen(createExpressApp());
  const { port } = new URL(server.url);
  const sdk = new Stripe(STRIPE_KEY, { host: '127.0.0.1', port, protocol: 'http', telemetry: false });
  return {
    ...server,
    async addCharge({ tenant, amount = 4900, customer, disputed }) {
      customer ??= (await sdk.customers.create({ source: disputed ? 'tok_createDispute' : 'tok_visa' })).id;
      const { id } = await sdk.charges.create({
        amount,
        currency: 'usd',
        customer,
        metadata: { bursar_tenant: tenant },
      });
      const charge = charges.retrieve('acct_default', id);
      if (disputed) await vi.waitUntil(() => charge.disputed);
      // Unlike Stripe, it does not record a charge's customer.
      return Object.assign(charge, { customer });
    },
  };
}
