// Every way into the console.
import rateLimit from '@fastify/rate-limit';
import type { FastifyInstance } from 'fastify';
import type { Internals } from '../internals.ts';
import { emailRoutes } from './email.ts';
import { LIMITER } from './limits.ts';
import { type OidcSettings, oidcRoutes } from './oidc.ts';
import { METHODS_PATH, OIDC_PATH, type SignInMethods } from './paths.ts';
import { sessionRoutes } from './session.ts';

export async function signInRoutes(
  pages: FastifyInstance,
  internals: Internals,
  oidc: OidcSettings | undefined,
): Promise<void> {
  const { sendMail, publicUrl } = internals;
  const methods: SignInMethods = {
    email: sendMail !== undefined,
    // On the public address, because the provider returns there and must find the cookie that starting sets.
    oidc: oidc ? { name: oidc.name ?? 'single sign-on', url: new URL(OIDC_PATH, publicUrl).href } : null,
  };
  await pages.register(async (app) => {
    await app.register(rateLimit, LIMITER);
    app.addHook('onRequest', async (_request, reply) => void reply.header('cache-control', 'no-store'));
    app.get(METHODS_PATH, () => methods);
    sessionRoutes(app, internals);
    if (sendMail) emailRoutes(app, internals, sendMail);
    if (oidc) oidcRoutes(app, internals, oidc);
  });
}
