// Runs the example against the built package and a mock model, as two processes with an approval between them.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { useBursar } from '../helpers/bursar.ts';
import { scratchFolder } from '../helpers/databases.ts';
import { calls, says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { REFUND } from '../helpers/tenants.ts';

const bursar = useBursar();

test('the AI SDK example waits for an approval, and refunds after a restart', async () => {
  const tenant = await bursar.tenant({ policy: parse(fs.readFileSync('examples/policy.yaml', 'utf8')) });
  const mock = await startMockOpenAi();
  onTestFinished(() => mock.close());
  mock.replies.push(calls(['lookup_order', { order_id: 'A-100' }]), calls(['refund', REFUND]), says('It is refunded.'));
  const env = {
    BURSAR_URL: bursar.url,
    BURSAR_TOKEN: tenant.tokens.service,
    OPENAI_BASE_URL: mock.url,
    OPENAI_API_KEY: 'mock',
  };
  const cwd = scratchFolder();
  const example = async (...args) =>
    (await promisify(execFile)(process.execPath, [path.resolve('examples/ai-sdk.mjs'), ...args], { env, cwd })).stdout;

  const waiting = await example();
  const [action] = await tenant.actions({ state: 'pending' });
  expect(waiting).toContain(`Waiting for approval in ${action.run_id}.`);
  await tenant.decide(action);
  expect(await example('--resume')).toMatch(/^Refunding pay_1 with the key \S+\nIt is refunded.\n$/);
  expect(await tenant.run({ id: action.run_id })).toMatchObject({ status: 'succeeded', settled: { model_calls: 3 } });
});

test.each(['ai', 'ai-v7'])('guarded settings keep their types with %s', async (sdk) => {
  const project = path.join(scratchFolder(), 'tsconfig.json');
  const paths = { ai: [path.resolve('node_modules', sdk, 'dist/index.d.ts')] };
  const compilerOptions = { noEmit: true, strict: true, skipLibCheck: true, module: 'nodenext', types: [], paths };
  fs.writeFileSync(
    project,
    JSON.stringify({ compilerOptions, files: [path.resolve('test/fixtures/ai-sdk-types.mts')] }),
  );
  const compiled = await promisify(execFile)('node_modules/.bin/tsc', ['-p', project]).catch((failed) => failed);
  expect([compiled.code, compiled.stdout]).toEqual([undefined, '']);
});
