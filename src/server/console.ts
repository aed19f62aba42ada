// Serves the built console.
import { fileURLToPath } from 'node:url';
import helmet from '@fastify/helmet';
import staticFiles from '@fastify/static';
import type { FastifyInstance } from 'fastify';

// The same from src/server and from dist/server.
const ROOT = fileURLToPath(new URL('../../dist/console/', import.meta.url));

export async function consoleRoutes(app: FastifyInstance): Promise<void> {
  await app.register(helmet, {
    // Whoever terminates TLS knows whether the whole host can promise it.
    strictTransportSecurity: false,
    contentSecurityPolicy: {
      useDefaults: false,
      directives: {
        defaultSrc: ["'self'"],
        styleSrc: ["'self'", "'unsafe-inline'"],
        imgSrc: ["'self'", 'data:'],
        baseUri: ["'none'"],
        formAction: ["'self'"],
        frameAncestors: ["'none'"],
      },
    },
  });
  await app.register(staticFiles, { root: `${ROOT}assets`, prefix: '/console/assets/', immutable: true, maxAge: '1y' });
  app.get('/console/*', (_request, reply) => reply.sendFile('index.html', ROOT, { immutable: false, maxAge: 0 }));
  for (const path of ['/', '/console']) app.get(path, (_request, reply) => reply.redirect('/console/'));
}
