// `bursar run`, as the built command, with the official clients in its child and mock providers on loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { childEnvironment, upstreamsFrom } from '../../src/cli/run/environment.ts';
import { newDatabase, scratchFolder } from '../helpers/databases.ts';
import * as anthropicMock from '../helpers/mock-anthropic.ts';
import { says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { spawnBursar, stopProcesses } from '../helpers/processes.ts';

const MAIN = path.resolve('dist/cli/main.js');
const OPENAI_KEY = 'sk-mock-openai-0123456789';
const ANTHROPIC_KEY = 'sk-mock-anthropic-0123456789';
const dataDir = scratchFolder();
let openai, anthropic;

const node = (source) => [process.execPath, '--input-type=module', '-e', source];

/** `chat` and `claude` answer with the model's text, or the status of the error. */
const agent = (body) =>
  node(`
    import Anthropic from '@anthropic-ai/sdk';
    import OpenAI from 'openai';
    const messages = [{ role: 'user', content: 'Hello' }];
    const chat = (rest, options) => new OpenAI(options).chat.completions.create({ model: 'gpt-4.1', messages, ...rest })
      .then(({ choices }) => choices[0].message.content, (error) => error.status);
    const claude = () => new Anthropic().messages.stream({ model: 'claude-haiku-4-5', max_tokens: 200, messages }).finalText();
    ${body}`);

function run(flags, command, env) {
  const providers = {
    OPENAI_BASE_URL: openai.url,
    OPENAI_API_KEY: OPENAI_KEY,
    ANTHROPIC_BASE_URL: anthropic.url,
    ANTHROPIC_API_KEY: ANTHROPIC_KEY,
  };
  const args = ['run', ...flags.split(' ').filter(Boolean), '--', ...command];
  const started = spawnBursar(args, { dataDir, cwd: process.cwd(), env: { ...providers, ...env } });
  const streams = { stdout: '', stderr: '' };
  for (const name in streams) started.child[name].on('data', (chunk) => (streams[name] += chunk));
  return { ...started, ended: started.exited.then((code) => ({ code: code ?? started.child.signalCode, ...streams })) };
}

beforeAll(async () => {
  [openai, anthropic] = await Promise.all([startMockOpenAi(), anthropicMock.startMockAnthropic()]);
  openai.reply = () => says('hi');
  anthropic.reply = () => anthropicMock.says('hey');
  fs.mkdirSync(path.join(dataDir, 'local'));
  for (const slot of ['1', '2']) fs.renameSync((await newDatabase()).dataDir, path.join(dataDir, 'local', slot));
});
beforeEach(() => void (openai.requests.length = 0));
afterEach(stopProcesses);
afterAll(() => [openai, anthropic].forEach((mock) => mock.close()));

describe('bursar run', () => {
  test('caps both providers together, and reports by model on standard error', async () => {
    const body = `console.log(await claude(), await chat(), await chat(), await chat(), await chat()); process.exitCode = 3;`;
    const { code, stdout, stderr } = await run('--usd 0.0095', agent(body)).ended;
    expect([code, stdout, openai.requests.length]).toEqual([3, 'hey hi hi 402 402\n', 2]);
    expect(stderr.split('\n')).toEqual([
      'bursar: Spent $0.0071 of $0.0095.',
      '  MODEL             CALLS  TOKENS  SPENT',
      '  gpt-4.1           2      2,200   $0.0056',
      '  claude-haiku-4-5  1      1,100   $0.0015',
      expect.stringMatching(/^bursar: The limit --usd stopped 2 calls\. The budget "run.usd" has \$0.0024 left/),
      '',
    ]);
  });

  test('takes prices, shows unknown costs, and explains answers cut short and other refusals', async () => {
    const usage = { prompt_tokens: 10, completion_tokens: 256 };
    openai.replies.push(says('hi'), says('lost', { usage: undefined }), says('cut', { usage, isCutOff: true }));
    const body = `console.log(
      await chat({ model: 'house' }), await chat({ model: 'house', max_tokens: 100 }), await chat({ model: 'dear' }),
      await chat({ model: 'unlisted' }), await chat({}, { apiKey: 'from-a-dotenv-file' }));`;
    const { stdout, stderr } = await run('--usd 1 --price house=1,2 --price dear=0,3000', agent(body)).ended;
    expect([stdout, openai.requests.length]).toEqual(['hi lost cut 403 401\n', 3]);
    expect(stderr).toMatch(/Spent \$0.7692 of \$1.00. Another \$0.001\d+ is held for calls whose cost is not known/);
    expect(stderr).toMatch(/house +2 +1,100 +\$0.0012 +\$0.001\d+ held for 1 call\n/);
    expect(stderr).toContain('The limit --usd cut short the answer to 1 call.');
    expect(stderr).toMatch(/Refused 1 call. The model "unlisted" has no known price.*--price/);
    expect(stderr).toMatch(/Refused 1 call. The program sent no key, or one of its own/);
  });

  test('nests, on a second database, and a call must fit both runs', async () => {
    const inner = [
      process.execPath,
      MAIN,
      'run',
      '--usd',
      '5',
      '--',
      ...agent('console.log(await chat(), await chat())'),
    ];
    const own = { BURSAR_OPENAI_URL: openai.url, BURSAR_OPENAI_KEY: OPENAI_KEY, OPENAI_API_KEY: undefined };
    const { code, stdout, stderr } = await run('--model-calls 1', inner, own).ended;
    expect([code, stdout, openai.requests.length]).toEqual([0, 'hi 402\n', 1]);
    expect(stderr).toMatch(/Spent \$0.0028 of \$5.00\.\n[^]*Spent \$0.0028\.\n[^]*--model-calls stopped 1 call/);
  });

  test.each([
    ['settles a call that outlives the program', (answer) => answer(), /Spent \$0.0028 of \$1.00\.\n/],
    [
      'stops waiting for it at a signal',
      (_, child) => child.kill('SIGINT'),
      /Spent \$0.00 of.*\n.*\n.*held for 1 call/,
    ],
  ])('%s', async (_name, proceed, report) => {
    let answer;
    openai.replies.push(says('slow', { before: () => new Promise((resolve) => (answer = resolve)) }));
    const body = `await new OpenAI().chat.completions.create({ model: 'gpt-4.1', messages, stream: true }); process.exit(4);`;
    const started = run('--usd 1', agent(body));
    await started.printed(/Waiting to learn the cost/);
    proceed(answer, started.child);
    expect(await started.ended).toMatchObject({ code: 4, stderr: expect.stringMatching(report) });
  });

  test('refuses every call, and says why, if the database cannot open', async () => {
    const file = path.join(scratchFolder(), 'file');
    fs.writeFileSync(file, '');
    const { stdout, stderr } = await run('--usd 1', agent('console.log(await chat())'), { BURSAR_DATA_DIR: file })
      .ended;
    expect([stdout, openai.requests]).toEqual(['503\n', []]);
    expect(stderr).toMatch(/cannot open its database in .*ENOTDIR.*\nbursar: No call can pass.\n$/);
  });

  test('sends nothing for a program that gave up while the database opened, and says so', async () => {
    const source = `import http from 'node:http';
      const headers = { authorization: 'Bearer ' + process.env.OPENAI_API_KEY };
      http.request(process.env.OPENAI_BASE_URL + '/chat/completions', { method: 'POST', headers })
        .end('{"model":"gpt-4.1","messages":[]}', () => process.exit(5));`;
    const { code, stderr } = await run('--usd 1', node(source)).ended;
    expect([code, openai.requests]).toEqual([5, []]);
    expect(stderr).toMatch(/^bursar: No call was sent: the program ended while the database was opening.*\n$/);
  });

  test('passes on input, hides the keys, and exits before the database is made if no call came', async () => {
    const fresh = scratchFolder();
    const started = run('--usd 1', ['sh', '-c', 'cat; env'], { BURSAR_DATA_DIR: fresh, COPY: OPENAI_KEY });
    started.child.stdin.end('typed\n');
    const { code, stdout, stderr } = await started.ended;
    expect([code, fs.existsSync(path.join(fresh, 'local/1/data'))]).toEqual([0, false]);
    expect(stdout).toMatch(/^typed\n/);
    expect(stdout).not.toMatch(/sk-mock|BURSAR_SECRET|BURSAR_ADMIN_TOKEN/);
    expect(stderr).toMatch(/^bursar: No call passed through Bursar.*\n.*hard-coded URL.*\.env/);
  });

  test.each([
    ['SIGINT', 'trap "exit 9" INT;', 9],
    ['SIGTERM', '', 'SIGTERM'],
    ['SIGUSR2', '', 140],
  ])('passes on %s, and ends as the program did', async (signal, trap, code) => {
    const started = run('--usd 1', ['sh', '-c', `${trap} echo ready; read line`]);
    await started.printed(/ready/);
    started.child.kill(signal);
    expect(await started.ended).toMatchObject({ code });
  });

  test.runIf(process.platform === 'linux')('keeps the terminal, whose Ctrl-C arrives once', async () => {
    // Signals arrive in the order sent, so a Ctrl-C that was passed on would come before the SIGTERM.
    const source = `let count = 0; process.stdin.resume();
      process.on('SIGINT', () => count++ || process.kill(process.ppid, 'SIGTERM'));
      process.on('SIGTERM', () => { console.log('count', count, process.stdin.isTTY); process.exit(); });
      console.log('ready');`;
    const terminal = spawn(
      'script',
      ['-qec', 'exec "$NODE" "$MAIN" run --usd 1 -- "$NODE" -e "$SOURCE"', '/dev/null'],
      {
        env: { PATH: process.env.PATH, NODE: process.execPath, MAIN, SOURCE: source, BURSAR_DATA_DIR: dataDir },
      },
    );
    await once(terminal.stdout, 'readable');
    terminal.stdin.write('\x03');
    expect(await text(terminal.stdout)).toContain('count 1 true');
  });

  test.each([
    ['--usd 1', 'no-such-program', 127, 'no-such-program: command not found'],
    ['--usd 1', './README.md', 126, './README.md cannot be run: EACCES'],
    ['', 'env', 1, 'Name at least one limit'],
    ['--usd two', 'env', 1, 'usd: must be dollars'],
    ['--usd 1 --price house=1', 'env', 1, 'house-model=0.50,2'],
    ['--usd 1 --prices missing.yaml', 'env', 1, 'Cannot read the prices in missing.yaml'],
  ])('starts nothing for "%s -- %s"', async (flags, program, code, message) => {
    expect(await run(flags, [program]).ended).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) });
  });
});

