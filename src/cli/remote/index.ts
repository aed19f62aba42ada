// The commands that work on a running Bursar, through its HTTP API alone.
import type { Command } from 'commander';
import { addApprovalCommands } from './approvals.ts';
import { addBudgetCommands } from './budgets.ts';
import { addCallCommand } from './call.ts';
import { addEventCommands } from './events.ts';
import { EXIT_FAILED } from './failure.ts';
import { addKeyCommands } from './keys.ts';
import { addMemberCommands } from './members.ts';
import { addNotificationCommands } from './notifications.ts';
import { addPolicyCommands } from './policy.ts';
import { addRunCommands } from './runs.ts';
import { DEFAULT_URL } from './session.ts';
import { addTenantCommands } from './tenants.ts';
import { addToolCommands } from './tools.ts';

export function addRemoteCommands(program: Command): void {
  program
    .option('--url <url>', `the server (default: BURSAR_URL, or ${DEFAULT_URL})`)
    .option('--tenant <id>', "the tenant to act in (default: BURSAR_TENANT, or the key's own)")
    .option('--json', 'print JSON, for scripts')
    .addHelpText(
      'after',
      '\nThe credential comes from BURSAR_TOKEN, or else from BURSAR_ADMIN_TOKEN or the embedded database.',
    )
    .commandsGroup('Work with a running Bursar:');

  const group = (name: string, summary: string): Command =>
    program
      .command(name)
      .description(summary)
      .configureHelp({ showGlobalOptions: true })
      .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_FAILED));

  addApprovalCommands(group('approvals', 'read, approve and reject what agents propose'));
  addCallCommand(group('call', 'propose one tool call with a service key, and wait for its outcome'));
  addRunCommands(group('runs', 'list, read and cancel runs'));
  addBudgetCommands(group('budgets', 'set, raise and freeze budgets'));
  addPolicyCommands(group('policy', 'read, compare and apply policy'));
  addToolCommands(group('tools', 'see how each tool has done in each stage'));
  addEventCommands(group('events', 'follow and export the event log'));
  addTenantCommands(group('tenants', 'create and freeze tenants'));
  addMemberCommands(group('members', 'manage people and their roles'));
  addKeyCommands(group('keys', 'create and revoke keys'));
  addNotificationCommands(group('notifications', 'notify a webhook, Slack or email'));
}
