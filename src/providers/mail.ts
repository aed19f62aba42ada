export interface Message {
  to: string;
  subject: string;
  body: string;
  attachments: { filename: string; text: string }[];
}

/** `reason` is safe to show. Anything less certain than these is thrown. */
export type Delivery = { status: 'sent'; id: string } | { status: 'declined'; reason: string };

/** Mail has no idempotency key and no lookup, so a message whose fate is unknown is never sent again. */
export interface Mail {
  send(tenant: string, message: Message, signal: AbortSignal): Promise<Delivery>;
}
