import { z } from 'zod';
import type { AttemptContext } from '../api/definitions.ts';

// Whatever would arrive as something other than what an approver saw is refused before approval.
const Text = z
  .string()
  .min(1)
  .max(20_000)
  .refine((text) => !/\p{Cs}/u.test(text), 'must be valid Unicode');

// Spaces are tidied first, since folding a long header loses some.
const Header = z
  .string()
  .overwrite((text) => text.trim().replaceAll(/ +/g, ' '))
  .min(1)
  .max(200)
  .refine((text) => !/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]/u.test(text), 'must be one line')
  .refine((text) => !text.includes('=?'), 'must not contain "=?", which mail programs decode');

const FileName = Header.refine((name) => !/[/\\]/.test(name), 'must be a name, not a path');

export const Message = z.object({
  to: z.email().max(254),
  subject: Header,
  body: Text,
  attachments: z
    .array(z.strictObject({ filename: FileName, text: Text }))
    .max(5)
    .default([]),
});
export type Message = z.infer<typeof Message>;

/** Nothing was sent if `declined`, for good, or `deferred`, for now. `reason` is safe to show. Any doubt is thrown. */
export type Delivery = { status: 'sent'; id: string } | { status: 'declined' | 'deferred'; reason: string };

/** Mail has no idempotency key and no lookup, so a message whose fate is unknown is never sent again. */
export interface Mail {
  send(message: Message, attempt: Pick<AttemptContext, 'tenant' | 'actionId' | 'signal'>): Promise<Delivery>;
}
