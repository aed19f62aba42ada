// Signs a member in through an OpenID Connect provider, by an email address that it has verified.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import * as openid from 'openid-client';
import { z } from 'zod';
import type { Output } from '../../api/operations.ts';
import { isRefusal } from '../../core/refusal.ts';
import type { Internals } from '../internals.ts';
import { cookieOf, setCookie, setSession } from './cookies.ts';
import { ATTEMPTS } from './limits.ts';
import { membershipFor } from './memberships.ts';
import { HOME_PATH, OIDC_PATH, type OidcFailure, SIGN_IN_PATH, returnPath } from './paths.ts';

export interface OidcSettings {
  issuer: string;
  clientId: string;
  clientSecret: string;
  /** What the sign-in button calls the provider. */
  name?: string | undefined;
}

const CALLBACK_PATH = `${OIDC_PATH}/callback`;
const TIMEOUT_SECONDS = 10;

// The browser keeps the attempt, so any process can finish it. Lax, since a Strict cookie would
// not be sent with the navigation that comes back from the provider.
const ATTEMPT_COOKIE = 'bursar_oidc';
const ATTEMPT_OPTIONS = { sameSite: 'lax', path: OIDC_PATH, maxAge: 10 * 60 } as const;

const Attempt = z.object({
  state: z.string(),
  nonce: z.string(),
  verifier: z.string(),
  next: z.string().transform(returnPath),
});
type Attempt = z.infer<typeof Attempt>;

// Only ASCII passes as an address, so no other letter can fold into a member's when it is lowercased.
const VerifiedEmail = z.object({ email: z.email(), email_verified: z.literal(true) });

const attemptOf = (request: FastifyRequest): Attempt | undefined =>
  Attempt.safeParse(Object.fromEntries(new URLSearchParams(cookieOf(request, ATTEMPT_COOKIE)))).data;

const sendFailure = (reply: FastifyReply, failed: OidcFailure, next: string): FastifyReply =>
  reply.redirect(`${SIGN_IN_PATH}?${new URLSearchParams({ failed, next }).toString()}`, 303);

/** Discovers on first use, and again after a failure, so that Bursar starts while the provider is down. */
function discoverer({ issuer, clientId, clientSecret }: OidcSettings): () => Promise<openid.Configuration> {
  const url = new URL(issuer);
  const authenticate: openid.ClientAuth = (server, ...rest) => {
    const takesPost = server.token_endpoint_auth_methods_supported?.includes('client_secret_post');
    return (takesPost ? openid.ClientSecretPost : openid.ClientSecretBasic)(clientSecret)(server, ...rest);
  };
  const options = { timeout: TIMEOUT_SECONDS, execute: url.protocol === 'http:' ? [openid.allowInsecureRequests] : [] };
  let known: openid.Configuration | undefined;
  return async () => (known ??= await openid.discovery(url, clientId, undefined, authenticate, options));
}

async function verifiedEmailOf(
  provider: openid.Configuration,
  callback: URL,
  attempt: Attempt,
): Promise<string | undefined> {
  const tokens = await openid.authorizationCodeGrant(provider, callback, {
    expectedState: attempt.state,
    expectedNonce: attempt.nonce,
    pkceCodeVerifier: attempt.verifier,
  });
  const idToken = tokens.claims() as openid.IDToken;
  const isSilent = idToken.email === undefined || idToken.email_verified === undefined;
  const claims =
    isSilent && provider.serverMetadata().userinfo_endpoint
      ? await openid.fetchUserInfo(provider, tokens.access_token, idToken.sub)
      : idToken;
  return VerifiedEmail.safeParse(claims).data?.email;
}

export function oidcRoutes(
  app: FastifyInstance,
  { accounts, publicUrl, log }: Internals,
  settings: OidcSettings,
): void {
  const discover = discoverer(settings);
  const redirect_uri = new URL(CALLBACK_PATH, publicUrl).href;
  const limited = { config: { rateLimit: ATTEMPTS } };

  function failureOf(error: unknown): OidcFailure {
    const { error: code } = error as { error?: unknown };
    log.warn({ err: error, provider_error: code }, 'an OIDC sign-in failed');
    return code === undefined ? 'unavailable' : 'provider_error';
  }

  async function finish(callback: URL, attempt: Attempt): Promise<Output<'signIn'> | OidcFailure> {
    const email = await verifiedEmailOf(await discover(), callback, attempt);
    if (email === undefined) return 'unverified';
    const membership = await membershipFor(accounts, email, attempt.next);
    if (!membership) return 'not_a_member';
    const session = await accounts.openSession(membership, { via: 'oidc' });
    if (isRefusal(session)) throw new Error(session.problem.detail);
    return session;
  }

  app.get<{ Querystring: { next?: unknown; prompt?: unknown } }>(OIDC_PATH, limited, async ({ query }, reply) => {
    const next = returnPath(query.next);
    const provider = await discover().catch(failureOf);
    if (typeof provider === 'string') return sendFailure(reply, provider, next);
    const [state, nonce, verifier] = [openid.randomState(), openid.randomNonce(), openid.randomPKCECodeVerifier()];
    const url = openid.buildAuthorizationUrl(provider, {
      redirect_uri,
      scope: 'openid email',
      state,
      nonce,
      code_challenge: await openid.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
      ...(query.prompt === 'login' && { prompt: 'login' }),
    });
    const attempt = new URLSearchParams({ state, nonce, verifier, next }).toString();
    return setCookie(reply, publicUrl, ATTEMPT_COOKIE, attempt, ATTEMPT_OPTIONS).redirect(url.href, 303);
  });

  app.get(CALLBACK_PATH, limited, async (request, reply) => {
    const attempt = attemptOf(request);
    const callback = new URL(redirect_uri + new URL(request.url, publicUrl).search);
    if (attempt?.state !== callback.searchParams.get('state')) {
      return sendFailure(reply, 'expired', attempt?.next ?? HOME_PATH);
    }
    setCookie(reply, publicUrl, ATTEMPT_COOKIE, '', { ...ATTEMPT_OPTIONS, maxAge: 0 });
    const session = await finish(callback, attempt).catch(failureOf);
    if (typeof session === 'string') return sendFailure(reply, session, attempt.next);
    // The page itself needs no cookie, and the calls that it makes are same-site.
    return setSession(reply, publicUrl, session).redirect(attempt.next, 303);
  });
}
