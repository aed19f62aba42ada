// An event only says which action to ask Stripe about, so one that is repeated or out of order changes nothing.
import type Stripe from 'stripe';
import { z } from 'zod';
import type { WebhookHandler } from '../../api/definitions.ts';

const OurRefundEvent = z.object({
  data: z.object({
    object: z.object({
      object: z.literal('refund'),
      metadata: z.object({ bursar_tenant: z.string(), bursar_action: z.string() }),
    }),
  }),
});

export const stripeWebhook =
  (connect: () => Promise<Stripe>, secret: string): WebhookHandler =>
  async (request, { lookUp }) => {
    const [{ webhooks }, body] = await Promise.all([connect(), request.text()]);
    const signature = request.headers.get('stripe-signature') ?? '';
    const event = await webhooks.constructEventAsync(body, signature, secret).catch(() => undefined);
    if (!event) return new Response('The signature is wrong or too old.', { status: 400 });
    const ours = OurRefundEvent.safeParse(event).data?.data.object.metadata;
    const isDone = !ours || (await lookUp(ours.bursar_tenant, ours.bursar_action));
    return new Response(null, { status: isDone ? 204 : 503 });
  };
