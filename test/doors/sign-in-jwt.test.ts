import { UnsecuredJWT, decodeJwt, generateKeyPair } from 'jose';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { readEnvironment, serverOptionsFrom } from '../../src/cli/settings.ts';
import { createClient } from '../../src/client/index.ts';
import { createServer } from '../../src/server/server.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { startIssuer } from '../helpers/sign-in.ts';
import { refusal } from '../helpers/tenants.ts';

const APP = 'https://app.example.com';

function optionsOf(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  return serverOptionsFrom(readEnvironment());
}
afterEach(() => vi.unstubAllEnvs());

suite('a front end with JWTs', () => {
  const bursar = useBursar();
  let issuer, tenant;
  beforeAll(async () => void ([issuer, tenant] = [await startIssuer(), await bursar.tenant()]));
  afterAll(() => issuer?.close());

  async function serve(variables) {
    const server = await createServer(bursar.runtime, optionsOf(variables));
    onTestFinished(() => server.close());
    const url = await server.listen({ host: '127.0.0.1', port: 0 });
    return { url, as: (token, options) => createClient({ url, token, tenant: tenant.id, ...options }) };
  }
  const withKeys = () => ({ BURSAR_SUPABASE_URL: issuer.url });
  const withSecret = () => ({ ...withKeys(), BURSAR_SUPABASE_PUBLISHABLE_KEY: issuer.publishableKey });

  describe.each([
    ['ES256', withKeys],
    ['HS256', withSecret],
  ])('signed with %s', (alg, variables) => {
    const sign = (claims, options) => issuer.sign(claims, { alg, ...options });

    test("lists and decides approvals with the member's roles, never the token's", async () => {
      const { as } = await serve(variables());
      const { id: action_id, hash } = await tenant.propose(await tenant.startRun(), { payment_id: alg });
      const decision = { action_id, hash, decision: 'approve' };
      const viewer = as(await sign({ sub: 'viewer', role: 'finance', app_metadata: { roles: ['finance'] } }));
      expect(await refusal(viewer.decide(decision))).toMatchObject({ status: 403 });

      const finance = as(await sign());
      expect((await finance.listActions({ state: 'pending' })).items).toMatchObject([{ id: action_id }]);
      expect(await finance.decide(decision)).toMatchObject({ state: 'approved' });
      expect(await as(tenant.tokens.service).whoAmI()).toMatchObject({ kind: 'service' });
    });

    test.each([
      ['another issuer', { iss: 'https://other.example.com/auth/v1' }, '"iss"'],
      ['another audience', { aud: 'anon' }, '"aud"'],
      ['no expiry', { exp: undefined }, '"exp"'],
      ['a past expiry', { exp: 1 }, '"exp"'],
      ['no subject', { sub: undefined }, 'not accepted'],
      ['a subject with NUL', { sub: 'a\0' }, '"sub"'],
      ['an anonymous user', { is_anonymous: true }, 'anonymous'],
      ['a stranger', { sub: 'stranger' }, 'unknown'],
    ])('%s is a 401', async (_name, claims, detail) => {
      const { as } = await serve(variables());
      expect(await refusal(as(await sign(claims)).whoAmI())).toMatchObject({
        status: 401,
        detail: expect.stringContaining(detail),
      });
    });

    test('a wrong signature, an unknown key or no signature is a 401', async () => {
      const { as } = await serve(variables());
      const key = alg === 'HS256' ? Buffer.alloc(32) : (await generateKeyPair(alg)).privateKey;
      const unsigned = new UnsecuredJWT(decodeJwt(await sign())).encode();
      for (const token of [await sign({}, { key }), await sign({}, { key, kid: 'two' }), unsigned, 'eyJx.x.x']) {
        expect(await refusal(as(token).whoAmI())).toMatchObject({ status: 401 });
      }
    });

    test("the issuer's outage is a 503, and ends with it", async () => {
      const client = (await serve(variables())).as(await sign());
      issuer.isDown = true;
      const during = await refusal(client.whoAmI()).finally(() => (issuer.isDown = false));
      expect(during).toMatchObject({ status: 503, detail: expect.stringContaining('issuer') });
      expect(await client.whoAmI()).toMatchObject({ member: 'finance', verified_email: null, is_owner: false });
    });
  });

  test('any JWKS issuer works, with keys only, and in a tenant that has the member', async () => {
    const { as } = await serve({
      BURSAR_JWT_ISSUER: 'urn:example',
      BURSAR_JWT_AUDIENCE: 'bursar',
      BURSAR_JWT_JWKS_URL: `${issuer.url}/auth/v1/.well-known/jwks.json`,
    });
    const claims = { iss: 'urn:example', aud: 'bursar' };
    const token = await issuer.sign(claims);
    expect(await as(token).whoAmI()).toMatchObject({ tenant: tenant.id, member: 'finance' });
    expect(await refusal(as(await issuer.sign(claims, { alg: 'HS256' })).whoAmI())).toMatchObject({ status: 401 });
    expect(await refusal(as(token, { tenant: 'absent' }).whoAmI())).toMatchObject({ status: 401 });
    expect(await refusal(as(token, { tenant: undefined }).whoAmI())).toMatchObject({
      errors: [{ field: 'Bursar-Tenant' }],
    });
    expect(await refusal(as(token).createTenant({ id: 'mine' }))).toMatchObject({ status: 403 });
  });

  test('CORS is off by default, and otherwise only for listed origins, the API and bearer tokens', async () => {
    const preflight = async (url, origin) => {
      const headers = { origin, 'access-control-request-method': 'POST' };
      return Object.fromEntries((await fetch(url, { method: 'OPTIONS', headers })).headers);
    };
    const { url } = await serve({ BURSAR_CORS_ORIGINS: `${APP}, http://localhost:5173` });
    const allowed = await preflight(`${url}/api/v1/runs`, APP);
    expect(allowed).toMatchObject({
      'access-control-allow-origin': APP,
      'access-control-allow-headers': 'authorization, bursar-tenant, content-type, traceparent',
    });
    expect(allowed).not.toHaveProperty('access-control-allow-credentials');
    for (const [address, origin] of [
      [`${bursar.url}/api/v1/runs`, APP],
      [`${url}/api/v1/runs`, `${APP}.example.net`],
      [`${url}/console/session`, APP],
    ]) {
      expect(await preflight(address, origin)).not.toHaveProperty('access-control-allow-origin');
    }
  });
});

