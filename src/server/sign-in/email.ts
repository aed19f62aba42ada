// Mails a sign-in link, without telling whoever asked whether the address is a member's.
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { problem } from '../../api/problem.ts';
import { isRefusal } from '../../core/refusal.ts';
import { SECOND_MS } from '../../core/time.ts';
import { parse } from '../../core/validation.ts';
import { within } from '../../runtime/patience.ts';
import type { Internals } from '../internals.ts';
import { sendProblem } from '../replies.ts';
import { MAILS_BY_CLIENT, MAILS_BY_RECIPIENT, tryAgainIn } from './limits.ts';
import { membershipFor } from './memberships.ts';
import { EMAIL_PATH, returnPath } from './paths.ts';

type SendMail = NonNullable<Internals['sendMail']>;

const SHUTDOWN_GRACE_MS = 5 * SECOND_MS;

const LinkRequest = z.strictObject({
  email: z.email('must be an email address').max(254).toLowerCase(),
  next: z.string().optional(),
});
type LinkRequest = z.infer<typeof LinkRequest>;

async function mailLink(
  { accounts, publicUrl }: Internals,
  sendMail: SendMail,
  { email, next }: LinkRequest,
): Promise<void> {
  const page = returnPath(next);
  const membership = await membershipFor(accounts, email, page);
  if (!membership) return;
  const link = await accounts.createEmailLink(membership);
  if (isRefusal(link)) throw new Error(link.problem.detail);
  const url = new URL(link.path, publicUrl);
  url.searchParams.set('next', page);
  const paragraphs = [
    `Open this link to sign in to ${membership.tenant} on Bursar:`,
    url.href,
    'It works once, within an hour. Whoever has it can act as you, so do not forward it.',
    'If you did not ask for it, ignore this message.',
  ];
  await sendMail({ to: [email], subject: 'Sign in to Bursar', text: paragraphs.join('\n\n') });
}

export function emailRoutes(app: FastifyInstance, internals: Internals, sendMail: SendMail): void {
  const countRecipient = app.createRateLimit({
    ...MAILS_BY_RECIPIENT,
    keyGenerator: ({ body }) => LinkRequest.parse(body).email,
  });
  const underWay = new Set<Promise<unknown>>();
  app.addHook('onClose', () => within(SHUTDOWN_GRACE_MS, Promise.all(underWay)));

  app.post(EMAIL_PATH, { config: { rateLimit: MAILS_BY_CLIENT } }, async (request, reply) => {
    const wanted = parse(LinkRequest, request.body);
    if (isRefusal(wanted)) return sendProblem(reply, wanted.problem);
    const count = await countRecipient(request);
    if (!count.isAllowed && count.isExceeded) {
      const detail = `Too many links were asked for this address. Use the latest one. ${tryAgainIn(count.ttl)}`;
      return sendProblem(reply.header('retry-after', count.ttlInSeconds), problem('rate_limited', detail));
    }
    // The answer leaves before the address is looked up, so not even its timing depends on that.
    await reply.code(202).send({});
    const mailing: Promise<unknown> = mailLink(internals, sendMail, wanted)
      .catch((error: unknown) => internals.log.error({ err: error }, 'a sign-in link was not sent'))
      .finally(() => underWay.delete(mailing));
    underWay.add(mailing);
    return reply;
  });
}
