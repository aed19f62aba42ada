// The HTTP API: one route for each operation, and no rules.
import type { FastifyInstance } from 'fastify';
import { API_PREFIX, OPERATION_NAMES, ROUTES } from '../api/routes.ts';
import { isRefusal } from '../core/refusal.ts';
import type { Dispatcher } from '../runtime/dispatcher.ts';
import { openApiDocument } from './openapi.ts';
import { sendProblem } from './replies.ts';
import { fieldsReader, headerOf, traceparentOf } from './requests.ts';
import { tokenOf } from './session.ts';

export function apiRoutes(app: FastifyInstance, dispatcher: Dispatcher): void {
  for (const name of OPERATION_NAMES) {
    const route = ROUTES[name];
    const fieldsOf = fieldsReader(route);
    app.route({
      method: route.method,
      url: API_PREFIX + route.path,
      async handler(request, reply) {
        const access = dispatcher.identify(tokenOf(request), headerOf(request, 'bursar-tenant'));
        const trace_id = traceparentOf(request);
        const result = await dispatcher.invoke(access, name, fieldsOf(request), trace_id ? { trace_id } : undefined);
        if (isRefusal(result)) return sendProblem(reply, result.problem);
        if (route.method === 'GET') reply.header('cache-control', 'no-store');
        return reply.code(route.creates ? 201 : 200).send(result);
      },
    });
  }
  let document: object | undefined;
  app.get(`${API_PREFIX}/openapi.json`, () => (document ??= openApiDocument()));
}
