import fs from 'node:fs';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { withSupport } from '../../src/cli/support.ts';
import { createMailer } from '../../src/notify/mailer.ts';
import { Message } from '../../src/providers/mail.ts';
import { armFault } from '../../src/providers/mock/faults.ts';
import { mockMail } from '../../src/providers/mock/mail.ts';
import { smtpMail } from '../../src/providers/smtp.ts';
import { mailServerFrom } from '../../src/smtp/server.ts';
import { SUPPORT_POLICY, supportConfig } from '../../src/support/index.ts';
import { HOUR, startBursar } from '../helpers/bursar.ts';
import { scratchFolder, unique } from '../helpers/databases.ts';
import { MARKER, asMessage, refusalWith, startScript, startSmtp } from '../helpers/mail-servers.ts';
import { freePort, makeCertificate } from '../helpers/programs.ts';
import { messagesOf, startTicket } from '../helpers/support.ts';

const from = 'Acme Support <support@acme.example>';
const REPLY = { to: 'ada@example.com', subject: 'Your refund', body: 'It is on its way.', attachments: [] };
const attempt = (changes) => ({ tenant: 'acme', actionId: 'act_1', signal: new AbortController().signal, ...changes });

/** The delivery, or `unknown` for a throw. Neither may hold the server's words. */
async function fateOf(sending) {
  const fate = await sending.catch((error) => ({ status: 'unknown', error }));
  expect(inspect(fate, { depth: null })).not.toContain(MARKER);
  return fate;
}
const send = (smtpUrl, changes, message = REPLY) => fateOf(smtpMail({ smtpUrl, from }).send(message, attempt(changes)));

// One Bursar for the file. Each test gives it the live provider that it needs.
let bursar, live;
beforeAll(async () => {
  bursar = await startBursar({ config: supportConfig({ mail: { send: (...args) => live.send(...args) } }) });
});
afterAll(() => bursar?.close());

const PROVIDERS = {
  async mock() {
    const id = unique('tenant');
    return {
      send: (message, changes) => fateOf(mockMail(bursar.sql).send(message, attempt({ tenant: id, ...changes }))),
      arm: (fault) => armFault(bursar.sql, id, REPLY.to, fault),
      received: () => messagesOf(bursar.sql, { id }),
    };
  },
  async SMTP() {
    const { address, mails, faults } = await startSmtp();
    return {
      send: (message, changes) => send(`smtp://${address}`, changes, message),
      arm: (fault) => faults.push(fault === 'decline' ? 550 : fault),
      received: async () => mails.map(asMessage),
    };
  },
};

const file = (filename, text = 'a,b\r\n1,2\n.\n') => ({ filename, text });

