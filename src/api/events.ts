import { z } from 'zod';
import { ExactObject, Id, Timestamp, numbered, pageOf, text } from './values.ts';

const Event = z.object({
  seq: z.int(),
  at: Timestamp,
  type: z.string(),
  actor: z.string(),
  run_id: Id.nullable(),
  action_id: Id.nullable(),
  data: ExactObject,
  hash: z.string().describe("SHA-256 of the previous event's hash followed by this event's other fields (RFC 8785)."),
});
export type Event = z.infer<typeof Event>;

export const eventOperations = {
  listEvents: {
    summary: 'Search the event log. A page may be short, or empty, and still have a next_cursor',
    input: z.strictObject({
      run_id: Id.optional(),
      action_id: Id.optional(),
      type: Id.optional(),
      actor: text(300).optional(),
      text: Id.optional().describe('Anywhere in the event, in any case.'),
      from: z.iso.datetime({ offset: true }).optional(),
      to: z.iso.datetime({ offset: true }).optional(),
      order: z.enum(['asc', 'desc']).default('asc'),
      ...numbered,
    }),
    output: pageOf(Event),
  },
};
