#!/usr/bin/env node
import { createRequire } from 'node:module';
import path from 'node:path';
import { Command, Option } from 'commander';
import { createBursar } from '../runtime/create-bursar.ts';
import { DEFAULT_DATA_DIR, migrateDatabase } from '../runtime/open.ts';
import { closeOnSignal, fail, listen } from './lifecycle.ts';
import { loadConfig, optionsFrom, readEnvironment } from './settings.ts';

interface Flags {
  config?: string;
  worker?: boolean;
}

async function serve(flags: Flags): Promise<void> {
  const environment = readEnvironment();
  const options = optionsFrom(environment);
  if (options.databaseUrl && !options.adminToken) {
    throw new Error('BURSAR_ADMIN_TOKEN and BURSAR_SECRET are required with PostgreSQL. Try: openssl rand -hex 32');
  }
  const runtime = await createBursar({ ...options, config: await loadConfig(flags.config), worker: flags.worker });
  console.log(`Bursar is listening on ${await listen(runtime, environment)}`);
  if (!options.adminToken)
    console.log(`The admin token is in ${path.join(options.dataDir ?? DEFAULT_DATA_DIR, 'secrets.json')}`);
}

async function work(flags: Flags): Promise<void> {
  const options = optionsFrom(readEnvironment());
  if (!options.databaseUrl)
    throw new Error('A separate worker needs DATABASE_URL. With the embedded database, serve does the work.');
  const runtime = await createBursar({ ...options, config: await loadConfig(flags.config) });
  closeOnSignal(() => runtime.close());
  console.log('Bursar is working.');
}

async function migrate(flags: Flags): Promise<void> {
  const applied = await migrateDatabase({ ...optionsFrom(readEnvironment()), config: await loadConfig(flags.config) });
  console.log(`The database is up to date. Migrations applied: ${applied}.`);
}

// Loaded only here: the Agents SDK installs signal handlers when it is imported.
const demo = async (): Promise<void> => (await import('./demo.ts')).demo(readEnvironment());

const { version, description } = createRequire(import.meta.url)('../../package.json') as {
  version: string;
  description: string;
};
const config = new Option(
  '-c, --config <file>',
  'the module with your tools and agents (default: bursar.config.ts, if present)',
);

const program = new Command('bursar').description(description).version(version);
program
  .command('serve')
  .description('serve the API and the console, and do background work')
  .addOption(config)
  .option('--no-worker', 'leave background work to `bursar worker`')
  .action(serve);
program.command('worker').description('do background work only').addOption(config).action(work);
program.command('migrate').description('bring the database up to date, and exit').addOption(config).action(migrate);
program.command('demo').description('run the support agent on made-up tickets, and print a sign-in link').action(demo);
await program.parseAsync().catch(fail);
