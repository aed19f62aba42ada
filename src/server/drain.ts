import type { FastifyInstance } from 'fastify';

const DRAIN_MS = 25_000;
const DRAIN_CHECK_MS = 50;

/** Node closes only the connections that are idle at that moment. It would wait for clients to end the rest. */
export function drainOnClose(app: FastifyInstance): void {
  let timers: NodeJS.Timeout[] = [];
  app.addHook('preClose', async () => {
    timers = [
      setInterval(() => app.server.closeIdleConnections(), DRAIN_CHECK_MS),
      setTimeout(() => app.server.closeAllConnections(), DRAIN_MS),
    ];
  });
  app.addHook('onClose', async () => timers.forEach((timer) => clearTimeout(timer)));
}
