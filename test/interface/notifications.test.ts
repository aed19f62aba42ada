import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { simpleParser } from 'mailparser';
import { SMTPServer } from 'smtp-server';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test } from 'vitest';
import { HOUR, startBursar, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { refusal, tally } from '../helpers/tenants.ts';

/** Answers each request with the next of `statuses`, and then 200. */
async function startReceiver(...statuses) {
  const received = [];
  const answer = async (request, response) => {
    received.push({ path: request.url, headers: request.headers, body: await text(request) });
    response.writeHead(statuses.shift() ?? 200, { location: '/moved' }).end('words of the receiver');
  };
  const server = http.createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address();
  return {
    received,
    port,
    url: `http://127.0.0.1:${port}/secret-path`,
    types: () => received.map(({ body }) => JSON.parse(body).type),
  };
}

const put = (tenant, destination) =>
  tenant.owner.putDestination({ tenant: tenant.id, name: 'hook', kind: 'webhook', ...destination });
const logOf = async (tenant) => (await tenant.owner.listDeliveries()).items.reverse();

suite('notifications', () => {
  const bursar = useBursar({ allowPrivateWebhooks: true, publicUrl: 'https://bursar.example.com/' });

  async function pass(seconds) {
    bursar.advance(seconds);
    await bursar.drain();
  }

  test('a webhook is signed, links to the console, and holds nothing private', async () => {
    const [tenant, receiver] = [await bursar.tenant(), await startReceiver()];
    const { secret } = await put(tenant, { url: receiver.url });
    const run = await tenant.startRun();
    await tenant.propose(run, {}, { tool: 'lookup_order', arguments: { order_id: '1' } });
    const action = await tenant.propose(run, {}, { facts: { name: 'broken' } });
    await bursar.drain();
    const [{ body, headers }] = receiver.received;
    expect(new Webhook(secret).verify(body, headers)).toMatchObject({
      type: 'approval.needed',
      data: {
        tenant: tenant.id,
        action_id: action.id,
        tool: 'refund',
        url: `https://bursar.example.com/console/actions/${action.id}?tenant=${tenant.id}`,
      },
    });
    expect([
      receiver.received.length,
      /pay_1|broken|1000/.test(body.replace(/(act|run|tenant)_\w+/g, '')),
      body.includes(action.hash),
    ]).toEqual([1, false, false]);
    expect(await logOf(tenant)).toMatchObject([
      { id: headers['webhook-id'], state: 'delivered', attempts: 1, last_result: 'HTTP 200' },
    ]);
    const shown = JSON.stringify([
      await tenant.owner.listDestinations(),
      await tenant.events(),
      await bursar.sql('select * from bursar.settings'),
    ]);
    expect([shown.includes('secret-path'), shown.includes(secret)]).toEqual([false, false]);
  });

  test('every topic is sent, to those who asked for it', async () => {
    const [tenant, all, few] = [await bursar.tenant(), await startReceiver(), await startReceiver()];
    await put(tenant, { url: all.url });
    await put(tenant, { name: 'few', url: few.url, topics: ['action.failed'] });
    await tenant.putBudget('small', { limit: '0.02', thresholds: [50] });
    const { run, action } = await tenant.approvedRefund();
    await tenant.claim(action);
    await tenant.report(action, 'unknown');
    await tenant.report(action, 'failed');
    await tenant.propose(run);
    await pass(24 * HOUR);
    const expected = [
      'action.failed',
      'action.ready',
      'action.ready',
      'action.unknown',
      'approval.decided',
      'approval.lapsed',
      'approval.needed',
      'approval.needed',
      'budget.threshold',
    ];
    expect([all.types().toSorted((a, b) => a.localeCompare(b)), few.types()]).toEqual([expected, ['action.failed']]);
  });

  test('a failure is tried again under the same id, with growing waits, and no redirect is followed', async () => {
    const [tenant, receiver] = [await bursar.tenant(), await startReceiver(500, 307)];
    await put(tenant, { url: receiver.url });
    await tenant.owner.testDestination({ tenant: tenant.id, name: 'hook' });
    const counts = [];
    for (const seconds of [0, 4, 1, 59, 1, HOUR]) counts.push(await pass(seconds).then(() => receiver.received.length));
    expect(counts).toEqual([1, 1, 2, 2, 3, 3]);
    expect(new Set(receiver.received.map(({ path, headers }) => path + headers['webhook-id'])).size).toBe(1);
    expect(await logOf(tenant)).toMatchObject([{ state: 'delivered', attempts: 3, next_attempt_at: null }]);
  });

  test("it gives up after seven attempts, and logs none of the receiver's words", async () => {
    const [tenant, receiver] = [await bursar.tenant(), await startReceiver(...Array(20).fill(503))];
    await put(tenant, { url: receiver.url });
    await tenant.owner.testDestination({ tenant: tenant.id, name: 'hook' });
    for (let round = 0; round < 9; round++) await pass(6 * HOUR);
    expect([receiver.received.length, await logOf(tenant)]).toMatchObject([
      7,
      [{ state: 'failed', last_result: 'HTTP 503' }],
    ]);
  });

  test('Slack gets a line with a link', async () => {
    const [tenant, slack] = [await bursar.tenant(), await startReceiver()];
    expect(await put(tenant, { kind: 'slack', url: slack.url })).not.toHaveProperty('secret');
    expect((await tenant.owner.listDestinations()).items[0].topics).not.toContain('action.ready');
    const { id } = await tenant.propose(await tenant.startRun());
    await bursar.drain();
    expect(JSON.parse(slack.received[0].body).text).toBe(
      `[${tenant.id}] refund is waiting for approval by finance (live). <https://bursar.example.com/console/actions/${id}?tenant=${tenant.id}|Open in Bursar>`,
    );
  });

  test('a secret is kept until it is rotated, and only admins see or change destinations', async () => {
    const [tenant, url] = [await bursar.tenant(), 'https://hooks.example.com/a'];
    const secrets = [
      await put(tenant, { url }),
      await put(tenant, { url }),
      await put(tenant, { url, rotate_secret: true }),
    ].map(({ secret }) => secret);
    expect([secrets[1], secrets[2] === secrets[0], secrets[2]]).toEqual([
      undefined,
      false,
      expect.stringMatching(/^whsec_/),
    ]);
    const byOthers = [
      tenant.finance.listDestinations(),
      tenant.service.listDeliveries(),
      tenant.finance.deleteDestination({ tenant: tenant.id, name: 'hook' }),
    ];
    expect(await tally(byOthers)).toEqual({ forbidden: 3 });
    for (const bad of [{}, { url: 'file:///etc/passwd' }, { kind: 'email', url }]) {
      expect(await refusal(put(tenant, bad))).toMatchObject({ errors: [{ field: 'url' }] });
    }
  });
});

suite('notifications, by default', () => {
  test("a tenant's webhook cannot reach this machine, by address or by name; the platform's can", async () => {
    const bursar = await startBursar();
    onTestFinished(() => bursar.close());
    const [tenant, receiver] = [await bursar.tenant(), await startReceiver()];
    const hosts = ['127.0.0.1', 'localhost', '[::1]', '[::ffff:127.0.0.1]', '2130706433', '0x7f.1'];
    for (const [index, host] of hosts.entries())
      await put(tenant, { name: `hook${index}`, url: `http://${host}:${receiver.port}/` });
    await bursar.admin.putPlatformDestination({ name: 'all', kind: 'webhook', url: receiver.url });
    await tenant.propose(await tenant.startRun());
    await bursar.drain();
    const refused = { state: 'failed', attempts: 1, last_result: expect.stringContaining('private') };
    expect(await logOf(tenant)).toMatchObject([
      ...hosts.map(() => refused),
      { for_platform: true, state: 'delivered' },
    ]);
    expect(receiver.received.map(({ path }) => path)).toEqual(['/secret-path']);
  });

  test('email goes to the members who can approve, and not to whoever started the run', async () => {
    const mails = [];
    const onData = (stream, { envelope }, done) =>
      void simpleParser(stream).then((mail) =>
        done(void mails.push({ ...mail, to: envelope.rcptTo.map(({ address }) => address) })),
      );
    const smtp = new SMTPServer({
      authOptional: true,
      disabledCommands: ['STARTTLS'],
      disableReverseLookup: true,
      onData,
    });
    await once(smtp.listen(0, '127.0.0.1'), 'listening');
    const bursar = await startBursar({
      mail: { smtpUrl: `smtp://127.0.0.1:${smtp.server.address().port}`, from: 'bursar@example.com' },
    });
    onTestFinished(() => bursar.close().then(() => smtp.close()));

    const tenant = await bursar.tenant();
    for (const [member, roles] of [
      ['operator', ['finance']],
      ['finance', ['finance']],
      ['viewer', []],
    ]) {
      await bursar.admin.putMember({ tenant: tenant.id, member, roles, email: `${String(member)}@example.com` });
    }
    await put(tenant, { kind: 'email' });
    const { id } = await tenant.propose(await tenant.startRun());
    await bursar.drain();
    const subject = `[${tenant.id}] refund is waiting for approval by finance (live)`;
    expect(mails).toMatchObject([
      { to: ['finance@example.com'], subject, text: expect.stringContaining(`/console/actions/${id}?`) },
    ]);
  });
});
