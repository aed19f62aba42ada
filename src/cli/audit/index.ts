// The commands that check and trim the records. Each imports what it needs when it runs.
import { type Command, Option } from 'commander';
import { EXIT_FAILED } from '../remote/failure.ts';
import { remote } from '../remote/session.ts';
import { offline } from './outcome.ts';

export function addAuditCommands(program: Command): void {
  const command = (name: string, summary: string): Command =>
    program
      .command(name)
      .helpGroup('Check and trim the records:')
      .description(summary)
      .configureHelp({ showGlobalOptions: true })
      .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_FAILED));
  const checkpoints = new Option('--checkpoints <file>', 'what `bursar audit checkpoint` has printed');

  const audit = command('audit', 'take checkpoints of the event log, and verify an export');
  audit
    .command('checkpoint')
    .description("print the head of a tenant's chain, to keep outside the database")
    .addOption(new Option('--all', "every tenant's and the platform's, with the admin token").conflicts('platform'))
    .option('--platform', "the platform's")
    .action(
      remote(async (session, flags: { all?: boolean }) => (await import('./chain.ts')).checkpoint(session, flags)),
    );
  audit
    .command('verify')
    .description('check an export offline, and name the first bad place')
    .argument('<export>', 'a file from `bursar events export`, or - for standard input')
    .addOption(checkpoints)
    .action(offline(async (flags, file) => (await import('./chain.ts')).verify(flags, file)));

  command('doctor', "check the database's balances, chains, payloads, privileges and durability")
    .addOption(checkpoints)
    .action(offline(async (flags) => (await import('./upkeep.ts')).doctor(flags)));
  command('prune', 'remove old history from the database for good')
    .requiredOption('--older-than <days>', 'what ended more than this many days ago')
    .option('--dry-run', 'only count what would go')
    .action(
      offline<{ olderThan: string; json?: boolean }>(async (flags) =>
        (await import('./upkeep.ts')).pruneHistory(flags),
      ),
    );
}
