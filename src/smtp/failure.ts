// Says what became of a message in words of our own. A server's may quote the message, its recipient or a password.

/** `deferred` and `refused` both mean that it was certainly not sent. Only `deferred` is worth another try. */
export type Fate = 'deferred' | 'refused' | 'unknown';

export class MailFailure extends Error {
  override readonly name = 'MailFailure';
  readonly fate: Fate;

  constructor(fate: Fate, reason: string) {
    super(reason);
    this.fate = fate;
  }
}

interface SmtpError {
  code?: string;
  command?: string;
  responseCode?: number;
  syscall?: string;
  message?: string;
}

function reasonFor({ code, command, syscall, message = '' }: SmtpError): string {
  if (code === 'EAUTH') return 'The mail server did not accept the user and password';
  if (code === 'EMESSAGE' || command === 'DATA') return 'The mail server did not accept the message';
  if (command === 'RCPT TO') return 'The mail server did not accept the recipient';
  if (command === 'MAIL FROM') return 'The mail server did not accept the sender';
  if (code === 'ETLS' || (code === 'ESOCKET' && !syscall && /certificate|ssl|tls/i.test(message)))
    return 'The mail server offered no TLS with a trusted certificate';
  return 'The mail server could not be reached, or did not take the message in time';
}

/** A lost connection looks the same before and after delivery, so the caller says whether the message had left. */
export function failureOf(error: unknown, hasLeft: boolean): MailFailure {
  const details = (error ?? {}) as SmtpError;
  const { code, responseCode = 0 } = details;
  const isRefusal = responseCode >= 400 && responseCode <= 599;
  if (hasLeft && !(code === 'EMESSAGE' && isRefusal)) {
    return new MailFailure('unknown', 'The mail server did not confirm the message, and may have sent it.');
  }
  const fate = isRefusal && responseCode >= 500 ? 'refused' : 'deferred';
  return new MailFailure(fate, `${reasonFor(details)}${isRefusal ? ` (${responseCode})` : ''}.`);
}
