// How often anyone may try to sign in. Each process counts for itself.
import type { RateLimitPluginOptions } from '@fastify/rate-limit';
import { MINUTE_MS } from '../../core/time.ts';

/** By client address, for each route. An office shares one address. */
export const ATTEMPTS = { max: 60, timeWindow: MINUTE_MS };
export const MAILS_BY_CLIENT = { max: 30, timeWindow: 15 * MINUTE_MS };
/** The cache is large so that asking for other addresses cannot push one out of it. */
export const MAILS_BY_RECIPIENT = { max: 5, timeWindow: 15 * MINUTE_MS, cache: 100_000 };

export function tryAgainIn(waitMs: number): string {
  const minutes = Math.ceil(waitMs / MINUTE_MS);
  return `Try again in ${minutes > 1 ? `${minutes} minutes` : 'a minute'}.`;
}

export const LIMITER: RateLimitPluginOptions = {
  global: false,
  errorResponseBuilder: (_request, { statusCode, ttl }) =>
    Object.assign(new Error(`Too many sign-in attempts from your network. ${tryAgainIn(ttl)}`), { statusCode }),
};
