// Bearer JWTs from another issuer. A token says who is calling, and nothing about what they may do.
import {
  type JWTPayload,
  type JWTVerifyGetKey,
  createRemoteJWKSet,
  decodeJwt,
  decodeProtectedHeader,
  errors,
  jwtVerify,
} from 'jose';
import type { Logger } from 'pino';
import { Id, TENANT_ID_PATTERN } from '../api/values.ts';
import { type Refusable, type Refusal, invalid, refuse } from '../core/refusal.ts';
import { SECOND_MS } from '../core/time.ts';
import type { Access } from '../runtime/services.ts';

export interface JwtSettings {
  issuer: string;
  audience: string;
  jwksUrl: string;
  /** For a Supabase project that signs with a shared secret, and so publishes no keys. */
  supabaseKey?: string | undefined;
}

const ALGORITHMS = [
  'RS256',
  'RS384',
  'RS512',
  'PS256',
  'PS384',
  'PS512',
  'ES256',
  'ES384',
  'ES512',
  'EdDSA',
  'Ed25519',
];
const CLOCK_TOLERANCE_SECONDS = 5;
const TIMEOUT_MS = 5 * SECOND_MS;

/** The issuer could not be asked, so the token is neither good nor bad. */
class IssuerUnavailable extends Error {}

export function supabaseSettings(projectUrl: string, publishableKey?: string): JwtSettings {
  const issuer = new URL('/auth/v1', projectUrl).href;
  return { issuer, audience: 'authenticated', jwksUrl: `${issuer}/.well-known/jwks.json`, supabaseKey: publishableKey };
}

export const isJwt = (token: string | undefined): token is string => /^eyJ[\w-]+\.[\w-]+\.[\w-]*$/.test(token ?? '');

const rejected = (why: string): Refusal => refuse('unauthenticated', `The JWT was not accepted: ${why}.`);

function remoteKeys(jwksUrl: string): JWTVerifyGetKey {
  const keys = createRemoteJWKSet(new URL(jwksUrl), { timeoutDuration: TIMEOUT_MS });
  return (header, token) =>
    keys(header, token).catch((cause: Error) => {
      if (cause instanceof errors.JWKSNoMatchingKey || cause instanceof errors.JWKSMultipleMatchingKeys) throw cause;
      throw new IssuerUnavailable(`${jwksUrl}: ${cause.message}`);
    });
}

/** Supabase checks the signature, so that Bursar never holds a secret that could sign. */
async function askSupabase(token: string, { issuer, audience }: JwtSettings, apikey: string): Promise<JWTPayload> {
  const claims = decodeJwt(token);
  if (claims.iss !== issuer) throw new Error('unexpected "iss" claim value');
  if (![claims.aud].flat().includes(audience)) throw new Error('unexpected "aud" claim value');
  if (!(Number(claims.exp) * SECOND_MS > Date.now())) throw new Error('"exp" claim timestamp check failed');

  const url = `${issuer}/user`;
  let user: { id?: unknown } | undefined;
  try {
    const response = await fetch(url, {
      headers: { apikey, authorization: `Bearer ${token}` },
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const body = await response.text();
    if (response.ok) user = JSON.parse(body) as typeof user;
    else if (response.status !== 401 && response.status !== 403) throw new Error(`answered ${response.status}`);
  } catch (cause) {
    throw new IssuerUnavailable(`${url}: ${(cause as Error).message}`);
  }
  if (user?.id === undefined || user.id !== claims.sub) throw new Error('Supabase refused it, or the publishable key');
  return claims;
}

export function jwtVerifier(
  settings: JwtSettings,
  log: Logger,
): (token: string, tenantId: string | undefined) => Promise<Refusable<Access>> {
  const { issuer, audience, supabaseKey } = settings;
  const keys = remoteKeys(settings.jwksUrl);
  const checks = {
    issuer,
    audience,
    algorithms: ALGORITHMS,
    requiredClaims: ['sub', 'exp'],
    clockTolerance: CLOCK_TOLERANCE_SECONDS,
  };
  const claimsOf = async (token: string): Promise<JWTPayload> =>
    supabaseKey !== undefined && decodeProtectedHeader(token).alg === 'HS256'
      ? askSupabase(token, settings, supabaseKey)
      : (await jwtVerify(token, keys, checks)).payload;

  return async (token, tenantId) => {
    if (tenantId === undefined || !TENANT_ID_PATTERN.test(tenantId)) {
      return invalid('Bursar-Tenant', 'must name a tenant when the credential is a JWT');
    }
    let claims: JWTPayload;
    try {
      claims = await claimsOf(token);
    } catch (error) {
      if (!(error instanceof IssuerUnavailable)) return rejected((error as Error).message);
      log.error({ err: error }, 'the JWT issuer did not answer');
      return refuse('unavailable', 'The JWT could not be checked, because its issuer did not answer.');
    }
    if (claims.is_anonymous) return rejected('it is from an anonymous sign-in');
    const { data: memberId } = Id.safeParse(claims.sub);
    if (memberId === undefined) return rejected('its "sub" claim cannot be a member id');
    return { tenantId, caller: { kind: 'member', memberId } };
  };
}
