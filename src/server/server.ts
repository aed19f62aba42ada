import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply } from 'fastify';
import { type Problem, problem } from '../api/problem.ts';
import type { BursarRuntime } from '../runtime/create-bursar.ts';
import { apiRoutes } from './api.ts';
import { acceptBodies } from './bodies.ts';
import { consoleRoutes } from './console.ts';
import { CYCLES_PREFIX, cyclesRoutes, sendCyclesError } from './cycles.ts';
import { MAX_BODY_BYTES, problemFor, sendProblem } from './replies.ts';
import { sessionRoutes } from './session.ts';

/** Above any valid id, however it is escaped, so that the schema is what refuses a long one. */
const MAX_PARAMETER_LENGTH = 4096;
const REQUEST_TIMEOUT_MS = 60_000;

/** In the error format of the protocol that the request was for. */
const refuseInKind = (reply: FastifyReply, refused: Problem): FastifyReply =>
  (reply.request.url.startsWith(`${CYCLES_PREFIX}/`) ? sendCyclesError : sendProblem)(reply, refused);

export async function createServer({ internals: { dispatcher, sql, log } }: BursarRuntime): Promise<FastifyInstance> {
  const answerError = (error: FastifyError, _request: unknown, reply: FastifyReply): void => {
    const known = problemFor(error);
    if (!known) log.error({ err: error }, 'a request failed');
    refuseInKind(reply, known ?? problem('internal', 'Bursar failed on this request. The cause is in its log.'));
  };
  const app = Fastify({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: REQUEST_TIMEOUT_MS,
    routerOptions: { maxParamLength: MAX_PARAMETER_LENGTH },
    frameworkErrors: answerError,
  });
  acceptBodies(app);
  app.setErrorHandler(answerError);
  app.setNotFoundHandler((_request, reply) => refuseInKind(reply, problem('not_found', 'No such route.')));

  app.get('/readyz', (_request, reply) =>
    sql('select').then(
      () => ({ ready: true }),
      () => sendProblem(reply, problem('unavailable', 'The database does not answer.')),
    ),
  );
  apiRoutes(app, dispatcher);
  cyclesRoutes(app, dispatcher);
  sessionRoutes(app, dispatcher);
  await app.register(consoleRoutes);
  return app;
}
