import type { Command } from 'commander';
import type { Action, ActionState } from '../../api/types.ts';
import { formatMoney } from '../../format/money.ts';
import { stageName } from '../../format/stage.ts';
import { EXIT_NO } from './failure.ts';
import { limitFlag } from './flags.ts';
import { newest } from './pages.ts';
import { type Session, remote } from './session.ts';
import { readLine, warn, write } from './streams.ts';
import { type Columns, inline, moment } from './text.ts';

interface DecisionFlags {
  hash?: string;
  note?: string;
}

export const ACTION_COLUMNS: Columns<Action> = {
  ACTION: ({ id }) => id,
  TOOL: ({ tool, stage }) => `${tool} (${stageName(stage).toUpperCase()})`,
  AMOUNT: ({ money }) => money && formatMoney(money),
  STATE: ({ state }) => state,
  ROLE: ({ role }) => role,
  EXPIRES: ({ expires_at }) => moment(expires_at),
};

const describe = async (action: Action): Promise<string> => (await import('./action-text.ts')).actionText(action);

const readAction = async (session: Session, action_id: string): Promise<Action> =>
  (await session.inTenant()).bursar.getAction({ action_id });

async function listApprovals(
  session: Session,
  flags: { state: ActionState | 'any'; run?: string; limit: number },
): Promise<void> {
  const { bursar } = await session.inTenant();
  const filter = { state: flags.state === 'any' ? undefined : flags.state, run_id: flags.run };
  await session.printList(
    await newest(
      (paging) => bursar.listActions({ ...paging, ...filter, needs_person: filter.state ? undefined : true }),
      flags.limit,
    ),
    { ...ACTION_COLUMNS, SUMMARY: ({ summary }) => summary },
    flags.state === 'pending' ? 'Nothing is waiting for approval.' : 'No such actions.',
  );
}

async function showApproval(session: Session, id: string): Promise<void> {
  const action = await readAction(session, id);
  await session.print(action, await describe(action));
}

/** The hash of what the person was shown, if they agree to it. */
async function askForApproval(session: Session, id: string): Promise<string | undefined> {
  if (session.wantsJson || !process.stdin.isTTY || !process.stdout.isTTY) {
    throw new Error(
      `In a script, approve needs --hash. Read the action and its hash with: bursar approvals show ${id}`,
    );
  }
  const action = await readAction(session, id);
  if (action.state !== 'pending') throw new Error(`This action is no longer pending: its state is ${action.state}.`);
  if (action.details_deleted)
    throw new Error(`This action has ended as ${action.state}, and its details were deleted.`);
  if (action.arguments === undefined) throw new Error(`Deciding this action needs the role "${action.role}".`);
  await write(`${await describe(action)}\n\nApprove exactly this? [y/N] `);
  return /^y(es)?$/i.test(await readLine()) ? action.hash : undefined;
}

async function approve(session: Session, action_id: string, flags: DecisionFlags): Promise<void> {
  const { bursar } = await session.inTenant();
  const hash = flags.hash ?? (await askForApproval(session, action_id));
  if (hash === undefined) {
    process.exitCode = EXIT_NO;
    return warn('Not approved. It is still pending.\n');
  }
  const action = await bursar.decide({ action_id, decision: 'approve', hash, note: flags.note });
  const rest = action.state === 'pending' ? ` It still waits: ${action.approvals_needed} people must approve it.` : '';
  const caveat = action.stage === 'propose_only' ? ' It is only a proposal, and will not run.' : '';
  return session.print(action, inline(`You approved ${action_id}.${rest}${caveat}`));
}

async function reject(session: Session, action_id: string, flags: DecisionFlags): Promise<void> {
  const { bursar } = await session.inTenant();
  const hash = flags.hash ?? (await readAction(session, action_id)).hash;
  const action = await bursar.decide({ action_id, decision: 'reject', hash, note: flags.note });
  await session.print(action, inline(`You rejected ${action_id}.`));
}

export function addApprovalCommands(approvals: Command): void {
  approvals
    .command('list')
    .description('list what waits for a person, newest first')
    .option(
      '--state <state>',
      'such as approved, rejected or unknown, or "any" for all that needed a person',
      'pending',
    )
    .option('--run <id>', 'only those of this run')
    .addOption(limitFlag(200))
    .action(remote(listApprovals));
  approvals.command('show <id>').description('print everything that would be approved').action(remote(showApproval));
  approvals
    .command('approve <id>')
    .description('show an action and ask whether to approve it')
    .option('--hash <hash>', 'approve without asking, if this is its hash; a script must give it')
    .option('--note <text>', 'for the agent')
    .action(remote(approve));
  approvals
    .command('reject <id>')
    .description('reject an action')
    .option('--hash <hash>', 'only if this is its hash')
    .option('--note <text>', 'for the agent: why, or what to do instead')
    .action(remote(reject));
}
