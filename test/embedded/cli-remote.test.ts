import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { promisify } from 'node:util';
import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { useBursar } from '../helpers/bursar.ts';
import { scratchFolder, unique } from '../helpers/databases.ts';
import { spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { freePort } from '../helpers/programs.ts';
import { ADMIN_TOKEN, POLICY, refusal, withRefund } from '../helpers/tenants.ts';

const MAIN = path.resolve('dist/cli/main.js');
const TRICKS = 'a\u001b[2J\u009b\u202e\u{e0041}b';
const ESCAPED_TRICKS = String.raw`a\u001b[2J\u009b\u202e\udb40\udc41b`;
const HIDDEN = /(?!\n)\p{Other}/u;
const hasScript = process.platform === 'linux' && spawnSync('script', ['--version']).status === 0;

const bursar = useBursar({ allowPrivateWebhooks: true });
afterEach(stopProcesses);

const envOf = (tenant, holder) => ({
  BURSAR_URL: bursar.url,
  ...(holder ? { BURSAR_TOKEN: tenant.tokens[holder] } : { BURSAR_TENANT: tenant?.id }),
});

/** Runs the command to its end. The words of `line` are followed by `rest`, which may hold spaces. */
function cliWith(env, cwd = scratchFolder()) {
  const cli = async (line, ...rest) => {
    const { child, exited } = spawnBursar([...line.split(' '), ...rest], { env, cwd });
    const printed = { stdout: '', stderr: '' };
    for (const name of Object.keys(printed)) child[name].on('data', (text) => (printed[name] += text));
    return { code: await exited, ...printed };
  };
  cli.json = async (line, ...rest) => {
    const { code, stdout, stderr } = await cli(`--json ${line}`, ...rest);
    if (code !== 0) throw new Error(stderr);
    return JSON.parse(stdout);
  };
  cli.path = (name) => path.join(cwd, name);
  cli.save = (name, content) => fs.writeFileSync(cli.path(name), content);
  return cli;
}

const cliOf = (tenant, holder) => cliWith(envOf(tenant, holder));
const failure = (text) => ({ code: 2, stdout: '', stderr: expect.stringContaining(text) });
const jsonLines = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

async function listenOnLoopback(handle) {
  const server = http.createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Stands before the server. `meddle` sees each request first, and returns true if it has dealt with it. */
const proxy = (meddle) =>
  listenOnLoopback(async (request, response) => {
    if (await meddle(request, response)) return;
    const { method, headers } = request;
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request.pipe(http.request(bursar.url + request.url, { method, headers }, relay));
  });

describe('connecting', () => {
  test('says what is missing or wrong', async () => {
    const tenant = await bursar.tenant();
    const closed = `http://127.0.0.1:${await freePort()}`;
    expect(await cliWith({ ...envOf(), BURSAR_ADMIN_TOKEN: '' })('runs list')).toEqual(failure('Set BURSAR_TOKEN'));
    expect(await cliOf()('budgets list')).toEqual(failure('Name one with --tenant'));
    expect(await cliOf(tenant)('budgets list --url localhost:1')).toEqual(failure('take an address such as'));
    expect(await cliOf(tenant)(`budgets list --url ${closed}`)).toEqual(failure('Check that it is running'));
    expect(await cliOf()(`budgets list --default --tenant ${tenant.id}`)).toEqual(failure('cannot go with --tenant'));
    expect((await cliOf()(`migrate --url ${closed}`)).stderr).toContain('migrate does not take --url');
  });

  test('a refusal is a sentence, or a problem for a script', async () => {
    const cli = cliOf(await bursar.tenant(), 'viewer');
    expect(await cli('keys list')).toEqual(failure('bursar: This call needs the admin token or a member'));
    expect(JSON.parse((await cli('keys list --json')).stderr)).toMatchObject({ code: 'forbidden', status: 403 });
  });
});

test('tenants, members and keys', async () => {
  const id = unique('tenant');
  const cli = cliOf({ id });
  await cli.json(`tenants create ${id} --time-zone Europe/Amsterdam`);
  await cli.json('members set approver --roles finance,admin');
  expect(await cli.json('members set approver --email approver@example.com')).toEqual({
    id: 'approver',
    roles: ['finance', 'admin'],
    email: 'approver@example.com',
  });
  const [, linkToken] = (await cli('members link approver')).stdout.trim().split(`${bursar.url}/console/sign-in#`);
  expect(await bursar.as(linkToken).signIn()).toHaveProperty('token');

  const member = bursar.as((await cli('keys create member approver --name', `${TRICKS}\nrow`)).stdout.trim());
  expect((await member.whoAmI()).member).toBe('approver');
  expect((await cli('keys list')).stdout).toContain(`approver  ${ESCAPED_TRICKS}\\nrow`);
  await cli.json(`tenants freeze ${id} --reason leak`);
  expect((await cli('tenants list')).stdout).toMatch(new RegExp(`${id} +Europe/Amsterdam +\\$0.00 +\\$0.00 +leak`));
  await cli.json(`tenants unfreeze ${id} --reason fixed`);
  expect((await member.whoAmI()).frozen).toBeNull();
  await cli.json(`keys revoke ${(await member.listKeys()).items[0].id}`);
  expect((await refusal(member.whoAmI())).code).toBe('unauthenticated');
  await cli.json('members remove approver');
  expect(await cli.json('members list')).toEqual([]);

  const platform = await cli.json('keys create platform');
  await cli.json(`keys revoke ${platform.id} --platform`);
  expect((await refusal(bursar.as(platform.token, id).whoAmI())).code).toBe('unauthenticated');
});

test('a budget keeps what a change leaves out', async () => {
  const tenant = await bursar.tenant();
  const cli = cliOf(tenant, 'owner');
  const terms = '--unit tokens --window week --match agent=a=b --each user --mode observe --thresholds 10,90';
  const created = await cli.json(`budgets set team --limit 1000 ${terms}`);
  expect(created).toMatchObject({ limit: 1000, match: { agent: 'a=b' }, each: 'user', thresholds: [10, 90] });
  expect(await cli.json('budgets set team --limit 2000')).toEqual({ ...created, limit: 2000 });
  expect(await cli.json('budgets set team --no-match --no-each')).toMatchObject({ limit: 2000, match: {}, each: null });
  expect(await cli('budgets set team --unit usd')).toEqual(failure('needs a new --limit'));
  expect(await cli('budgets set team --limit 1.500')).toEqual(failure('limit: must be a whole number'));
  expect(await cli('budgets set dayly --limit 5')).toEqual(failure('is a new budget'));
  expect((await cli('budgets raise team 500 --for 2h --reason launch')).stdout).toContain(
    '+500 until 2027-03-01T14:00:00Z',
  );
  expect((await cli('budgets freeze team --reason loop')).stdout).toContain('FROZEN: loop');
  await cli.json('budgets unfreeze team --reason fixed');
  await cli.json('budgets delete team');
  expect(await tenant.budget('team')).toBeUndefined();

  await cliOf().json('budgets set shared --default --limit 999999999999.00000001 --window month');
  expect((await cli('budgets list')).stdout).toMatch(/shared +\$999,999,999,999\.00000001 +month.*inherited/);
  await cliOf().json('budgets delete shared --default');
  expect(await tenant.budget('shared')).toBeUndefined();
});

describe('policy', () => {
  test('is compared by meaning, applied once, and shown so that it reads back the same', async () => {
    const tenant = await bursar.tenant();
    const cli = cliOf(tenant, 'owner');
    cli.save('same.json', JSON.stringify({ prices: POLICY.prices, tools: POLICY.tools }, null, '\t'));
    expect(await cli('policy diff same.json')).toMatchObject({ code: 0, stdout: 'No difference from version 2.\n' });

    const wanted = withRefund({ role: 'support', schema: { ...POLICY.tools.refund.schema, description: TRICKS } });
    cli.save('new.yaml', `\ufeff# Reviewed\n${stringify(wanted)}`.replaceAll('\n', '\r\n'));
    const change = /- +role: finance\n\+ +role: support/;
    expect(await cli('policy diff new.yaml')).toMatchObject({ code: 1, stdout: expect.stringMatching(change) });
    expect(await cli('policy apply new.yaml')).toMatchObject({ code: 0, stdout: expect.stringMatching(change) });
    expect(await cli.json('policy apply new.yaml')).toEqual({ version: 3, changed: false, diff: '' });
    const { stdout } = await cli('policy show');
    expect([parse(stdout), HIDDEN.test(stdout)]).toEqual([wanted, false]);
    expect(await cli.json('policy show 2')).toEqual(POLICY);
    expect((await cli.json('policy versions')).map(({ version }) => version)).toEqual([3, 2, 1]);
  });

  test('does not overwrite a change made while it was being applied', async () => {
    const tenant = await bursar.tenant();
    const url = await proxy(async ({ method }) => {
      if (method === 'PUT') await tenant.putPolicy(POLICY);
    });
    const cli = cliOf(tenant);
    cli.save('policy.yaml', '{}');
    expect(await cli(`policy apply policy.yaml --url ${url}`)).toEqual(failure('has changed since version 2'));
  });

  test('of the platform takes anchors and merges', async () => {
    const cli = cliOf();
    cli.save('policy.yaml', 'tools:\n  wire: &denied {decision: deny}\n  drop: {<<: *denied, credits: 1}\n');
    const { version } = await cli.json('policy apply policy.yaml --default');
    expect((await cli.json('policy show --default')).tools.drop).toEqual({ decision: 'deny', credits: 1 });
    expect((await cli.json('policy versions --default'))[0]).toMatchObject({ version, author: 'admin' });
  });

  test('with a mistake is reported by file and line, and changes nothing', async () => {
    const tenant = await bursar.tenant();
    const cli = cliOf(tenant);
    for (const [content, message] of [
      ['# nothing yet\n', ': holds no policy'],
      [Buffer.from('\ufefftools: {}', 'utf16le'), ': is not UTF-8 text'],
      ['tools: {}\ntools: {}\n', ':2: Map keys must be unique'],
      ['{}\n---\ntools: {}\n', ':2: a second document'],
      ['# Limits\rlimits:\r  usd:\r', ':3: the value is missing'],
      ['limits:\n  tokens: .inf\n', ':2: .inf is not a number'],
      ['limits:\n  tokens: 50.000\n', ':2: 50.000 is ambiguous'],
      ['limits: {tokens: 50,000}\n', ':1: "0" has no value'],
      ['tools: {}\ntenant: other\n', ':2: tenant: is not a known field'],
      ['prices:\n  gpt-4.1:\n    input: "1"\n    output: 5\n', ':4: prices.gpt-4.1.output: must be dollars'],
      ['caps:\n  - above_percent: 1\n    budget: none\n    max_steps: 1\n', ':3: caps.0.budget: must name a budget'],
    ]) {
      cli.save('policy.yaml', content);
      expect(await cli('policy apply policy.yaml')).toEqual(failure(`bursar: policy.yaml${String(message)}`));
    }
    expect(await tenant.owner.getPolicy()).toMatchObject({ version: 2, policy: POLICY });
  });
});

test('the tool report shows each stage, and an approver is told when nothing will run', async () => {
  const tenant = await bursar.tenant({ policy: withRefund({ live_for: ['admin'] }) });
  const run = await tenant.startRun();
  const { id, hash } = await tenant.propose(run);
  await tenant.propose(run).catch(() => {});
  const cli = cliOf(tenant, 'finance');
  expect((await cli(`approvals approve ${id} --hash ${hash}`)).stdout).toContain('will not run');
  const { stdout } = await cli('tools report --days 7');
  expect(stdout).toMatch(/refund +approve +live for admin, and propose only for others +runs outside Bursar/);
  expect(stdout).toMatch(/refund +propose_only +1 +1 +1 +0[^]*refund +propose_only +duplicate_action +1/);
});

describe('approvals', () => {
  test('are shown whole, with the model kept apart and its tricks marked', async () => {
    const schema = { type: 'object', properties: { ...POLICY.tools.refund.schema.properties, currency: {}, body: {} } };
    const tenant = await bursar.tenant({ policy: withRefund({ stage: 'mock', schema }) });
    const args = { currency: 'JPY', reason: TRICKS, body: `${'long '.repeat(500)}end\nFACTS, forged` };
    const action = await tenant.propose(await tenant.startRun(), args, { facts: { paid: 'twice' } });
    const cli = cliOf(tenant, 'finance');
    expect((await cli('approvals list')).stdout).toMatch(/refund \(MOCK\) +1,000 JPY +pending/);
    const { stdout } = await cli(`approvals show ${action.id}`);
    for (const part of [ESCAPED_TRICKS, `${'long '.repeat(500)}end`, '1,000 JPY', 'MOCK', 'WARNING', action.hash]) {
      expect(stdout).toContain(part);
    }
    expect(stdout.match(/^FACTS.*\n.*/gm)).toEqual([
      expect.stringMatching(/not written by the model.\n\| paid: twice/),
    ]);
    const json = (await cli(`approvals show ${action.id} --json`)).stdout;
    expect([JSON.parse(json).arguments, HIDDEN.test(stdout + json)]).toEqual([action.arguments, false]);
  });

  test('need the hash in a script', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const [first, second] = [await tenant.propose(run), await tenant.propose(run, { payment_id: 'pay_2' })];
    const cli = cliOf(tenant, 'finance');
    expect(await cli(`approvals approve ${first.id}`)).toEqual(failure('needs --hash'));
    expect(await cli(`approvals approve ${first.id} --hash ${second.hash}`)).toEqual(failure('The hash is not that'));
    expect((await cli.json(`approvals approve ${first.id} --hash ${first.hash}`)).state).toBe('approved');
    expect(await cli.json(`approvals reject ${second.id} --note late`)).toMatchObject({
      state: 'rejected',
      note: 'late',
    });
  });

  test.runIf(hasScript).each([
    ['y\n', 0, 'approved'],
    ['\n', 1, 'pending'],
  ])('are shown on a terminal, which answers %j', async (answer, code, state) => {
    const tenant = await bursar.tenant();
    const action = await tenant.propose(await tenant.startRun());
    const env = { PATH: process.env.PATH, NODE: process.execPath, MAIN, ...envOf(tenant, 'finance') };
    const terminal = spawn('script', ['-qec', `"$NODE" "$MAIN" approvals approve ${action.id}`, '/dev/null'], { env });
    onTestFinished(() => void terminal.kill());
    let screen = '';
    terminal.stdout.on('data', (text) => (screen += text));
    await expect.poll(() => screen).toMatch(/arrived broken[^]*10\.00 USD[^]*\[y\/N\]/);
    terminal.stdin.write(answer);
    expect([(await once(terminal, 'close'))[0], (await tenant.action(action)).state]).toEqual([code, state]);
  });
});

test('runs are listed, shown and canceled', async () => {
  const tenant = await bursar.tenant();
  const run = await tenant.startRun({ labels: { ticket: TRICKS } });
  const child = await tenant.service.startRun({ agent: 'helper', parent_id: run.id });
  const action = await tenant.propose(run);
  const cli = cliOf(tenant, 'operator');
  expect((await cli('runs list --limit 1')).stderr).toContain('These are the newest 1');
  expect(await cli.json('runs list --agent helper')).toMatchObject([{ id: child.id }]);
  const { stdout } = await cli(`runs show ${run.id}`);
  for (const part of [`ticket=${ESCAPED_TRICKS}`, '$0.25', child.id, action.id]) expect(stdout).toContain(part);
  await cli.json(`runs cancel ${run.id}`);
  expect((await tenant.run(child)).status).toBe('canceled');
});

describe('events', () => {
  test('are followed through an outage, each once', async () => {
    const tenant = await bursar.tenant();
    let isDown = false;
    const url = await proxy((request) => isDown && request.socket.destroy());
    const args = `events tail -f -n 1 --type member.changed --json --url ${url}`.split(' ');
    const tail = spawnBursar(args, { env: envOf(tenant) });
    await tail.printed(/viewer/);
    isDown = true;
    await tenant.setRoles('first', []);
    await tail.printed(/does not answer/);
    await tenant.startRun();
    await tenant.setRoles('second', []);
    isDown = false;
    await tail.printed(/second.*\n/);
    expect(tail.output().match(/(?<="member":")\w+/g)).toEqual(['viewer', 'first', 'second']);
  });

  test('and lists go on past a page, and stop quietly when the reader does', async () => {
    const tenant = await bursar.tenant();
    const owner = bursar.runtime.as(tenant.tokens.owner);
    const ids = [TRICKS, ...Array.from({ length: 1100 }, (_, index) => `member-${index}`)];
    await Promise.all(ids.map((member) => owner.putMember({ tenant: tenant.id, member, roles: [] })));
    const cli = cliOf(tenant);
    expect(await cli.json('members list')).toHaveLength(ids.length + 5);

    const { stdout, stderr } = await cli('events export --progress');
    const events = jsonLines(stdout);
    expect(events.map(({ seq }) => seq)).toEqual(events.map((_, index) => index + 1));
    expect(events.map(({ data }) => data.member)).toEqual(expect.arrayContaining(ids));
    expect(stderr).toContain(`100%, ${events.length.toLocaleString('en-US')} events`);
    expect(stdout + (await cli('events tail -n all')).stdout).not.toMatch(HIDDEN);
    expect(await cli.json('events export -o log.csv --type tenant.created')).toMatchObject({ count: 1 });
    expect(fs.readFileSync(cli.path('log.csv'), 'utf8')).toMatch(/^\ufeffseq,at,.*\r\n"1",.*\r\n$/);

    const env = { PATH: process.env.PATH, BURSAR_TOKEN: ADMIN_TOKEN, ...envOf(tenant) };
    const script = 'set -o pipefail; "$0" "$1" events export | head -1';
    const piped = await promisify(execFile)('bash', ['--norc', '-c', script, process.execPath, MAIN], { env });
    expect([JSON.parse(piped.stdout).seq, piped.stderr]).toEqual([1, '']);
  });

  test.each(['fails', 'is interrupted'])('leave an earlier file alone when their export %s', async (ending) => {
    const tenant = await bursar.tenant();
    const cwd = scratchFolder();
    fs.writeFileSync(path.join(cwd, 'log.csv'), 'earlier');
    const url = await proxy(({ url: target, socket }) => {
      if (!target.includes('cursor=')) return false;
      return ending === 'fails' ? socket.destroy() : exporting.child.kill('SIGINT');
    });
    const exporting = spawnBursar(['events', 'export', '-o', 'log.csv', '--url', url], { env: envOf(tenant), cwd });
    expect(await exporting.exited).toBe(ending === 'fails' ? 2 : null);
    expect([fs.readdirSync(cwd), fs.readFileSync(path.join(cwd, 'log.csv'), 'utf8')]).toEqual([['log.csv'], 'earlier']);
  });
});

test('notifications are set, tested and logged', async () => {
  const tenant = await bursar.tenant();
  const url = await listenOnLoopback((request, response) =>
    response.writeHead(request.url === '/ok' ? 200 : 500).end(),
  );
  const cli = cliOf(tenant, 'owner');
  async function sendTest() {
    let result;
    void cli('notifications test hook').then((ended) => (result = ended));
    await expect.poll(() => bursar.drain().then(() => result)).toBeDefined();
    return result;
  }
  expect((await cli(`notifications set hook --webhook ${url}/no --topics action.failed`)).stdout).toContain('whsec_');
  expect(await sendTest()).toEqual(failure('HTTP 500'));
  const setting = spawnBursar('notifications set hook --webhook -'.split(' '), { env: envOf(tenant) });
  setting.child.stdin.end(`${url}/ok\n`);
  expect(await setting.exited).toBe(0);
  expect(await cli.json('notifications list')).toMatchObject([{ name: 'hook', topics: ['action.failed'] }]);
  expect(await sendTest()).toMatchObject({ code: 0 });
  expect((await cli('notifications log')).stdout).toMatch(/hook +test +delivered +1 .*HTTP 200/);
  await cli.json('notifications delete hook');
  expect((await tenant.owner.listDestinations()).items).toEqual([]);

  await cliOf().json('notifications set ops --default --email ops@example.com');
  expect(await cliOf().json('notifications list --default')).toMatchObject([{ to: ['ops@example.com'] }]);
  expect(await cliOf().json('notifications delete ops --default')).toEqual({ name: 'ops' });
});

test('runs start prints only the token of a run with the limits named', async () => {
  const tenant = await bursar.tenant();
  const { stdout } = await cliOf(tenant, 'service')('runs start notes --tools refund --tool-calls 200');
  const [{ id }] = (await tenant.service.listRuns()).items;
  const run = await bursar.as(stdout.trim()).getRun({ run_id: id });
  expect(run).toMatchObject({ agent: 'notes', tools: ['refund'], limits: { tool_calls: 200, usd: '0.25' } });
});
