import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createServer } from '../../src/server/server.ts';
import { startBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { freePort } from '../helpers/programs.ts';
import { enrol, newAddress, startMailbox, startProvider } from '../helpers/sign-in.ts';

const PUBLIC_URL = 'https://bursar.example.com';

suite('signing in to the console', () => {
  let bursar, mailbox, first, second;
  beforeAll(async () => {
    mailbox = await startMailbox();
    bursar = await startBursar({ mail: mailbox.settings, publicUrl: PUBLIC_URL });
    [first, second] = [await bursar.tenant(), await bursar.tenant()].sort((a, b) => a.id.localeCompare(b.id));
  });
  afterAll(() => Promise.all([bursar?.close(), mailbox?.close()]));

  /** A server with rate limits of its own, on the same database. */
  async function newServer(options) {
    const server = await createServer(bursar.runtime, options);
    onTestFinished(() => server.close());
    return server;
  }
  const ask = (server, payload, more) =>
    server.inject({ method: 'POST', url: '/console/session/email', payload, ...more });
  const redeem = (server, token) =>
    server.inject({ method: 'POST', url: '/console/session', headers: { authorization: `Bearer ${token}` } });
  const asConsole = (reply) => ({
    cookie: `bursar_session=${reply.cookies.find(({ name }) => name === 'bursar_session').value}`,
    'bursar-console': '1',
  });
  const me = async (server, headers) => (await server.inject({ url: '/api/v1/me', headers })).json();

  describe('by email', () => {
    test('the link is on the public address, for the wanted tenant, survives a GET, and works once', async () => {
      const [server, email] = [await newServer(), await enrol(bursar, [first, second])];
      const next = `/console/actions/act_1?tenant=${second.id}`;
      await ask(server, { email: email.toUpperCase(), next }, { headers: { host: 'elsewhere.example.com' } });
      const link = await mailbox.linkTo(email);
      expect([link.origin, link.searchParams.get('next')]).toEqual([PUBLIC_URL, next]);

      const page = await server.inject(link.pathname + link.search);
      expect(page.headers['content-security-policy']).toContain("default-src 'self'");
      const signedIn = await redeem(server, link.hash.slice(1));
      expect(signedIn.cookies).toMatchObject([{ httpOnly: true, secure: true, sameSite: 'Strict' }]);
      expect(await me(server, asConsole(signedIn))).toMatchObject({ tenant: second.id, verified_email: email });
      expect((await redeem(server, link.hash.slice(1))).statusCode).toBe(401);
    });

    test('someone who is not in the wanted tenant gets a link to their own', async () => {
      const email = await enrol(bursar, [second]);
      await ask(await newServer(), { email, next: `/console/?tenant=${first.id}` });
      expect((await mailbox.linkTo(email)).hash).toContain(second.id);
    });

    test('a member and a stranger get the same answer, before the mail server has said a word', async () => {
      const [server, member, stranger] = [await newServer(), await enrol(bursar, [first]), newAddress()];
      let greet;
      mailbox.greeting = new Promise((resolve) => (greet = resolve));
      for (const email of [stranger, member]) {
        expect(await ask(server, { email })).toMatchObject({ statusCode: 202, body: '{}' });
      }
      greet();
      await server.close();
      expect([mailbox.to(member).length, mailbox.to(stranger).length]).toEqual([1, 0]);
    });

    test('a mail server that refuses is logged, without the link or its words', async () => {
      const [server, email] = [await newServer(), await enrol(bursar, [first])];
      mailbox.greeting = new Error('words of the server');
      onTestFinished(() => void (mailbox.greeting = undefined));
      expect((await ask(server, { email })).statusCode).toBe(202);
      await server.close();
      expect(bursar.log.join()).toContain('a sign-in link was not sent');
      expect(bursar.log.join()).not.toMatch(/bursar_link|words of the server/);
    });

    test.each([
      'https://elsewhere.example.com/console/',
      '//elsewhere.example.com/console/',
      '/console/..//elsewhere.example.com',
      '/console/%2e%2e/\\elsewhere.example.com',
      '/console/session/oidc',
    ])('a link never leads on to %s', async (next) => {
      const email = await enrol(bursar, [first]);
      await ask(await newServer(), { email, next });
      expect((await mailbox.linkTo(email)).searchParams.get('next')).toBe('/console/');
    });

    test('a list of addresses and a form are refused', async () => {
      const server = await newServer();
      const list = await ask(server, { email: 'a@example.com,b@example.com' });
      expect(list.json().detail).toBe('email: must be an email address');
      const form = await ask(server, '{"email":"a@example.com"}', { headers: { 'content-type': 'text/plain' } });
      expect(form.statusCode).toBe(415);
    });
  });

  describe('rate limits', () => {
    test('five links for one address, member or not, from whichever clients', async () => {
      const [server, member] = [await newServer(), await enrol(bursar, [first])];
      for (const email of [member, newAddress()]) {
        for (let index = 1; index <= 5; index++) await ask(server, { email }, { remoteAddress: `127.0.0.${index}` });
        const sixth = await ask(server, { email: email.toUpperCase() }, { remoteAddress: '127.0.0.6' });
        expect(sixth.json()).toMatchObject({ status: 429, code: 'rate_limited' });
        expect(Number(sixth.headers['retry-after'])).toBeGreaterThan(800);
      }
      await server.close();
      expect(mailbox.to(member)).toHaveLength(5);
    });

    test.each([
      [undefined, 429],
      [['127.0.0.1'], 202],
    ])('with trusted proxies %j, the 31st forwarded client gets %i', async (trustedProxies, status) => {
      const server = await newServer({ trustedProxies });
      const from = (index) =>
        ask(server, { email: newAddress() }, { headers: { 'x-forwarded-for': `127.0.1.${index}` } });
      for (let index = 1; index <= 30; index++) await from(index);
      expect((await from(31)).statusCode).toBe(status);
    });

    test('too many bad links stop sign-in for that client, but not the API', async () => {
      const server = await newServer();
      for (let index = 0; index < 60; index++) await redeem(server, 'wrong');
      const refused = await redeem(server, 'wrong');
      expect(refused.json()).toMatchObject({ status: 429, code: 'rate_limited' });
      expect(refused.headers).toHaveProperty('retry-after');
      expect(await me(server, { authorization: `Bearer ${first.tokens.viewer}` })).toMatchObject({ member: 'viewer' });
    });
  });

  describe('switching tenant', () => {
    const move = (server, headers, { id }) =>
      server.inject({ method: 'POST', url: '/console/session/tenant', headers, payload: { tenant: id } });
    async function provedSession(server, email) {
      await ask(server, { email });
      return asConsole(await redeem(server, (await mailbox.linkTo(email)).hash.slice(1)));
    }

    test('ends the old session, and refuses calls that name the old tenant', async () => {
      const server = await newServer();
      const old = await provedSession(server, await enrol(bursar, [first, second]));
      const { expires_at } = await me(server, old);
      bursar.advance(60);
      const moved = asConsole(await move(server, old, second));
      expect(await me(server, moved)).toMatchObject({ tenant: second.id, expires_at });
      expect(await me(server, old)).toMatchObject({ status: 401 });
      expect(await me(server, { ...moved, 'bursar-tenant': first.id })).toMatchObject({ status: 403 });
    });

    test("needs the console's header and a membership, and a refusal keeps the session", async () => {
      const server = await newServer();
      const session = await provedSession(server, await enrol(bursar, [first]));
      const headers = { cookie: session.cookie };
      expect((await move(server, headers, second)).statusCode).toBe(401);
      expect((await server.inject({ method: 'DELETE', url: '/console/session', headers })).statusCode).toBe(401);
      expect((await move(server, session, second)).json()).toMatchObject({ code: 'not_a_member' });
      expect(await me(server, session)).toMatchObject({ tenant: first.id });
    });

    test('is closed to a session that has proved no address', async () => {
      const server = await newServer();
      await enrol(bursar, [first, second]);
      const link = await bursar.admin.createSignInLink({ tenant: first.id, member: 'finance' });
      const refused = await move(server, asConsole(await redeem(server, link.token)), second);
      expect(refused.json()).toMatchObject({ code: 'forbidden' });
    });
  });

  describe.each([
    ['userinfo', {}],
    ['the ID token', { claimsInIdToken: true }],
  ])('through a provider that puts the address in %s', (_where, options) => {
    let provider;
    beforeAll(async () => void (provider = await startProvider(PUBLIC_URL, options)));
    afterAll(() => provider?.close());

    /** Logs in at the provider, and returns the request that a browser would then make of Bursar. */
    async function logIn(account, next = '/console/runs') {
      const server = await newServer({ oidc: provider.settings });
      const started = await server.inject({ url: '/console/session/oidc', query: { next } });
      const jar = new Map();
      let url = new URL(started.headers.location);
      while (url.origin === provider.settings.issuer) {
        const form = url.pathname.startsWith('/interaction/') && {
          method: 'POST',
          body: new URLSearchParams({ account }),
        };
        const cookie = [...jar].map((pair) => pair.join('=')).join('; ');
        const response = await fetch(url, { ...form, headers: { cookie }, redirect: 'manual' });
        for (const line of response.headers.getSetCookie()) jar.set(...line.split(/[=;]/, 2));
        url = new URL(response.headers.get('location'), url);
      }
      return { url: url.pathname + url.search, cookies: { bursar_oidc: started.cookies[0].value } };
    }
    /** On another server than the one that began it. */
    const finish = async (callback) => (await newServer({ oidc: provider.settings })).inject(callback);
    const failureOf = ({ headers, cookies }) =>
      cookies.some(({ name }) => name === 'bursar_session') || /failed=(\w+)/.exec(headers.location)[1];

    test('a member reaches the wanted page in the wanted tenant, and the code works once', async () => {
      const [email, next] = [await enrol(bursar, [first, second]), `/console/budgets?tenant=${second.id}`];
      const callback = await logIn(email, next);
      const finished = await finish(callback);
      expect(finished.headers.location).toBe(next);
      expect(await me(await newServer(), asConsole(finished))).toMatchObject({
        tenant: second.id,
        verified_email: email,
      });
      expect(failureOf(await finish(callback))).toBe('provider_error');
    });

    test('an unverified address and a stranger get no session', async () => {
      const unverified = await enrol(bursar, [first], `unverified-${newAddress()}`);
      expect(failureOf(await finish(await logIn(unverified)))).toBe('unverified');
      expect(failureOf(await finish(await logIn(newAddress())))).toBe('not_a_member');
    });

    test('only the browser that began a sign-in can finish it, and only with its nonce', async () => {
      const email = await enrol(bursar, [first]);
      const [{ url, cookies }, other] = [await logIn(email), await logIn(email)];
      expect(failureOf(await finish({ url }))).toBe('expired');
      expect(failureOf(await finish({ url, cookies: other.cookies }))).toBe('expired');
      const bursar_oidc = cookies.bursar_oidc.replace('nonce=', 'nonce=x');
      expect(failureOf(await finish({ url, cookies: { bursar_oidc } }))).toBe('unavailable');
    });
  });

  test('a provider that is down gives a page, not a crash', async () => {
    const oidc = { issuer: `http://127.0.0.1:${await freePort()}`, clientId: 'bursar', clientSecret: 'x' };
    const started = await (await newServer({ oidc })).inject('/console/session/oidc?next=//elsewhere.example.com');
    expect(started.headers.location).toBe('/console/sign-in?failed=unavailable&next=%2Fconsole%2F');
  });
});
