// Starts a console session from a link, moves it to another tenant, and ends it.
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { Output } from '../../api/operations.ts';
import type { Identity } from '../../api/tenants.ts';
import { TenantId } from '../../api/values.ts';
import { type Refusable, isRefusal, refuse } from '../../core/refusal.ts';
import { parse } from '../../core/validation.ts';
import type { Internals } from '../internals.ts';
import { sendProblem } from '../replies.ts';
import { bearerOf } from '../requests.ts';
import { sessionOf, setSession } from './cookies.ts';
import { ATTEMPTS } from './limits.ts';
import { SESSION_PATH, SWITCH_PATH } from './paths.ts';

type Session = Output<'signIn'>;

const Switch = z.strictObject({ tenant: TenantId });

/** Returns the session that replaces this one, or nothing if this one is in that tenant already. */
async function switchTenant(
  { dispatcher, accounts }: Internals,
  token: string | undefined,
  body: unknown,
): Promise<Refusable<Session | undefined>> {
  const access = dispatcher.identify(token);
  const identity = (await dispatcher.invoke(access, 'whoAmI', {})) as Refusable<Identity>;
  if (isRefusal(identity)) return identity;
  const wanted = parse(Switch, body);
  if (isRefusal(wanted)) return wanted;
  if (wanted.tenant === identity.tenant) return undefined;

  if (identity.verified_email === null || identity.expires_at === null) {
    return refuse('forbidden', 'This session has proved no email address, so it stays in its tenant.');
  }
  const memberships = await accounts.membershipsOf(identity.verified_email);
  const membership = memberships.find(({ tenant }) => tenant === wanted.tenant);
  if (!membership) return refuse('not_a_member', 'You are not a member of that tenant.');
  const session = await accounts.openSession(membership, { via: 'switch', until_ms: Date.parse(identity.expires_at) });
  if (isRefusal(session)) return session;
  // Last, so that a failure above leaves the person signed in. If this fails, nobody learns the new token.
  const ended = await dispatcher.invoke(access, 'signOut', {});
  return isRefusal(ended) ? ended : session;
}

export function sessionRoutes(app: FastifyInstance, internals: Internals): void {
  const { dispatcher, publicUrl } = internals;
  const limited = { config: { rateLimit: ATTEMPTS } };

  app.post(SESSION_PATH, limited, async (request, reply) => {
    const session = (await dispatcher.invoke(
      dispatcher.identify(bearerOf(request)),
      'signIn',
      {},
    )) as Refusable<Session>;
    if (isRefusal(session)) return sendProblem(reply, session.problem);
    return setSession(reply, publicUrl, session).send({ expires_at: session.expires_at });
  });

  app.post(SWITCH_PATH, limited, async (request, reply) => {
    const session = await switchTenant(internals, sessionOf(request), request.body);
    if (isRefusal(session)) return sendProblem(reply, session.problem);
    return (session ? setSession(reply, publicUrl, session) : reply).send({});
  });

  app.delete(SESSION_PATH, async (request, reply) => {
    const ended = await dispatcher.invoke(dispatcher.identify(sessionOf(request)), 'signOut', {});
    if (isRefusal(ended)) return sendProblem(reply, ended.problem);
    return setSession(reply, publicUrl, null).send({});
  });
}
