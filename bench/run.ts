// npm run bench run: how long `bursar run` keeps its command waiting, against the same command alone.
// The provider is a mock on loopback that answers at once.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { says, startMockOpenAi } from '../test/helpers/mock-openai.ts';
import { median } from './load.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 7);
const BURSAR = ['dist/cli/main.js', 'run', '--usd', '2', '--', process.execPath];

const IDLE = 'console.log(performance.timeOrigin)';
const CALLING = `
  const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key } = process.env;
  const body = JSON.stringify({ model: 'gpt-4.1', messages: [{ role: 'user', content: 'Hello' }] });
  const headers = { authorization: 'Bearer ' + key, 'content-type': 'application/json' };
  const response = await fetch(url + '/chat/completions', { method: 'POST', headers, body });
  if (!(await response.json()).choices) process.exit(1);
  console.log(performance.timeOrigin, Date.now());`;

const mock = Object.assign(await startMockOpenAi(), { reply: () => says('Hello') });
const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-bench-'));
const env = { OPENAI_BASE_URL: mock.url, OPENAI_API_KEY: 'mock', BURSAR_DATA_DIR: dataDir };

async function time(prefix, source) {
  const beganMs = Date.now();
  const { stdout } = await promisify(execFile)(process.execPath, [...prefix, '--input-type=module', '-e', source], {
    env,
  });
  const [start, answer] = stdout.split(' ').map((atMs) => Math.round(Number(atMs) - beganMs));
  return { start, answer, exit: Date.now() - beganMs };
}

async function medians(rounds, ...command) {
  const times = [];
  while (times.length < rounds) times.push(await time(...command));
  const of = (moment) => median(times.map((taken) => taken[moment])) ?? '-';
  return { 'command starts, ms': of('start'), 'first answer, ms': of('answer'), 'exit, ms': of('exit') };
}

try {
  console.table({
    'first use, one call': await medians(1, BURSAR, CALLING),
    'one call': await medians(ROUNDS, BURSAR, CALLING),
    'one call, without Bursar': await medians(ROUNDS, [], CALLING),
    'no call': await medians(ROUNDS, BURSAR, IDLE),
    'no call, without Bursar': await medians(ROUNDS, [], IDLE),
  });
} finally {
  mock.close();
  fs.rmSync(dataDir, { recursive: true });
}
