import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import type { Problem } from '../api/problem.ts';
import { API_PREFIX } from '../api/routes.ts';
import { SMALL_BODY_BYTES } from '../runtime/body-room.ts';
import type { BursarRuntime } from '../runtime/create-bursar.ts';
import { type ApiOptions, apiRoutes } from './api.ts';
import { acceptBodies } from './bodies.ts';
import { consoleRoutes } from './console.ts';
import { CYCLES_PREFIX, cyclesRoutes, sendCyclesError } from './cycles.ts';
import { drainOnClose } from './drain.ts';
import { type Gateway, type Upstreams, createGateway } from './gateway/index.ts';
import { hookRoutes } from './hooks.ts';
import { mcpRoutes } from './mcp/routes.ts';
import { INTERNAL, NO_ROUTE, problemFor, sendProblem } from './replies.ts';
import type { OidcSettings } from './sign-in/oidc.ts';
import { signInRoutes } from './sign-in/routes.ts';
import { type StatusOptions, statusRoutes } from './status.ts';

/** Above any valid id, however it is escaped, so that the schema is what refuses a long one. */
const MAX_PARAMETER_LENGTH = 4096;
const REQUEST_TIMEOUT_MS = 60_000;

export interface ServerOptions extends ApiOptions, StatusOptions {
  oidc?: OidcSettings | undefined;
  /** The addresses and ranges whose `X-Forwarded-For` is believed. */
  trustedProxies?: string[] | undefined;
  /** The providers behind the model gateway. */
  upstreams?: Upstreams | undefined;
}

/** In the error format of the protocol that the request was for. */
const refuseInKind = (reply: FastifyReply, refused: Problem): FastifyReply =>
  (reply.request.url.startsWith(`${CYCLES_PREFIX}/`) ? sendCyclesError : sendProblem)(reply, refused);

/** The gateway reads its own bodies, which are larger, and only once it knows the caller. */
function gatewayRoutes(app: FastifyInstance, gateway: Gateway): void {
  const onRequest = async (request: FastifyRequest, reply: FastifyReply): Promise<void> =>
    gateway.handle(request.raw, reply.hijack().raw);
  app.all('/gateway/*', { onRequest }, () => {});
  app.addHook('onClose', () => gateway.close());
}

export async function createServer(
  { internals }: BursarRuntime,
  options: ServerOptions = {},
): Promise<FastifyInstance> {
  const { dispatcher, log } = internals;
  const answerError = (error: FastifyError, request: FastifyRequest, reply: FastifyReply): void => {
    const known = problemFor(error, request);
    if (!known) log.error({ err: error }, 'a request failed');
    refuseInKind(reply, known ?? INTERNAL);
  };
  const app = Fastify({
    bodyLimit: SMALL_BODY_BYTES,
    requestTimeout: REQUEST_TIMEOUT_MS,
    routerOptions: { maxParamLength: MAX_PARAMETER_LENGTH },
    frameworkErrors: answerError,
    trustProxy: options.trustedProxies ?? false,
  });
  drainOnClose(app);
  const largeBodies = acceptBodies(app);
  app.setErrorHandler(answerError);
  app.setNotFoundHandler((_request, reply) => refuseInKind(reply, NO_ROUTE));

  statusRoutes(app, internals, options);
  cyclesRoutes(app, dispatcher, largeBodies);
  gatewayRoutes(app, createGateway(internals, options.upstreams ?? {}));
  mcpRoutes(app, internals, largeBodies);
  // Each in a scope of its own, so that neither's hooks run for another's requests.
  await app.register((api) => apiRoutes(api, internals, largeBodies, options), { prefix: API_PREFIX });
  await app.register(async (hooks) => hookRoutes(hooks, internals, largeBodies));
  await app.register(async (pages) => {
    await consoleRoutes(pages);
    await signInRoutes(pages, internals, options.oidc);
  });
  return app;
}
