// Which events notify whom, and the life of each delivery.
import type { Delivery, Destination, Topic } from '../api/notifications.ts';
import { TOPICS } from '../api/notifications.ts';
import type { Input, Output } from '../api/operations.ts';
import type { JsonObject } from '../api/values.ts';
import { readiedActions } from './actions/transitions.ts';
import type { Draft } from './draft.ts';
import type { NewEvent } from './events.ts';
import { settingsOf } from './policy.ts';
import type { ActionRecord, DeliveryRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, notFound, refuse } from './refusal.ts';
import { SECOND_MS, toOptionalTimestamp, toTimestamp } from './time.ts';

export const MAX_DESTINATIONS = 20;
/** The wait after each failed attempt. After the last, the delivery has failed. */
const RETRY_DELAYS_SECONDS = [5, 60, 300, 1800, 7200, 21_600];
/** How long a worker has to take a delivery, or to finish it, before its job is sent again. */
const ATTEMPT_MS = 60 * SECOND_MS;

const TOPICS_FOR_PEOPLE = TOPICS.filter((topic) => topic !== 'action.ready');

export const destinationPayloadId = (name: string): string => `destination/${name}`;

export interface DestinationSecrets {
  url?: string;
  secret?: string;
}

function checkDestination({ kind, url, to }: Input<'putPlatformDestination'>): Refusal | undefined {
  if ((kind === 'email') === (url !== undefined))
    return invalid('url', url ? 'cannot be given for email' : 'is required');
  return kind !== 'email' && to ? invalid('to', 'is only for email') : undefined;
}

export function putDestination(
  draft: Draft,
  input: Input<'putPlatformDestination'>,
): Refusable<Output<'putDestination'>> {
  const flaw = checkDestination(input);
  if (flaw) return flaw;
  const { name, kind, url, to = null, topics = kind === 'webhook' ? TOPICS : TOPICS_FOR_PEOPLE } = input;
  const settings = settingsOf(draft);
  const others = settings.destinations.filter((other) => other.name !== name);
  if (others.length >= MAX_DESTINATIONS)
    return refuse('limit_reached', `There may be at most ${MAX_DESTINATIONS} destinations.`);

  const kept: DestinationSecrets | undefined = draft.find('payloads', destinationPayloadId(name))?.value;
  const needsSecret = kind === 'webhook' && (input.rotate_secret === true || kept?.secret === undefined);
  const secret = needsSecret
    ? `whsec_${Buffer.from(draft.environment.newSecret(), 'base64url').toString('base64')}`
    : undefined;
  const destination: Destination = {
    name,
    kind,
    topics: [...new Set(topics)],
    host: url ? new URL(url).host : null,
    to,
  };
  draft.putPayload(destinationPayloadId(name), { url, secret: secret ?? kept?.secret });
  draft.put('settings', { ...settings, destinations: [...others, destination] });
  draft.emit('destination.changed', {}, { ...destination, to: undefined });
  return { ...destination, secret };
}

export function deleteDestination(draft: Draft, { name }: { name: string }): Refusable<{ name: string }> {
  const settings = settingsOf(draft);
  const destinations = settings.destinations.filter((other) => other.name !== name);
  if (destinations.length === settings.destinations.length) return notFound('destination');
  draft.put('settings', { ...settings, destinations });
  draft.putPayload(destinationPayloadId(name), {});
  draft.emit('destination.deleted', {}, { name });
  return { name };
}

export function deliveryView(delivery: DeliveryRecord): Delivery {
  const { id, destination, for_platform, topic, data, state, attempts, last_result } = delivery;
  return {
    id,
    destination,
    for_platform,
    topic,
    action_id: (data.action_id as string | undefined) ?? null,
    state,
    attempts,
    last_result,
    created_at: toTimestamp(delivery.created_at_ms),
    next_attempt_at: toOptionalTimestamp(delivery.due_at_ms),
  };
}

function queueDelivery(
  draft: Draft,
  what: Pick<DeliveryRecord, 'destination' | 'for_platform' | 'topic' | 'data'>,
): DeliveryRecord {
  const id = draft.environment.newId('msg');
  draft.enqueue('deliver', id);
  const timing = { created_at_ms: draft.nowMs, due_at_ms: draft.nowMs + ATTEMPT_MS, is_queued: true };
  return draft.put('deliveries', {
    tenant_id: draft.tenantId,
    id,
    ...what,
    state: 'pending',
    attempts: 0,
    last_result: null,
    ...timing,
  });
}

