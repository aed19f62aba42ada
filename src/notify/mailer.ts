// Bursar's own mail: sign-in links and notifications.

export interface MailSettings {
  /** Such as `smtps://user:password@mail.example.com`. */
  smtpUrl: string;
  from: string;
}

export type SendMail = (mail: { to: string[]; subject: string; text: string }) => Promise<void>;

const TIMEOUT_MS = 15_000;

export async function createMailer({ smtpUrl, from }: MailSettings): Promise<SendMail> {
  const { createTransport } = await import('nodemailer');
  const timeouts = { connectionTimeout: TIMEOUT_MS, greetingTimeout: TIMEOUT_MS, socketTimeout: TIMEOUT_MS };
  const transport = createTransport({ url: smtpUrl, ...timeouts, disableFileAccess: true, disableUrlAccess: true });
  return async ({ to, subject, text }) => {
    // As objects, since a comma in a string would add a recipient.
    await transport.sendMail({ from, to: to.map((address) => ({ name: '', address })), subject, text });
  };
}
