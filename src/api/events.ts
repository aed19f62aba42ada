import { z } from 'zod';
import { ExactObject, Id, Timestamp, pageOf, paged } from './values.ts';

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
    summary: 'List events, oldest first',
    input: z.strictObject({
      run_id: Id.optional(),
      ...paged,
      cursor: z
        .string()
        .regex(/^\d{1,15}$/, 'must be a next_cursor or the seq of an event')
        .optional(),
    }),
    output: pageOf(Event),
  },
};
