// Hands one message to a mail server, on a connection of its own, and never tries twice.
import { Readable } from 'node:stream';
import { promisify } from 'node:util';
import MailComposer from 'nodemailer/lib/mail-composer';
import SMTPConnection from 'nodemailer/lib/smtp-connection';
import { failureOf } from './failure.ts';
import type { MailServer } from './server.ts';

export interface Letter {
  to: string[];
  subject: string;
  text: string;
  attachments?: { filename: string; text: string }[];
  /** The default is a random one. */
  messageId?: string;
}

/** For the whole exchange, however slowly the server talks. */
const TIMEOUT_MS = 30_000;

// Base64 keeps every line as it is. The type is fixed, or a file's name would choose one, such as HTML.
const plainText = (content: string): { content: string; contentType: string; contentTransferEncoding: 'base64' } => ({
  content,
  contentType: 'text/plain; charset=utf-8',
  contentTransferEncoding: 'base64',
});

function compose({ from }: MailServer, { to, subject, text, attachments = [], messageId }: Letter): Promise<Buffer> {
  const composer = new MailComposer({
    from,
    // As objects, since a comma in a string would add a recipient.
    to: to.map((address) => ({ name: '', address })),
    subject,
    messageId,
    text: plainText(text),
    attachments: attachments.map((file) => ({ ...plainText(file.text), filename: file.filename })),
    disableFileAccess: true,
    disableUrlAccess: true,
  });
  return composer.compile().build();
}

/** Returns how many recipients the server took. Throws only `MailFailure`. */
export async function submit(server: MailServer, letter: Letter, signal?: AbortSignal): Promise<number> {
  const { auth, ...options } = server.options;
  const connection = new SMTPConnection(options);
  let hasLeft = false;

  async function exchange(): Promise<number> {
    signal?.throwIfAborted();
    const bytes = await compose(server, letter);
    await promisify(connection.connect.bind(connection))();
    if (auth && connection.allowsAuth) await promisify(connection.login.bind(connection))({ ...auth });
    // Nodemailer reads this only once the server has accepted DATA.
    const body = new Readable({
      read() {
        hasLeft = true;
        this.push(bytes);
        this.push(null);
      },
    });
    const sent = await promisify(connection.send.bind(connection))({ from: server.from.address, to: letter.to }, body);
    if (!/^2\d\d\b/.test(sent?.response ?? '')) throw new Error('The answer was garbled.');
    connection.quit();
    return sent?.accepted.length ?? 0;
  }

  let interrupt: (cause: unknown) => void = () => {};
  const interrupted = new Promise<never>((_resolve, reject) => (interrupt = reject));
  const timer = setTimeout(interrupt, TIMEOUT_MS);
  connection.on('error', interrupt);
  signal?.addEventListener('abort', interrupt);
  try {
    return await Promise.race([exchange(), interrupted]);
  } catch (error) {
    throw failureOf(error, hasLeft);
  } finally {
    // In the same turn as the verdict, so that what was called unsent cannot leave afterwards.
    connection.close();
    clearTimeout(timer);
    signal?.removeEventListener('abort', interrupt);
  }
}
