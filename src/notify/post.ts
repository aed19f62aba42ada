// Posts to a URL that a tenant chose, without letting it reach into the operator's network.
import { lookup } from 'node:dns';
import { type LookupFunction, isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { Agent } from 'undici';
import type { DeliveryResult } from '../core/notifications.ts';

const TIMEOUT_MS = 15_000;
const PRIVATE = 'ERR_PRIVATE_ADDRESS';
const REFUSED: DeliveryResult = {
  outcome: 'failed',
  result: 'The address is private, and this server does not allow that.',
};

/** Loopback, private, link-local and every other special range are not, nor are IPv6 forms that wrap an IPv4 address. */
export const isPublicAddress = (address: string): boolean => ipaddr.parse(address).range() === 'unicast';

// Checked on the addresses that the connection then uses, so a name cannot resolve differently in between.
const lookUpPublic: LookupFunction = (hostname, options, done) => {
  lookup(hostname, { ...options, all: true }, (error, addresses) => {
    if (error) return done(error, []);
    const isPublic = addresses.every(({ address }) => isPublicAddress(address));
    return done(isPublic ? null : Object.assign(new Error('private address'), { code: PRIVATE }), addresses);
  });
};

let agents: Record<'any' | 'public', Agent> | undefined;

/** It follows no redirect, and never reads the answer's body. */
export async function post(
  url: string,
  headers: Record<string, string>,
  body: string,
  mayBePrivate: boolean,
): Promise<DeliveryResult> {
  const host = new URL(url).hostname.replace(/^\[|\]$/g, '');
  if (!mayBePrivate && isIP(host) && !isPublicAddress(host)) return REFUSED;
  // Loaded on first use: most programs never post, and it would slow their start.
  const { Agent, request } = await import('../http/undici.ts');
  agents ??= { any: new Agent(), public: new Agent({ connect: { lookup: lookUpPublic, autoSelectFamily: true } }) };
  try {
    const response = await request(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'user-agent': 'Bursar', ...headers },
      body,
      dispatcher: mayBePrivate ? agents.any : agents.public,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    await response.body.dump();
    const { statusCode } = response;
    const outcome = statusCode < 300 ? 'delivered' : statusCode === 410 ? 'failed' : 'retry';
    return { outcome, result: `HTTP ${statusCode}` };
  } catch (error) {
    const { code, name } = error as NodeJS.ErrnoException;
    return code === PRIVATE
      ? REFUSED
      : { outcome: 'retry', result: `No answer (${typeof code === 'string' ? code : name}).` };
  }
}
