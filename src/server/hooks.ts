// Serves the config's webhooks. Each handler proves who is calling, so it gets the body's exact bytes.
import type { FastifyInstance } from 'fastify';
import { problem } from '../api/problem.ts';
import type { BursarRuntime } from '../runtime/create-bursar.ts';
import type { LargeBodies } from './bodies.ts';
import { sendProblem } from './replies.ts';

export function hookRoutes(
  app: FastifyInstance,
  { webhooks, publicUrl }: BursarRuntime['internals'],
  largeBodies: LargeBodies,
): void {
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) => done(null, body));
  app.post<{ Params: { name: string }; Body: Buffer<ArrayBuffer> | undefined }>(
    '/hooks/:name',
    // Nobody is known until the body has been read, so all senders share what one tenant may use.
    largeBodies(() => '/hooks'),
    async ({ params, url, method, headers, body }, reply) => {
      const handle = webhooks.get(params.name);
      if (!handle) return sendProblem(reply, problem('not_found', 'No such webhook.'));
      return handle(new Request(new URL(url, publicUrl), { method, headers: headers as Record<string, string>, body }));
    },
  );
}
