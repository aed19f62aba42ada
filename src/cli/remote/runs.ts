import type { Command } from 'commander';
import type { Run, RunStatus, Unit } from '../../api/types.ts';
import type { Quantity } from '../../api/values.ts';
import { formatUsd, formatQuantity } from '../../format/money.ts';
import { ACTION_COLUMNS } from './approvals.ts';
import { limitFlag, list, wholeNumber } from './flags.ts';
import { collect } from '../../client/pages.ts';
import { newest } from './pages.ts';
import { type Session, remote } from './session.ts';
import { type Columns, fields, inline, moment, pairs, paragraphs, table } from './text.ts';

const COLUMNS: Columns<Run> = {
  RUN: ({ id }) => id,
  AGENT: ({ agent }) => agent,
  USER: ({ user }) => user,
  STATUS: ({ status }) => status,
  SETTLED: ({ settled_usd }) => formatUsd(settled_usd),
  RESERVED: ({ reserved_usd }) => formatUsd(reserved_usd),
  STARTED: ({ created_at }) => moment(created_at),
};

async function listRuns(
  session: Session,
  { limit, ...filter }: { limit: number; status?: RunStatus; agent?: string; user?: string },
): Promise<void> {
  const { bursar } = await session.inTenant();
  await session.printList(
    await newest((paging) => bursar.listRuns({ ...paging, ...filter }), limit),
    COLUMNS,
    'No runs.',
  );
}

function limitsTable(run: Run): string {
  const used: Record<string, Quantity | undefined> = { ...run.settled, active_seconds: Math.round(run.active_seconds) };
  const optional = (amount: Quantity | undefined): string | undefined =>
    amount === undefined ? undefined : formatQuantity(amount);
  return table(Object.entries(run.limits), {
    UNIT: ([unit]) => unit,
    USED: ([unit]) => optional(used[unit]),
    RESERVED: ([unit]) => optional(run.reserved[unit as Unit]),
    LIMIT: ([, limit]) => optional(limit ?? undefined) ?? 'none',
  });
}

async function showRun(session: Session, run_id: string): Promise<void> {
  const { bursar } = await session.inTenant();
  const run = await bursar.getRun({ run_id });
  const [tree, actions] = await Promise.all([
    collect((paging) => bursar.listRuns({ ...paging, root_id: run.root_id ?? run_id })),
    collect((paging) => bursar.listActions({ ...paging, run_id })),
  ]);
  const children = tree.filter(({ parent_id }) => parent_id === run_id);
  const overview = fields({
    Run: run.id,
    Agent: run.agent,
    Status: run.reason === null ? run.status : `${run.status}: ${run.reason}`,
    User: run.user,
    Labels: pairs(run.labels),
    Parent: run.parent_id,
    Started: moment(run.created_at),
    Ended: moment(run.ended_at),
    "Model's answer": run.details_deleted ? 'deleted on schedule' : JSON.stringify(run.output),
  });
  await session.print(
    { ...run, children, actions },
    paragraphs(
      overview,
      limitsTable(run),
      children.length > 0 && `Child runs\n${table(children, COLUMNS)}`,
      actions.length > 0 && table(actions, ACTION_COLUMNS),
    ),
  );
}

async function cancelRun(session: Session, run_id: string): Promise<void> {
  const run = await (await session.inTenant()).bursar.cancelRun({ run_id });
  await session.print(run, inline(`The status of ${run_id} is now ${run.status}.`));
}

interface StartFlags {
  user?: string;
  tools?: string[];
  usd?: string;
  toolCalls?: number;
  activeSeconds?: number;
}

async function startRun(session: Session, agent: string, flags: StartFlags): Promise<void> {
  const { user, tools, usd, toolCalls: tool_calls, activeSeconds: active_seconds } = flags;
  const { bursar } = await session.inTenant();
  const run = await bursar.startRun({ agent, user, tools, limits: { usd, tool_calls, active_seconds } });
  await session.print(run, inline(run.token));
}

export function addRunCommands(runs: Command): void {
  runs
    .command('start <agent>')
    .description('start a run and print its token, for the gateways')
    .option('--user <id>', 'the member whom it acts for')
    .option('--tools <names>', 'the only tools that it may use', list)
    .option('--usd <dollars>', 'the most that it may spend')
    .option('--tool-calls <count>', 'the most tool calls that it may make', wholeNumber)
    .option('--active-seconds <count>', 'how long it may be active', wholeNumber)
    .action(remote(startRun));
  runs
    .command('list')
    .description('list runs, newest first')
    .option('--status <status>', 'running, suspended, succeeded, failed, canceled or expired')
    .option('--agent <name>', "only this agent's")
    .option('--user <id>', "only this member's")
    .addOption(limitFlag(50))
    .action(remote(listRuns));
  runs.command('show <id>').description('print a run with its limits, children and actions').action(remote(showRun));
  runs.command('cancel <id>').description('cancel a run and its children').action(remote(cancelRun));
}
