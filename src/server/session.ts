// The console's session cookie.
import { parse, serialize } from 'cookie';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { Output } from '../api/operations.ts';
import { isRefusal } from '../core/refusal.ts';
import type { Dispatcher } from '../runtime/dispatcher.ts';
import { sendProblem } from './replies.ts';

const COOKIE = 'bursar_session';
const LOOPBACK_HOSTS = ['127.0.0.1', 'localhost', '[::1]'];

const bearerOf = (request: FastifyRequest): string | undefined =>
  /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];

// Another site's page cannot add a header without CORS, so requiring one stops forged requests.
const sessionOf = (request: FastifyRequest): string | undefined =>
  request.headers['bursar-console'] === undefined ? undefined : parse(request.headers.cookie ?? '')[COOKIE];

export const tokenOf = (request: FastifyRequest): string | undefined => bearerOf(request) ?? sessionOf(request);

function cookie(request: FastifyRequest, token: string, expires: Date): string {
  const secure = !LOOPBACK_HOSTS.includes(request.hostname);
  return serialize(COOKIE, token, { httpOnly: true, sameSite: 'strict', path: '/', secure, expires });
}

export function sessionRoutes(app: FastifyInstance, dispatcher: Dispatcher): void {
  app.post('/console/session', async (request, reply) => {
    const session = await dispatcher.invoke(dispatcher.identify(bearerOf(request)), 'signIn', {});
    if (isRefusal(session)) return sendProblem(reply, session.problem);
    const { token, expires_at } = session as Output<'signIn'>;
    return reply.header('set-cookie', cookie(request, token, new Date(expires_at))).send({ expires_at });
  });

  app.delete('/console/session', async (request, reply) => {
    const ended = await dispatcher.invoke(dispatcher.identify(sessionOf(request)), 'signOut', {});
    if (isRefusal(ended)) return sendProblem(reply, ended.problem);
    return reply.header('set-cookie', cookie(request, '', new Date(0))).send({});
  });
}
