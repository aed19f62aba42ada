// The MCP gateway's door: who may come in. The protocol is loaded on first use.
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { problem } from '../../api/problem.ts';
import { isRefusal } from '../../core/refusal.ts';
import type { Visitor } from '../../runtime/tool-gateway.ts';
import type { LargeBodies } from '../bodies.ts';
import type { Internals } from '../internals.ts';
import { sendProblem } from '../replies.ts';
import { bearerOf, requestTrace } from '../requests.ts';
import type { Serve } from './protocol.ts';

const NO_RUN_TOKEN = problem('unauthenticated', 'The MCP gateway needs a valid run token as the bearer.');
const FOREIGN_ORIGIN = problem('forbidden', 'The MCP gateway does not serve pages of another origin.');

export function mcpRoutes(app: FastifyInstance, internals: Internals, largeBodies: LargeBodies): void {
  const { dispatcher, toolGateway, publicUrl } = internals;
  const visitors = new WeakMap<FastifyRequest, Visitor>();
  let serving: Promise<Serve> | undefined;

  app.route({
    ...largeBodies((request) => (visitors.get(request) as Visitor).tenantId),
    method: ['POST', 'GET', 'DELETE'],
    url: '/mcp',
    // Before the body is read.
    async onRequest(request, reply) {
      const { origin } = request.headers;
      if (origin !== undefined && origin !== new URL(publicUrl).origin) return sendProblem(reply, FOREIGN_ORIGIN);
      const access = dispatcher.identify(bearerOf(request));
      const visitor = isRefusal(access) ? access : await toolGateway.enter(access);
      if (!isRefusal(visitor)) return void visitors.set(request, visitor);
      return sendProblem(reply, visitor.problem.status >= 429 ? visitor.problem : NO_RUN_TOKEN);
    },
    async handler(request, reply) {
      serving ??= import('./protocol.ts').then(({ serverOf }) => serverOf(internals));
      const { method, headers, body } = request;
      const response = await (
        await serving
      )(new Request(new URL('/mcp', publicUrl), { method, headers: headers as Record<string, string> }), body, {
        visitor: visitors.get(request) as Visitor,
        trace: requestTrace(request),
      });
      return reply.send(response);
    },
  });
}
