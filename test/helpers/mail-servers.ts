// Mail servers on loopback, which last until the test ends.
import { once } from 'node:events';
import net from 'node:net';
import readline from 'node:readline';
import { simpleParser } from 'mailparser';
import { SMTPServer } from 'smtp-server';
import { onTestFinished } from 'vitest';

/** In every refusal. It must reach no model, person or log. */
export const MARKER = 'words-of-the-server';

export const refusalWith = (responseCode) => Object.assign(new Error(MARKER), { responseCode });

/** A real SMTP server. Each of `faults` spoils one message: a reply code for its recipient, or `drop_reply`. */
export async function startSmtp(options) {
  const [mails, faults] = [[], []];
  const server = new SMTPServer({
    authOptional: true,
    disabledCommands: ['STARTTLS'],
    disableReverseLookup: true,
    closeTimeout: 1,
    onRcptTo: (_address, _session, done) => done(typeof faults[0] === 'number' ? refusalWith(faults.shift()) : null),
    onData: (stream, { envelope, secure, user }, done) =>
      void simpleParser(stream).then((mail) => {
        mails.push({ ...mail, secure, user, recipients: envelope.rcptTo.map(({ address }) => address) });
        if (faults.shift() !== 'drop_reply') return done();
        for (const connection of server.connections) connection.close();
      }),
    ...options,
  }).on('error', () => {});
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => new Promise((resolve) => server.close(resolve)));
  return { address: `127.0.0.1:${server.server.address().port}`, mails, faults };
}

/** A parsed mail, in the shape that was approved. */
export const asMessage = ({ recipients, subject, text, attachments }) => ({
  to: recipients.join(),
  subject,
  body: text,
  attachments: attachments.map(({ filename, content }) => ({ filename, text: content.toString() })),
});

const REPLIES = {
  greeting: '220 ready',
  EHLO: '250 hello',
  MAIL: '250 ok',
  RCPT: '250 ok',
  DATA: '354 go',
  '.': '250 ok',
};

/** Speaks SMTP until `step`, and there does `misbehave(socket)`. */
export async function startScript(step, misbehave) {
  const script = { connections: 0, bodies: 0 };
  const server = net.createServer((socket) => {
    script.connections += 1;
    script.closed = new Promise((resolve) => socket.on('close', resolve));
    onTestFinished(() => void socket.destroy());
    function answer(heard) {
      if (heard === '.') script.bodies += 1;
      if (heard === step) misbehave(socket);
      else if (REPLIES[heard]) socket.write(`${REPLIES[heard]}\r\n`);
    }
    const lines = readline.createInterface({ input: socket.on('error', () => {}) }).on('error', () => {});
    lines.on('line', (line) => answer(line.split(' ')[0]));
    answer('greeting');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(script, { address: `127.0.0.1:${server.address().port}` });
}
