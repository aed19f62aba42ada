import type { Command } from 'commander';
import type { StageTotals, ToolReport, ToolSummary } from '../../api/types.ts';
import { formatCount, formatUsd } from '../../format/money.ts';
import { audienceInWords, mismatchInWords } from '../../format/stage.ts';
import { wholeNumber } from './flags.ts';
import { type Session, remote } from './session.ts';
import { type Columns, paragraphs, table } from './text.ts';

type Row = StageTotals & { name: string };

const SETTINGS: Columns<ToolSummary> = {
  TOOL: ({ name }) => name,
  DECISION: ({ decision }) => decision ?? 'not in policy',
  STAGE: (tool) => audienceInWords(tool) ?? tool.stage,
  'CODE SUPPORTS': (tool) =>
    [tool.supported_stages?.join(', ') ?? 'runs outside Bursar', mismatchInWords(tool)].filter(Boolean).join('. '),
};

const PLACE: Columns<Row> = { TOOL: ({ name }) => name, STAGE: ({ stage }) => stage };

const TOTALS: Columns<Row> = {
  ...PLACE,
  PROPOSED: ({ proposed }) => proposed,
  DENIED: ({ denials }) => denials.reduce((sum, { count }) => sum + count, 0),
  APPROVED: ({ approved, auto_approved }) => (auto_approved ? `${approved} + ${auto_approved} by rule` : approved),
  REJECTED: ({ rejected }) => rejected,
  EDITED: ({ edited }) => edited,
  EXPIRED: ({ expired }) => expired,
  SUCCEEDED: ({ succeeded }) => succeeded,
  FAILED: ({ failed }) => failed,
  'UNKNOWN EVER/NOW': ({ ever_unknown, still_unknown }) => `${ever_unknown}/${still_unknown}`,
  COST: ({ usd }) => formatUsd(usd),
};

function reportText({ first_day, last_day, tools, unlisted_denials }: ToolReport): string {
  const rows = tools.flatMap(({ name, totals }) => totals.map((total) => ({ name, ...total })));
  const denials = rows.flatMap((row) => row.denials.map((denial) => ({ ...row, ...denial })));
  return paragraphs(
    table(tools, SETTINGS) || 'Policy lists no tools.',
    `From ${first_day} to ${last_day}\n${table(rows, TOTALS) || 'No calls.'}`,
    table(denials, { ...PLACE, 'DENIED AS': ({ code }) => code, COUNT: ({ count }) => count }),
    unlisted_denials > 0 && `Denied calls of tools that policy did not list: ${formatCount(unlisted_denials)}`,
  );
}

async function report(session: Session, { days }: { days: number }): Promise<void> {
  const found = await (await session.inTenant()).bursar.getToolReport({ days });
  await session.print(found, reportText(found));
}

export function addToolCommands(tools: Command): void {
  tools
    .command('report')
    .description("print each tool's stage, with its calls, denials, outcomes and cost")
    .option('--days <count>', 'how many days, up to 366, ending today', wholeNumber, 30)
    .action(remote(report));
}