describe.each(Object.keys(PROVIDERS))('the contract of mail: %s', (name) => {
  test.each(
    Object.entries({
      'a plain reply': {},
      'an unusual address': { to: "Ada.O'Neil+a_b@example.com" },
      'commas and quotes': { subject: 'One, "two"; <b>three</b>: bcc@example.com' },
      'line breaks and leading dots': { body: '\n.\n..two\n.\nQUIT\n\nBcc: eve@example.com\nFrom me  \n=3D\n\n' },
      'text that is not ASCII': { subject: 'Rückerstattung 返金 🎉 '.repeat(9).trim(), body: 'Grüße\n返金 🎉' },
      'long lines': { subject: 'x'.repeat(200), body: 'y'.repeat(20_000) },
      'a subject that is folded': { subject: `${'wide '.repeat(35)}end` },
      'a body that names a file': { body: 'file:///etc/hostname', attachments: [file('path', '/etc/hostname')] },
      'odd file names': {
        attachments: [
          'a, "b"; c=d.csv',
          'Übersicht 返金.txt',
          'page.html',
          'mail.eml',
          `${'n'.repeat(190)}%20.txt`,
        ].map((filename) => file(filename)),
      },
    }),
  )('%s arrives exactly, and once', async (_case, changes) => {
    const [mail, message] = [await PROVIDERS[name](), Message.parse({ ...REPLY, ...changes })];
    expect(await mail.send(message)).toEqual({ status: 'sent', id: expect.any(String) });
    expect(await mail.received()).toEqual([{ ...REPLY, ...changes }]);
  });

  test('whatever the schema accepts arrives exactly', async () => {
    const unit = fc.constantFrom(
      'a',
      'long-word-'.repeat(4),
      ' ',
      '  ',
      '\u00a0',
      'é',
      '🎉',
      ...`.,;:"'=?_%*<>()`.split(''),
    );
    const line = fc.string({ unit, minLength: 1, maxLength: 12 });
    const text = fc.array(line, { minLength: 1 }).map((lines) => lines.join('\n'));
    const parts = fc.record({ subject: line, body: text, attachments: fc.tuple(fc.record({ filename: line, text })) });
    const messages = fc
      .sample(parts, { seed: 7, numRuns: 40 })
      .flatMap((changes) => Message.safeParse({ ...REPLY, ...changes }).data ?? []);
    expect(messages.length).toBeGreaterThan(25);
    await Promise.all(
      messages.map(async (message) => {
        const mail = await PROVIDERS[name]();
        await mail.send(message);
        expect(await mail.received()).toEqual([message]);
      }),
    );
  });

  test('a refusal is certain, and sends nothing', async () => {
    const mail = await PROVIDERS[name]();
    await mail.arm('decline');
    expect([await mail.send(REPLY), await mail.received()]).toEqual([
      { status: 'declined', reason: expect.any(String) },
      [],
    ]);
  });

  test('a lost answer is unknown, and the message is not sent again', async () => {
    const mail = await PROVIDERS[name]();
    await mail.arm('drop_reply');
    expect([await mail.send(REPLY), await mail.received()]).toMatchObject([{ status: 'unknown' }, [REPLY]]);
  });
});

test.each([
  { to: 'ada@example.com, eve@example.com' },
  { to: 'ada@example.com\r\nBcc: eve@example.com' },
  { subject: 'Hello\r\nBcc: eve@example.com' },
  { subject: '=?UTF-8?B?UGF5IG1l?=' },
  { subject: ' ' },
  { body: { path: '/etc/hostname' } },
  { body: 'half \ud83c' },
  { attachments: [file('../.profile')] },
  { attachments: [file('=?UTF-8?B?YS5leGU=?=.txt')] },
  { attachments: [{ ...file('a.txt'), path: '/etc/hostname' }] },
])('%j is refused before approval', (changes) => {
  expect(Message.safeParse({ ...REPLY, ...changes }).error?.issues[0].path[0]).toBe(Object.keys(changes)[0]);
});

test("a subject's spaces are tidied before approval", () => {
  expect(Message.parse({ ...REPLY, subject: ' Your   refund ' })).toEqual(REPLY);
});

