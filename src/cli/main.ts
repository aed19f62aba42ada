#!/usr/bin/env node
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { secretsFileIn } from '../runtime/data-folder.ts';
import { addAuditCommands } from './audit/index.ts';
import { fail } from './fail.ts';
import { POLICY_FILE, init } from './init.ts';
import { addRemoteCommands } from './remote/index.ts';
import { defineRunCommand } from './run/command.ts';
import { addSafekeepingCommands } from './safekeeping.ts';

interface Flags {
  config?: string;
  worker?: boolean;
}

// These commands import what they need when they run: the runtime and the server take most of a second to load.

async function serve(flags: Flags): Promise<void> {
  const { createBursar } = await import('../runtime/create-bursar.ts');
  const { findFirstTenant, readFirstPolicy } = await import('./first-tenant.ts');
  const { listen } = await import('./lifecycle.ts');
  const { loadConfig, optionsFrom, readEnvironment } = await import('./settings.ts');
  const environment = readEnvironment();
  const options = optionsFrom(environment);
  if (options.databaseUrl && !options.adminToken) {
    throw new Error('BURSAR_ADMIN_TOKEN and BURSAR_SECRET are required with PostgreSQL. Try: openssl rand -hex 32');
  }
  const policyFile = options.databaseUrl ? undefined : await readFirstPolicy();
  const runtime = await createBursar({
    ...options,
    config: await loadConfig(flags.config, environment),
    worker: flags.worker,
  });
  const firstTenant = policyFile && (await findFirstTenant(runtime, options.dataDir));
  if (policyFile) await firstTenant?.apply(policyFile);
  const url = await listen(runtime, environment);
  console.log(`Bursar is listening on ${url}`);
  if (!options.adminToken) console.log(`The admin token is in ${secretsFileIn(options.dataDir)}`);
  if (firstTenant) console.log(await firstTenant.welcome(url));
  else if (existsSync(POLICY_FILE))
    console.log(`${POLICY_FILE} is for you to apply: npx bursar policy apply ${POLICY_FILE} --tenant <id>`);
}

async function work(flags: Flags): Promise<void> {
  const { createBursar } = await import('../runtime/create-bursar.ts');
  const { attend } = await import('./lifecycle.ts');
  const { loadConfig, optionsFrom, readEnvironment } = await import('./settings.ts');
  const environment = readEnvironment();
  const options = optionsFrom(environment);
  if (!options.databaseUrl)
    throw new Error('A separate worker needs DATABASE_URL. With the embedded database, serve does the work.');
  const runtime = await createBursar({ ...options, config: await loadConfig(flags.config, environment) });
  const url = await attend(runtime, environment);
  console.log(`Bursar is working.${url ? ` Its status is at ${url}/readyz` : ''}`);
}

async function migrate(flags: Flags): Promise<void> {
  const { migrateDatabase } = await import('../runtime/open.ts');
  const { loadConfig, optionsFrom, readEnvironment } = await import('./settings.ts');
  const environment = readEnvironment();
  const applied = await migrateDatabase({
    ...optionsFrom(environment),
    config: await loadConfig(flags.config, environment),
  });
  console.log(`The database is up to date. Migrations applied: ${applied}.`);
}

async function demo(): Promise<void> {
  const { readEnvironment } = await import('./settings.ts');
  await (await import('./demo.ts')).demo(readEnvironment());
}

const { version, description } = createRequire(import.meta.url)('../../package.json') as {
  version: string;
  description: string;
};
const config = new Option(
  '-c, --config <file>',
  'the module with your tools and agents (default: bursar.config.ts, if present)',
);

const program = new Command('bursar').description(description).version(version).commandsGroup('Run Bursar:');

/** Ignoring `--url` would let `bursar migrate --url …` change another database than the one that was meant. */
function refuseRemoteFlags(command: Command): void {
  const [flag] = Object.keys(program.opts());
  if (flag) throw new Error(`${command.name()} does not take --${flag}. Its settings come from the environment.`);
}

const local = (name: string, summary: string): Command =>
  program.command(name).description(summary).hook('preAction', refuseRemoteFlags);

defineRunCommand(local('run', "cap what any program spends on OpenAI's and Anthropic's APIs"));
local('init', 'write an example config and policy in this folder').action(() => console.log(init()));
local('serve', 'serve the API and the console, and do background work')
  .addOption(config)
  .option('--no-worker', 'leave background work to `bursar worker`')
  .action(serve);
local('worker', 'do background work only').addOption(config).action(work);
local('migrate', 'bring the database up to date, and exit').addOption(config).action(migrate);
local('demo', 'run the support agent on made-up tickets, and print a sign-in link').action(demo);
addSafekeepingCommands(local, config);
addRemoteCommands(program);
addAuditCommands(program);
await program.parseAsync().catch(fail);
