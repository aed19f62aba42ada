// The HTTP API: one route for each operation, and no rules.
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { API_PREFIX, OPERATION_NAMES, ROUTES, hasBody, pathParameters } from '../api/routes.ts';
import { type Refusable, invalid, isRefusal } from '../core/refusal.ts';
import { UNKNOWN_FIELD } from '../core/validation.ts';
import type { Dispatcher } from '../runtime/dispatcher.ts';
import { openApiDocument } from './openapi.ts';
import { sendProblem } from './replies.ts';
import { tokenOf } from './session.ts';

const TRACEPARENT = /^00-(?!0{32})([\da-f]{32})-(?!0{16})[\da-f]{16}-[\da-f]{2}$/;

function traceIdOf({ headers: { traceparent } }: FastifyRequest): string | undefined {
  return typeof traceparent === 'string' ? TRACEPARENT.exec(traceparent)?.[1] : undefined;
}

function gather(fields: unknown, parameters: string[], values: unknown): Refusable<object> {
  if (typeof fields !== 'object' || fields === null || Array.isArray(fields)) {
    return invalid('body', 'must be a JSON object');
  }
  const repeated = parameters.find((parameter) => Object.hasOwn(fields, parameter));
  return repeated ? invalid(repeated, UNKNOWN_FIELD) : Object.assign(fields, values);
}

export function apiRoutes(app: FastifyInstance, dispatcher: Dispatcher): void {
  for (const name of OPERATION_NAMES) {
    const route = ROUTES[name];
    const parameters = pathParameters(route);
    // A PUT replaces, so a body that went missing must not read as an empty one.
    const emptyBody = (): object | undefined => (route.method === 'PUT' ? undefined : {});
    app.route({
      method: route.method,
      url: API_PREFIX + route.path,
      async handler(request, reply) {
        const given = hasBody(route) ? request.body : { ...(request.query as object) };
        const input = gather(given === undefined ? emptyBody() : given, parameters, request.params);
        const access = dispatcher.identify(tokenOf(request));
        const result =
          access && isRefusal(input) ? input : await dispatcher.invoke(access, name, input, traceIdOf(request));
        if (isRefusal(result)) return sendProblem(reply, result.problem);
        if (route.method === 'GET') reply.header('cache-control', 'no-store');
        return reply.code(route.creates ? 201 : 200).send(result);
      },
    });
  }
  let document: object | undefined;
  app.get(`${API_PREFIX}/openapi.json`, () => (document ??= openApiDocument()));
}