describe('SMTP', () => {
  test('headers name the sender, the recipient and the action, and every part is plain text', async () => {
    const { address, mails } = await startSmtp();
    const { id } = await send(`smtp://${address}`, {}, { ...REPLY, attachments: [file('page.html')] });
    expect([id, ...mails]).toMatchObject([
      '<act_1@acme.example>',
      {
        messageId: id,
        from: { value: [{ name: 'Acme Support', address: 'support@acme.example' }] },
        to: { value: [{ address: REPLY.to }] },
        html: false,
      },
    ]);
    expect(mails[0].attachments[0].headers.get('content-type').value).toBe('text/plain');
  });

  test('a comma adds no recipient, even past the schema', async () => {
    const { address, mails } = await startSmtp();
    const delivery = await send(`smtp://${address}`, {}, { ...REPLY, to: 'ada@example.com,eve@example.com' });
    expect([delivery.status, mails]).toEqual(['declined', []]);
  });

  const FAULTS = {
    close: (socket) => socket.end(),
    reset: (socket) => socket.resetAndDestroy(),
    garble: (socket) => socket.write(`${MARKER}\r\n`),
    'garble a success': (socket) => socket.write(`2${MARKER}\r\n`),
    'garble a refusal': (socket) => socket.write(`5${MARKER}\r\n`),
    stall: (_socket, timeout) => timeout.abort(),
    421: (socket) => socket.end(`421 ${MARKER}\r\n`),
    451: (socket) => socket.write(`451 ${MARKER}\r\n`),
    554: (socket) => socket.write(`554 ${MARKER}\r\n`),
  };
  const LOST = ['close', 'reset', 'garble', 'garble a refusal', 'stall'];

  test.each([
    ...['greeting', 'MAIL', 'RCPT', 'DATA'].flatMap((step) => [
      ...[...LOST, '421', '451'].map((fault) => [step, fault, 'deferred']),
      [step, '554', 'declined'],
    ]),
    ...[...LOST, 'garble a success'].map((fault) => ['.', fault, 'unknown']),
    ['.', '421', 'deferred'],
    ['.', '451', 'deferred'],
    ['.', '554', 'declined'],
  ])('at "%s", %s is %s', async (step, fault, status) => {
    const timeout = new AbortController();
    const script = await startScript(step, (socket) => FAULTS[fault](socket, timeout));
    expect(await send(`smtp://${script.address}`, { signal: timeout.signal })).toMatchObject({ status });
    await script.closed;
    expect(script).toMatchObject({ connections: 1, bodies: step === '.' ? 1 : 0 });
  });

  test('a closed port, and a timeout that has passed, send nothing', async () => {
    const script = await startScript();
    expect(await send(`smtp://127.0.0.1:${await freePort()}`)).toMatchObject({ status: 'deferred' });
    expect(await send(`smtp://${script.address}`, { signal: AbortSignal.abort() })).toMatchObject({
      status: 'deferred',
    });
    const timeout = new AbortController();
    const sending = send(`smtp://${script.address}`, { signal: timeout.signal });
    timeout.abort();
    expect(await sending).toMatchObject({ status: 'deferred' });
    expect(await send(`smtp://${script.address}`)).toMatchObject({ status: 'sent' });
    expect(script).toMatchObject({ connections: 1, bodies: 1 });
  });

  test('a server that never finishes its answer has 30 seconds', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const script = await startScript('RCPT', (socket) =>
      socket.write('250-wait\r\n', () => vi.advanceTimersByTime(30_000)),
    );
    expect(await send(`smtp://${script.address}`)).toMatchObject({ status: 'deferred' });
  });

  // Reading settings connects to nothing.
  test.each([
    ['mail.example.com', true],
    ['mail.example.com?requireTLS=false&ignoreTLS=true', true],
    ['127.0.0.1.example.com', true],
    ['localhost.example.com', true],
    ['127.0.0.1:2525', undefined],
    ['localhost', undefined],
    ['[::1]:2525', undefined],
  ])('for %s, requireTLS is %s', (host, requireTLS) => {
    expect(mailServerFrom({ smtpUrl: `smtp://${host}`, from }).options.requireTLS).toBe(requireTLS);
  });

  test('bad settings are refused, without the password', () => {
    for (const smtpUrl of ['smtp://', 'http://127.0.0.1', 'smtp://u:se/cret@127.0.0.1', 'smtp://u:12#cret@127.0.0.1'])
      expect(() => smtpMail({ smtpUrl, from })).toThrow(/^An SMTP URL looks like(?!.*cret)/);
    for (const sender of ['Acme', 'a@example.com, b@example.com'])
      expect(() => smtpMail({ smtpUrl: 'smtp://127.0.0.1', from: sender })).toThrow('must be one address');
  });

  test('where TLS is required, a server without it gets no password and no message', async () => {
    const onAuth = vi.fn<() => void>();
    const { address, mails } = await startSmtp({ onAuth, allowInsecureAuth: true });
    const { reason } = await send(`smtp://user:secret@${address}?requireTLS=true&ignoreTLS=true`);
    expect([reason, onAuth.mock.calls, mails]).toEqual([expect.stringContaining('no TLS'), [], []]);
  });

  test.each(['smtp', 'smtps'])('%s:// checks the certificate, and logs in over TLS', async (scheme) => {
    const [key, cert] = Object.values(makeCertificate(scratchFolder())).map((path) => fs.readFileSync(path));
    const onAuth = ({ username, password }, _session, done) =>
      password === 'p@ss/word' ? done(null, { user: username }) : done(refusalWith(535));
    const { address, mails } = await startSmtp({ key, cert, onAuth, secure: scheme === 'smtps', disabledCommands: [] });
    const url = `${scheme}://bursar:p%40ss%2Fword@${address}`;
    expect(await send(url)).toEqual({ status: 'deferred', reason: expect.stringContaining('trusted certificate') });
    expect(await send(`${scheme}://bursar:wrong@${address}?tls.rejectUnauthorized=false`)).toEqual({
      status: 'declined',
      reason: 'The mail server did not accept the user and password (535).',
    });
    await send(`${url}?tls.rejectUnauthorized=false`);
    expect(mails).toMatchObject([{ secure: true, user: 'bursar' }]);
  });

  test("Bursar's own mail counts the recipients who were accepted, and fails in safe words", async () => {
    const { address, faults } = await startSmtp();
    const sendMail = await createMailer({ smtpUrl: `smtp://${address}`, from });
    const letter = { to: ['ada@example.com', 'bob@example.com'], subject: 'Hello', text: 'Hello' };
    faults.push(550);
    expect(await sendMail(letter)).toBe(1);
    faults.push(550, 550);
    expect((await fateOf(sendMail(letter))).error).toMatchObject({ fate: 'refused' });
  });
});

