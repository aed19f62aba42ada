// Live mail, through the operator's SMTP server.
import { domainToASCII } from 'node:url';
import { MailFailure } from '../smtp/failure.ts';
import { type MailSettings, mailServerFrom } from '../smtp/server.ts';
import { submit } from '../smtp/submit.ts';
import type { Mail } from './mail.ts';

export function smtpMail(settings: MailSettings): Mail {
  const server = mailServerFrom(settings);
  const domain = domainToASCII(server.from.address.replace(/.*@/, ''));
  return {
    async send({ to, subject, body, attachments }, { actionId, signal }) {
      // A person who resolves an unknown outcome looks this up in the mail server's log.
      const messageId = `<${actionId}@${domain}>`;
      try {
        await submit(server, { to: [to], subject, text: body, attachments, messageId }, signal);
        return { status: 'sent', id: messageId };
      } catch (error) {
        if (!(error instanceof MailFailure) || error.fate === 'unknown') throw error;
        return { status: error.fate === 'refused' ? 'declined' : 'deferred', reason: error.message };
      }
    },
  };
}
