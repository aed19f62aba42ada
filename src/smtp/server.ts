// Where mail is handed over, and whom it is from.
import addressparser from 'nodemailer/lib/addressparser';
import { type ConnectionUrlOptions, parseConnectionUrl } from 'nodemailer/lib/shared';
import { z } from 'zod';

export interface MailSettings {
  /** Such as `smtps://user:password@mail.example.com`. */
  smtpUrl: string;
  /** Such as `Acme <support@example.com>`. */
  from: string;
}

export interface MailServer {
  options: ConnectionUrlOptions;
  from: { name: string; address: string };
}

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1)$/i;

/** Connects to nothing. Its errors never quote the URL, which holds a password. */
export function mailServerFrom({ smtpUrl, from }: MailSettings): MailServer {
  const isWellFormed = z.url({ protocol: /^smtps?$/, hostname: /./ }).safeParse(smtpUrl).success;
  if (!isWellFormed || /^[^/]*\/\/[^/?#]*[/#][^?]*@/.test(smtpUrl)) {
    throw new Error('An SMTP URL looks like smtps://user:password@host, with its user and password percent-encoded.');
  }
  const [sender, ...others] = addressparser(from, { flatten: true });
  if (!sender?.address.includes('@') || others.length > 0) {
    throw new Error(`The sender of mail must be one address, such as "Acme <support@example.com>", not "${from}".`);
  }
  const options = parseConnectionUrl(smtpUrl);
  return { options: LOOPBACK.test(options.host ?? '') ? options : { ...options, requireTLS: true }, from: sender };
}
