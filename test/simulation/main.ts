// npm run simulate -- [commands] [--seed n] [--mutants] [--replay file]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { InvalidArgumentError, program } from 'commander';
import { MUTANTS } from './mutants.ts';
import { loadRules } from './rules.ts';
import { HISTORY_LENGTH, parseSteps, replay, simulate } from './simulate.ts';

const JITI = fileURLToPath(new URL('../../node_modules/jiti/lib/jiti-cli.mjs', import.meta.url));
const SLICE = 50 * HISTORY_LENGTH;

function wholeNumber(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}

async function startWorker() {
  // Nearly all that a command allocates dies at once, so a large young generation spares most collections.
  const execArgv = ['--max-semi-space-size=64', JITI];
  const worker = fork(fileURLToPath(new URL('worker.ts', import.meta.url)), { execArgv });
  worker.on('exit', (code) => code === 0 || program.error('A worker stopped before it had finished.'));
  await once(worker, 'message');
  return worker;
}

async function runHistories({ commands, firstSeed }) {
  const seen = new Map();
  let [started, done] = [0, 0];
  async function work() {
    const worker = await startWorker();
    while (started < commands) {
      const slice = { firstSeed: firstSeed + started / HISTORY_LENGTH, commands: Math.min(SLICE, commands - started) };
      started += slice.commands;
      worker.send(slice);
      const [report] = await once(worker, 'message');
      if (report.failure) program.error(report.failure);
      for (const [situation, count] of report.seen) seen.set(situation, (seen.get(situation) ?? 0) + count);
      done += slice.commands;
      if (done % (10 * SLICE) === 0) console.error(`${done} commands after ${process.uptime().toFixed(0)} s`);
    }
    worker.disconnect();
  }
  await Promise.all(Array.from({ length: Math.min(availableParallelism(), Math.ceil(commands / SLICE)) }, work));
  for (const situation of [...seen.keys()].sort((a, b) => a.localeCompare(b)))
    console.log(String(seen.get(situation)).padStart(9), situation);
  console.log(
    `${done} commands in ${process.uptime().toFixed(0)} s: ${seen.size} kinds of situation, and no promise broken.`,
  );
}

async function runMutants(options) {
  for (const [name, edits] of Object.entries(MUTANTS)) {
    const { failure } = simulate(await loadRules(edits), options);
    // A mutant that merely throws shows nothing about the model.
    if (failure && !failure.error.broken) throw failure.error;
    console.log(
      `${name}: ${failure ? `caught after ${failure.after}, seed ${failure.seed} (${failure.error.broken})` : 'SURVIVED'}`,
    );
    if (!failure) process.exitCode = 1;
  }
}

async function runReplay(file) {
  const steps = parseSteps(fs.readFileSync(file, 'utf8'));
  if (steps.length === 0) program.error(`${file} has no steps.`);
  const failure = replay(await loadRules(), steps);
  if (failure) program.error(`Step ${failure.steps.at(-1).number}: ${failure.error.message}`);
  console.log(`${steps.length} steps, and no promise broken.`);
}

await program
  .name('npm run simulate --')
  .argument('[commands]', 'how many commands to run', wholeNumber, 100_000)
  .option('--seed <number>', "the first history's seed", wholeNumber, 1)
  .option('--mutants', 'break each check in turn, and run until that is caught')
  .option('--replay <file>', 'run the steps that a failure printed')
  .action((commands, { seed, mutants, replay: file }) =>
    file ? runReplay(file) : (mutants ? runMutants : runHistories)({ commands, firstSeed: seed }),
  )
  .parseAsync();
