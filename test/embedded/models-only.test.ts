import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { modelsOnly } from '../../src/index.ts';
import { newDatabase, scratchFolder } from '../helpers/databases.ts';
import { spawnBursar, stopProcesses } from '../helpers/processes.ts';

const dataDir = scratchFolder();

/** A user's script, which never closes anything. `spend` answers "ok", or the budget that refused it. */
function script(options, body, env) {
  const main = path.join(scratchFolder(), 'agent.mjs');
  const source = `
    import { modelsOnly } from '${pathToFileURL('dist/index.js').href}';
    const { bursar, limits } = modelsOnly(${JSON.stringify(options)});
    const run = await bursar.startRun({ agent: 'script', limits });
    const spend = ({ id: run_id }, usd) =>
      bursar.reserve({ run_id, usd, idempotency_key: crypto.randomUUID() }).then(
        ({ id }) => bursar.settle({ reservation_id: id, usd }).then(() => 'ok'),
        (error) => error.problem.budget ?? error.message,
      );
    ${body}`;
  fs.writeFileSync(main, source);
  return spawnBursar([], { main, dataDir, env });
}

const outcome = async ({ exited, output }) => [await exited, output()];

describe('modelsOnly', () => {
  // Copies spare the test the seconds that a first use takes.
  beforeAll(async () => {
    fs.mkdirSync(path.join(dataDir, 'local'));
    for (const slot of ['1', '2']) fs.renameSync((await newDatabase()).dataDir, path.join(dataDir, 'local', slot));
  });
  afterEach(stopProcesses);

  test('caps a run and its children by the named limit alone, prints nothing, and lets the script end', async () => {
    const body = `
      const child = await bursar.startRun({ agent: 'child', parent_id: run.id });
      const answers = new Set();
      for (let call = 0; call < 20; call++) answers.add(await spend(child, '50'));
      console.log(...answers, await spend(child, '0.01'), await spend(run, '0.01'));
      console.log(...[run, child].map(({ limits }) => Object.values(limits).filter((limit) => limit !== null).length));
      console.log(await spend(await bursar.startRun({ agent: 'next', limits }), '1000'));
      process.exitCode = 7;`;
    const started = script({ usd: '1000' }, body, { DATABASE_URL: 'not a database' });
    expect(await outcome(started)).toEqual([7, 'ok run.usd run.usd\n1 0\nok\n']);
  });

  test('serves two processes at once, and keeps what a killed one spent', async () => {
    const first = script({ usd: '1' }, `console.log(await spend(run, '0.6'), run.id); process.stdin.resume();`);
    const [, runId] = await first.printed(/ok (\S+)\n/);
    const second = script({ usd: '1' }, `console.log(await spend(run, '0.6'), await spend(run, '0.6'));`);
    expect(await outcome(second)).toEqual([0, 'ok run.usd\n']);
    await first.stop('SIGKILL');
    const third = script({ usd: '1' }, `console.log(await spend({ id: '${runId}' }, '0.6'));`);
    expect(await outcome(third)).toEqual([0, 'run.usd\n']);
  });

  test('names a data folder that it cannot use', async () => {
    const file = path.join(scratchFolder(), 'file');
    fs.writeFileSync(file, '');
    const { bursar } = modelsOnly({ usd: '1', dataDir: file });
    await expect(bursar.startRun({ agent: 'script' })).rejects.toThrow(`cannot open its database in ${file}`);
  });

  test.each([
    [undefined, 'name at least one limit'],
    [{ usd: undefined }, 'name at least one limit'],
    [{ usd: 0.5 }, 'usd: must be dollars as a decimal string'],
    [{ usd: '$1' }, 'usd: must be dollars as a decimal string'],
    [{ usd: '1', modelCalls: 3 }, 'modelCalls: is not a known field'],
    [{ usd: '1', prices: { mine: { input: '1' } } }, 'prices.mine.output'],
  ])('refuses %j at once', (options, message) => {
    expect(() => modelsOnly(options)).toThrow(message);
  });
});
