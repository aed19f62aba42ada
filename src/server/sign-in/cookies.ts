import { type SerializeOptions, parse, serialize } from 'cookie';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Output } from '../../api/operations.ts';
import { isLoopback } from '../requests.ts';

const SESSION_COOKIE = 'bursar_session';

export const cookieOf = (request: FastifyRequest, name: string): string | undefined =>
  parse(request.headers.cookie ?? '')[name];

/** The only way to read the session. Another site's page cannot add the header, so it cannot forge a request. */
export const sessionOf = (request: FastifyRequest): string | undefined =>
  request.headers['bursar-console'] === undefined ? undefined : cookieOf(request, SESSION_COOKIE);

export function setCookie(
  reply: FastifyReply,
  publicUrl: string,
  name: string,
  value: string,
  options: SerializeOptions,
): FastifyReply {
  // A proxy on the same machine may rewrite Host to loopback, so the public address counts too.
  const secure = new URL(publicUrl).protocol === 'https:' || !isLoopback(reply.request.hostname);
  return reply.header('set-cookie', serialize(name, value, { ...options, httpOnly: true, secure }));
}

/** Null takes the cookie away. */
export const setSession = (reply: FastifyReply, publicUrl: string, session: Output<'signIn'> | null): FastifyReply =>
  setCookie(reply, publicUrl, SESSION_COOKIE, session?.token ?? '', {
    sameSite: 'strict',
    path: '/',
    expires: new Date(session?.expires_at ?? 0),
  });