test.each([
  [{ BURSAR_OIDC_ISSUER: APP, BURSAR_OIDC_CLIENT_ID: 'a' }, 'needs BURSAR_OIDC_CLIENT_SECRET and BURSAR_PUBLIC_URL'],
  [{ BURSAR_OIDC_CLIENT_SECRET: 'a' }, 'needs BURSAR_OIDC_ISSUER'],
  [{ BURSAR_JWT_ISSUER: APP, BURSAR_JWT_JWKS_URL: APP }, 'needs BURSAR_JWT_AUDIENCE'],
  [{ BURSAR_JWT_ISSUER: APP, BURSAR_SUPABASE_URL: APP }, 'not both'],
  [{ BURSAR_SUPABASE_URL: 'http://project.example.com' }, 'must start with https://'],
  [{ BURSAR_SUPABASE_URL: 'project' }, 'BURSAR_SUPABASE_URL: '],
  [{ BURSAR_CORS_ORIGINS: '*' }, 'must be an exact origin'],
  [{ BURSAR_CORS_ORIGINS: `${APP}/` }, 'must be an exact origin'],
  [{ BURSAR_TRUSTED_PROXIES: 'true' }, 'must be an IP address or a range'],
  [{ BURSAR_SMTP_URL: 'smtp://127.0.0.1' }, 'needs BURSAR_MAIL_FROM'],
])('the settings %j say what is wrong', (variables, message) => {
  expect(() => optionsOf(variables)).toThrow(message);
});