describe('the variables of bursar run', () => {
  test("name the upstreams, and Bursar's own win", () => {
    const usual = {
      OPENAI_API_KEY: 'usual',
      OPENAI_BASE_URL: '',
      OPENAI_API_BASE: 'http://127.0.0.1:1/v1/',
      OPENAI_ORG_ID: 'org',
      OPENAI_PROJECT_ID: 'project',
      ANTHROPIC_AUTH_TOKEN: 'bearer',
      ANTHROPIC_BASE_URL: 'http://127.0.0.1:2/v1',
    };
    const headers = { 'openai-organization': 'org', 'openai-project': 'project' };
    expect(upstreamsFrom(usual)).toEqual({
      openai: { url: 'http://127.0.0.1:1/v1', key: 'usual', headers },
      anthropic: { url: 'http://127.0.0.1:2', key: 'bearer', headers: { authorization: 'Bearer bearer' } },
    });
    expect(upstreamsFrom({ ...usual, BURSAR_OPENAI_URL: 'http://127.0.0.1:3', BURSAR_ANTHROPIC_KEY: 'own' })).toEqual({
      openai: { url: 'http://127.0.0.1:3', key: 'usual', headers },
      anthropic: { url: 'http://127.0.0.1:2', key: 'own' },
    });
    expect(() => upstreamsFrom({ ...usual, OPENAI_BASE_URL: 'localhost:1' })).toThrow('OPENAI_BASE_URL must be a URL');
  });

  test('reach the program without secrets or their copies', () => {
    const given = {
      BURSAR_OPENAI_KEY: OPENAI_KEY,
      OPENAI_API_KEY: 'ollama',
      PROVIDER: 'ollama',
      HEADER: `Bearer ${OPENAI_KEY}`,
      BURSAR_TOKEN: 'service-key',
      ALIAS: 'service-key',
      OPENAI_ADMIN_KEY: 'admin',
      no_proxy: '.internal',
    };
    const child = childEnvironment(given, 'http://127.0.0.1:9', 'token');
    expect(Object.fromEntries(Object.entries(child).filter(([, value]) => !value.includes('/gateway/')))).toEqual({
      OPENAI_API_KEY: 'token',
      PROVIDER: 'ollama',
      HEADER: 'Bearer token',
      NO_PROXY: '.internal,127.0.0.1',
      no_proxy: '.internal,127.0.0.1',
    });
    expect(child.ANTHROPIC_BASE_URL).toBe('http://127.0.0.1:9/gateway/anthropic');
  });
});
