import { z } from 'zod';
import { Id, Name, Timestamp, idempotent, pageOf, paged } from './values.ts';

export const TOPICS = [
  'approval.needed',
  'approval.decided',
  'approval.lapsed',
  'action.ready',
  'action.failed',
  'action.unknown',
  'budget.threshold',
] as const;
export type Topic = (typeof TOPICS)[number];

const Kind = z.enum(['webhook', 'slack', 'email']);

const Destination = z.object({
  name: Name,
  kind: Kind,
  topics: z.array(z.enum(TOPICS)),
  host: z.string().nullable().describe('Of its URL. The rest of a URL can be a secret, so it is never shown.'),
  to: z.array(z.string()).nullable(),
});
export type Destination = z.infer<typeof Destination>;

const DestinationTerms = z.strictObject({
  name: Name,
  kind: Kind,
  url: z
    .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
    .max(2000)
    .optional(),
  to: z.array(z.email()).min(1).max(50).optional().describe('For email. The default is the members who can act on it.'),
  topics: z
    .array(z.enum(TOPICS))
    .min(1)
    .optional()
    .describe('The default is all, with `action.ready` only for a webhook.'),
  rotate_secret: z.boolean().optional(),
});

const Delivery = z.object({
  id: Id,
  destination: Name,
  for_platform: z.boolean(),
  topic: z.enum([...TOPICS, 'test']),
  action_id: Id.nullable(),
  state: z.enum(['pending', 'delivered', 'failed']),
  attempts: z.int(),
  last_result: z.string().nullable(),
  created_at: Timestamp,
  next_attempt_at: Timestamp.nullable(),
});
export type Delivery = z.infer<typeof Delivery>;

const put = {
  summary: 'Send notifications to a webhook, to Slack or by email',
  input: DestinationTerms.extend({ tenant: Id }),
  output: Destination.extend({ secret: z.string().optional().describe("A webhook's signing secret, when it is new.") }),
};
const remove = { summary: 'Stop sending to a destination', output: z.object({ name: Name }) };
const list = { summary: 'List destinations', input: z.strictObject({}), output: pageOf(Destination) };

export const notificationOperations = {
  putDestination: put,
  deleteDestination: { ...remove, input: z.strictObject({ tenant: Id, name: Id }) },
  listDestinations: list,
  testDestination: {
    summary: 'Send a test notification',
    input: z.strictObject({ tenant: Id, name: Id, ...idempotent }),
    output: Delivery,
  },
  listDeliveries: {
    summary: 'Read the delivery log, newest first',
    input: z.strictObject(paged),
    output: pageOf(Delivery),
  },
  putPlatformDestination: {
    ...put,
    summary: "Send every tenant's notifications to one place",
    input: DestinationTerms,
  },
  deletePlatformDestination: { ...remove, input: z.strictObject({ name: Id }) },
  listPlatformDestinations: list,
};
