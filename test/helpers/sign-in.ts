// The peers that signing in involves, on loopback: a mail server, an OpenID provider and a JWT issuer.
import { EventEmitter, once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { SignJWT, exportJWK, generateKeyPair, jwtVerify } from 'jose';
import { simpleParser } from 'mailparser';
import { SMTPServer } from 'smtp-server';
import { unique } from './databases.ts';

export const newAddress = () => `${unique('approver')}@example.com`;

/** Makes the holder of an address the member `finance` of each tenant. */
export async function enrol(bursar, tenants, email = newAddress(), roles = ['finance']) {
  for (const { id } of tenants) await bursar.admin.putMember({ tenant: id, member: 'finance', roles, email });
  return email;
}

export async function listenOnLoopback(handle) {
  const server = http.createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  return { server, port, url: `http://127.0.0.1:${port}`, close: () => server.close().closeAllConnections() };
}

export async function startMailbox() {
  const arrivals = new EventEmitter();
  const mails = [];
  const server = new SMTPServer({
    authOptional: true,
    disabledCommands: ['STARTTLS'],
    disableReverseLookup: true,
    closeTimeout: 100,
    onConnect: (_session, accept) => void Promise.resolve(mailbox.greeting).then(accept),
    onData: (stream, { envelope }, done) =>
      void simpleParser(stream).then((mail) => {
        mails.push({ to: envelope.rcptTo.map(({ address }) => address), subject: mail.subject, text: mail.text });
        arrivals.emit('mail');
        done();
      }),
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const mailbox = {
    settings: { smtpUrl: `smtp://127.0.0.1:${server.server.address().port}`, from: 'bursar@example.com' },
    /** A promise delays the server's greeting, and an error replaces it. */
    greeting: undefined,
    to: (address) => mails.filter(({ to }) => to.includes(address)),
    async linkTo(address, index = 0) {
      while (mailbox.to(address).length <= index) await once(arrivals, 'mail');
      return new URL(/^http\S+$/m.exec(mailbox.to(address)[index].text)[0]);
    },
    close: () => new Promise((resolve) => server.close(resolve)),
  };
  return mailbox;
}

const LOGIN_FORM = `<!doctype html><title>Provider</title><form method="post">
  <label>Account <input name="account"></label><button>Log in</button><button name="cancel" value="1">Cancel</button></form>`;

/** An account's name is its address, which is verified unless it starts with "unverified". */
export async function startProvider(publicUrl, { claimsInIdToken = false } = {}) {
  const { default: Provider } = await import('oidc-provider');
  const { server, port, close } = await listenOnLoopback();
  // To a browser, localhost and 127.0.0.1 are different sites.
  const settings = { issuer: `http://localhost:${port}`, clientId: 'bursar', clientSecret: 'test-client-secret' };
  const { privateKey } = await generateKeyPair('RS256', { extractable: true });
  const redirect_uris = [`${publicUrl}/console/session/oidc/callback`];
  const provider = new Provider(settings.issuer, {
    clients: [{ client_id: settings.clientId, client_secret: settings.clientSecret, redirect_uris }],
    jwks: { keys: [await exportJWK(privateKey)] },
    cookies: { keys: ['test-cookie-key'] },
    pkce: { required: () => true },
    claims: { email: ['email', 'email_verified'] },
    conformIdTokenClaims: !claimsInIdToken,
    ...(claimsInIdToken && { clientAuthMethods: ['client_secret_basic'] }),
    // Its own pages load fonts from the internet.
    features: { devInteractions: { enabled: false }, userinfo: { enabled: !claimsInIdToken } },
    renderError: (context, { error_description }) => void (context.body = error_description),
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_context, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: sub, email_verified: !sub.startsWith('unverified') }),
    }),
  });

  async function logIn(request, response) {
    if (request.method === 'GET') return response.setHeader('content-type', 'text/html').end(LOGIN_FORM);
    const form = new URLSearchParams(await text(request));
    if (form.has('cancel')) return provider.interactionFinished(request, response, { error: 'access_denied' });
    const accountId = form.get('account');
    const grant = new provider.Grant({ accountId, clientId: settings.clientId });
    grant.addOIDCScope('openid email');
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }
  const answer = provider.callback();
  server.on('request', (request, response) => {
    void (request.url.startsWith('/interaction/') ? logIn : answer)(request, response);
  });
  return { settings, close };
}

/** Answers as a Supabase project does, both with signing keys and with a shared secret. */
export async function startIssuer() {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const keys = [{ ...(await exportJWK(publicKey)), kid: 'one', alg: 'ES256' }];
  const secret = Buffer.from('test-shared-secret-0123456789abcdef');
  const publishableKey = 'test-publishable-key';

  async function answer({ url, headers }) {
    if (issuer.isDown) return [502, {}];
    if (url === '/auth/v1/.well-known/jwks.json') return [200, { keys }];
    if (url !== '/auth/v1/user' || headers.apikey !== publishableKey) return [401, {}];
    return jwtVerify(headers.authorization.slice('Bearer '.length), secret).then(
      ({ payload }) => [200, { id: payload.sub }],
      () => [403, {}],
    );
  }
  const { url, close } = await listenOnLoopback((request, response) => {
    void answer(request).then(([status, body]) => response.writeHead(status).end(JSON.stringify(body)));
  });
  const issuer = {
    url,
    close,
    publishableKey,
    isDown: false,
    sign(claims, { alg = 'ES256', kid = 'one', key = alg === 'HS256' ? secret : privateKey } = {}) {
      const usual = { iss: `${url}/auth/v1`, aud: 'authenticated', sub: 'finance', exp: Date.now() / 1000 + 600 };
      return new SignJWT({ ...usual, ...claims }).setProtectedHeader({ alg, kid }).sign(key);
    },
  };
  return issuer;
}
