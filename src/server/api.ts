// The HTTP API: one route for each operation, and no rules.
import cors from '@fastify/cors';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { OPERATION_NAMES, ROUTES } from '../api/routes.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import type { Access } from '../runtime/services.ts';
import type { LargeBodies } from './bodies.ts';
import type { Internals } from './internals.ts';
import { type JwtSettings, isJwt, jwtVerifier } from './jwt.ts';
import { openApiDocument } from './openapi.ts';
import { sendProblem } from './replies.ts';
import { bearerOf, fieldsReader, headerOf, requestTrace } from './requests.ts';
import { sessionOf } from './sign-in/cookies.ts';

export interface ApiOptions {
  /** Accepts this issuer's tokens as members' credentials. */
  jwt?: JwtSettings | undefined;
  /** The origins whose pages may call the API with a bearer token. */
  corsOrigins?: string[] | undefined;
}

// No credentials, and not the console's header: the session cookie stays useless to every other origin.
const CORS = {
  methods: ['GET', 'POST', 'PUT', 'DELETE'],
  allowedHeaders: ['authorization', 'bursar-tenant', 'content-type', 'traceparent'],
  exposedHeaders: ['retry-after'],
  maxAge: 600,
};

export async function apiRoutes(
  app: FastifyInstance,
  { dispatcher, log }: Internals,
  largeBodies: LargeBodies,
  { jwt, corsOrigins }: ApiOptions,
): Promise<void> {
  if (corsOrigins) await app.register(cors, { ...CORS, origin: corsOrigins });
  const verifyJwt = jwt && jwtVerifier(jwt, log);
  function identify(request: FastifyRequest): Refusable<Access> | Promise<Refusable<Access>> {
    const bearer = bearerOf(request);
    const tenant = headerOf(request, 'bursar-tenant');
    const access = dispatcher.identify(bearer ?? sessionOf(request), tenant);
    return verifyJwt && isRefusal(access) && isJwt(bearer) ? verifyJwt(bearer, tenant) : access;
  }
  const bodyOptions = largeBodies(async (request) => dispatcher.screen(await identify(request)));
  for (const name of OPERATION_NAMES) {
    const route = ROUTES[name];
    const fieldsOf = fieldsReader(route);
    app.route({
      ...bodyOptions,
      method: route.method,
      url: route.path,
      async handler(request, reply) {
        const access = await identify(request);
        const result = await dispatcher.invoke(access, name, fieldsOf(request), requestTrace(request));
        if (isRefusal(result)) return sendProblem(reply, result.problem);
        if (route.method === 'GET') reply.header('cache-control', 'no-store');
        return reply.code(route.creates ? 201 : 200).send(result);
      },
    });
  }
  let document: object | undefined;
  app.get('/openapi.json', () => (document ??= openApiDocument()));
}
