// What an orchestrator and a monitor ask of a process, whether it serves or only works.
import Fastify, { type FastifyInstance } from 'fastify';
import { problem } from '../api/problem.ts';
import { isSameSecret } from '../core/hashing.ts';
import { isRefusal } from '../core/refusal.ts';
import { drainOnClose } from './drain.ts';
import type { Internals } from './internals.ts';
import { METRICS_TYPE, startMetrics } from './metrics.ts';
import { sendProblem } from './replies.ts';
import { bearerOf } from './requests.ts';

export interface StatusOptions {
  /** Reads `/metrics` and nothing else, so that a monitor need not hold the admin token. */
  metricsToken?: string | undefined;
}

export function statusRoutes(app: FastifyInstance, internals: Internals, { metricsToken }: StatusOptions): void {
  const scrape = startMetrics(internals);
  app.get('/healthz', () => ({ alive: true }));
  app.get('/readyz', async (_request, reply) => {
    const why = await internals.whyNotReady();
    return why === undefined ? { ready: true } : sendProblem(reply, problem('unavailable', why));
  });
  app.get('/metrics', async (request, reply) => {
    const token = bearerOf(request);
    const access = internals.dispatcher.identify(token);
    const isAdmin = !isRefusal(access) && access.caller.kind === 'admin';
    if (isAdmin || isSameSecret(token, metricsToken)) return reply.type(METRICS_TYPE).send(await scrape());
    return sendProblem(reply, problem('unauthenticated', 'This needs BURSAR_METRICS_TOKEN or the admin token.'));
  });
}

export function createStatusServer(internals: Internals, options: StatusOptions): FastifyInstance {
  const app = Fastify();
  drainOnClose(app);
  statusRoutes(app, internals, options);
  return app;
}
