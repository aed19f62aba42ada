// Makes one attempt at a delivery, and records what came of it.
import { Webhook } from 'standardwebhooks';
import type { Destination } from '../api/notifications.ts';
import { type DeliveryResult, type DestinationSecrets, destinationPayloadId } from '../core/notifications.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import { settingsOf } from '../core/policy.ts';
import type { DeliveryRecord } from '../core/records.ts';
import { isRefusal } from '../core/refusal.ts';
import { SECOND_MS } from '../core/time.ts';
import type { SendMail } from '../notify/mailer.ts';
import { type Message, messageOf } from '../notify/messages.ts';
import type { MailFailure } from '../smtp/failure.ts';
import { listAddressesWithRole } from '../store/queries.ts';
import { read } from '../store/reader.ts';
import { insist } from './patience.ts';
import { type Services, asSystem } from './services.ts';

export interface NotifierOptions {
  /** Where people reach the console. */
  publicUrl: string;
  sendMail: SendMail | undefined;
  allowPrivateWebhooks: boolean;
}

const failed = (result: string): DeliveryResult => ({ outcome: 'failed', result });

export class Notifier {
  readonly #services: Services;
  readonly #options: NotifierOptions;

  constructor(services: Services, options: NotifierOptions) {
    this.#services = services;
    this.#options = options;
  }

  async deliver(tenantId: string, id: string): Promise<void> {
    const services = this.#services;
    const delivery = await asSystem(services, tenantId, 'startDelivery', { id });
    if (delivery === null || isRefusal(delivery)) return;
    const result = await this.#attempt(delivery);
    await insist(() => asSystem(services, tenantId, 'endDelivery', { id, ...result }), services.stopped);
  }

  async #attempt(delivery: DeliveryRecord): Promise<DeliveryResult> {
    const { destination: name, for_platform } = delivery;
    const owner = for_platform ? PLATFORM_ID : delivery.tenant_id;
    const found = await read(this.#services.storage, owner, [], (snapshot) =>
      snapshot.view((draft): (Destination & DestinationSecrets) | undefined => {
        const destination = settingsOf(draft).destinations.find((candidate) => candidate.name === name);
        return destination && { ...destination, ...draft.get('payloads', destinationPayloadId(name)).value };
      }),
    );
    if (!found) return failed('The destination was deleted.');
    const message = messageOf(delivery, this.#options.publicUrl);
    if (found.kind === 'email') return this.#mail(delivery, found, message);

    const { post } = await import('../notify/post.ts');
    const { url = '', secret = '' } = found;
    // The platform's destinations are the operator's own.
    const mayBePrivate = for_platform || this.#options.allowPrivateWebhooks;
    if (found.kind === 'slack') {
      return post(
        url,
        {},
        JSON.stringify({ text: `${message.text}. <${message.link}|Open in Bursar>`, unfurl_links: false }),
        mayBePrivate,
      );
    }
    const [body, sentAt] = [JSON.stringify(message.payload), new Date()];
    const headers = {
      'webhook-id': delivery.id,
      'webhook-timestamp': String(Math.floor(sentAt.getTime() / SECOND_MS)),
      'webhook-signature': new Webhook(secret).sign(delivery.id, sentAt, body),
    };
    return post(url, headers, body, mayBePrivate);
  }

  async #mail(
    { tenant_id, topic, data }: DeliveryRecord,
    destination: Destination,
    { text, link }: Message,
  ): Promise<DeliveryResult> {
    const { sendMail } = this.#options;
    if (!sendMail) return failed('This server has no mail settings.');
    const role = topic.startsWith('approval.') ? (data.role as string) : 'admin';
    const except = topic === 'approval.needed' ? (data.initiator as string | null) : null;
    const to =
      destination.to ??
      (await read(this.#services.storage, tenant_id, [], (snapshot) => listAddressesWithRole(snapshot, role, except)));
    if (to.length === 0) return failed(`No member with the role "${role}" has an email address.`);
    try {
      const count = await sendMail({ to, subject: text, text: `${text}.\n\nOpen it in Bursar:\n${link}\n` });
      return { outcome: 'delivered', result: `Sent to ${count}.` };
    } catch (error) {
      const { fate, message } = error as MailFailure;
      // A notification may arrive twice, so one whose fate is unknown is sent again.
      return { outcome: fate === 'refused' ? 'failed' : 'retry', result: message };
    }
  }
}