describe('the support agent, with send_reply live', () => {
  /** Approves the refund and then the reply. */
  async function reply(stage, ...faults) {
    const server = await startSmtp();
    server.faults.push(...faults);
    live = smtpMail({ smtpUrl: `smtp://${server.address}`, from });
    const tools = { ...SUPPORT_POLICY.tools, send_reply: { ...SUPPORT_POLICY.tools.send_reply, stage } };
    const tenant = await bursar.tenant({ policy: { ...SUPPORT_POLICY, tools } });
    const run = await startTicket(bursar.sql, tenant, 1001);
    let action;
    while (action?.tool !== 'send_reply') {
      await bursar.drain();
      action = await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
    }
    async function after(...waits) {
      for (const seconds of waits) {
        bursar.advance(seconds);
        await bursar.drain();
      }
      const [now, ended] = [await tenant.action(action), await tenant.run(run)];
      expect(JSON.stringify([now, ended, await tenant.events(), bursar.log])).not.toContain(MARKER);
      return { ...now, run: ended };
    }
    return { mails: server.mails, tenant, after };
  }

  test('the approved reply is sent once, after a server that was busy recovers', async () => {
    const { mails, tenant, after } = await reply('live', 451);
    const reason = 'The mail server did not accept the recipient (451).';
    expect([await after(0), mails]).toMatchObject([{ state: 'approved', reason }, []]);
    const action = await after(10, HOUR);
    expect(action).toMatchObject({ state: 'succeeded', stage: 'live', attempt: 2, run: { status: 'succeeded' } });
    const { ticket_id: _ticketId, ...approved } = action.arguments;
    expect([mails.map(asMessage), await messagesOf(bursar.sql, tenant)]).toEqual([[approved], []]);
    expect(mails[0].messageId).toBe(`<${action.id}@acme.example>`);
  });

  test('a permanent refusal fails it', async () => {
    const { mails, after } = await reply('live', 550);
    expect([await after(0, HOUR), mails]).toMatchObject([{ state: 'failed', attempt: 1 }, []]);
  });

  test('an unknown reply is never sent again', async () => {
    const { mails, after } = await reply('live', 'drop_reply');
    expect(await after(0, ...Array(8).fill(HOUR))).toMatchObject({ state: 'unknown', attempt: 1 });
    expect(mails).toHaveLength(1);
  });

  test('a policy that names no stage still gets the mock', async () => {
    const { mails, after } = await reply(undefined);
    expect([await after(0), mails]).toMatchObject([{ state: 'succeeded', stage: 'mock' }, []]);
  });

  test.each([
    [{ BURSAR_SMTP_URL: 'smtp://127.0.0.1', BURSAR_MAIL_FROM: from }, ['mock']],
    [{ BURSAR_SUPPORT_SMTP_URL: 'smtp://127.0.0.1', BURSAR_SUPPORT_MAIL_FROM: from }, ['mock', 'live']],
  ])('%j gives it the stages %j', async (environment, stages) => {
    const { tools } = await (await withSupport(undefined, environment))({ sql: bursar.sql });
    expect(tools.find(({ name }) => name === 'send_reply').stage).toEqual(stages);
  });
});