export function testDestination(draft: Draft, { name }: Input<'testDestination'>): Refusable<Delivery> {
  if (!settingsOf(draft).destinations.some((destination) => destination.name === name)) return notFound('destination');
  draft.emit('destination.tested', {}, { name });
  return deliveryView(queueDelivery(draft, { destination: name, for_platform: false, topic: 'test', data: {} }));
}

const ACTION_TOPICS: Record<string, Topic> = {
  'action.approved': 'approval.decided',
  'action.rejected': 'approval.decided',
  'action.expired': 'approval.lapsed',
  'action.failed': 'action.failed',
  'action.unknown': 'action.unknown',
  'action.needs_attention': 'action.unknown',
  'action.reopened': 'action.unknown',
};

type Notice = { topic: Topic; data: JsonObject };

/** Ids and names only: whoever is notified follows the link and signs in to see more. */
function noticeAbout(action: ActionRecord, topic: Topic, needs_person: boolean): Notice {
  const { id: action_id, run_id, root_run_id, tool, stage, state, role, initiator } = action;
  return { topic, data: { action_id, run_id, root_run_id, tool, stage, state, role, initiator, needs_person } };
}

function noticesOf(draft: Draft, { type, action_id, data }: NewEvent): Notice[] {
  if (type === 'budget.threshold_crossed') return [{ topic: 'budget.threshold', data }];
  if (action_id === null || !(type === 'action.proposed' || type in ACTION_TOPICS)) return [];
  const action = draft.get('actions', action_id);
  const topic = ACTION_TOPICS[type] ?? 'approval.needed';
  if (topic.startsWith('approval.') && action.role === null) return [];
  return [noticeAbout(action, topic, type === 'action.needs_attention')];
}

/** Queues what a command calls for, in the same transaction as its events are written. */
export function notify(draft: Draft): void {
  const own = draft.events.length > 0 ? settingsOf(draft).destinations : [];
  const shared = draft.environment.platform.destinations;
  if (own.length + shared.length === 0) return;
  const notices = [
    ...draft.events.flatMap((event) => noticesOf(draft, event)),
    ...readiedActions(draft).map((action) => noticeAbout(action, 'action.ready', action.state === 'unknown')),
  ];
  for (const { topic, data } of notices) {
    for (const destination of [...own, ...shared]) {
      if (!destination.topics.includes(topic)) continue;
      const for_platform = shared.includes(destination);
      queueDelivery(draft, { topic, data: { ...data }, destination: destination.name, for_platform });
    }
  }
}

/** Null when there is nothing to send, which makes a repeated job harmless. */
export function startDelivery(draft: Draft, { id }: { id: string }): DeliveryRecord | null {
  const delivery = draft.find('deliveries', id);
  if (!delivery?.is_queued) return null;
  return draft.put('deliveries', {
    ...delivery,
    is_queued: false,
    attempts: delivery.attempts + 1,
    due_at_ms: draft.nowMs + ATTEMPT_MS,
  });
}

export interface DeliveryResult {
  outcome: 'delivered' | 'retry' | 'failed';
  /** Safe to show: never the receiver's own words. */
  result: string;
}

export function endDelivery(draft: Draft, { id, outcome, result }: DeliveryResult & { id: string }): null {
  const delivery = draft.get('deliveries', id);
  if (delivery.state !== 'pending') return null;
  const delaySeconds = outcome === 'retry' ? RETRY_DELAYS_SECONDS[delivery.attempts - 1] : undefined;
  const ended = outcome === 'delivered' ? 'delivered' : 'failed';
  draft.put('deliveries', {
    ...delivery,
    state: delaySeconds === undefined ? ended : 'pending',
    last_result: result,
    is_queued: false,
    due_at_ms: delaySeconds === undefined ? null : draft.nowMs + delaySeconds * SECOND_MS,
  });
  return null;
}

export function tickDelivery(draft: Draft, delivery: DeliveryRecord): void {
  if (delivery.attempts > RETRY_DELAYS_SECONDS.length) {
    endDelivery(draft, { id: delivery.id, outcome: 'failed', result: 'The last attempt was never finished.' });
    return;
  }
  draft.enqueue('deliver', delivery.id);
  draft.put('deliveries', { ...delivery, is_queued: true, due_at_ms: draft.nowMs + ATTEMPT_MS });
}
