// How each tool has done in each stage, beside what policy and its code say of it now.
import type { Input } from '../api/operations.ts';
import { Stage } from '../api/policy.ts';
import type { StageTotals, ToolReport, ToolSummary } from '../api/reports.ts';
import { codeStageOf, listedStage } from '../core/actions/stages.ts';
import type { ToolCode } from '../core/actions/tools.ts';
import { currentPolicy, settingsOf } from '../core/policy.ts';
import { lastDays } from '../core/time.ts';
import { own } from '../core/validation.ts';
import { type Total, stillUnknown, totalsSince } from '../store/daily-totals.ts';
import type { Snapshot } from '../store/reader.ts';

const NO_COUNTS = {
  proposed: 0,
  approved: 0,
  auto_approved: 0,
  rejected: 0,
  edited: 0,
  expired: 0,
  succeeded: 0,
  failed: 0,
  ever_unknown: 0,
  still_unknown: 0,
};

/** By tool, and then by stage. Either can be empty. */
function arrange(totals: Total[]): Map<string, Map<string, StageTotals>> {
  const tools = new Map<string, Map<string, StageTotals>>();
  for (const { name, amount, count } of totals) {
    const [tool = '', stage = '', measure = '', code = ''] = name.split(' ');
    const stages = tools.get(tool) ?? new Map<string, StageTotals>();
    const row = stages.get(stage) ?? { stage: (stage as Stage) || null, ...NO_COUNTS, denials: [], usd: '0' };
    tools.set(tool, stages.set(stage, row));
    if (measure === 'usd') row.usd = amount;
    else if (measure === 'denied') row.denials.push({ code, count });
    else row[measure as keyof typeof NO_COUNTS] = count;
  }
  return tools;
}

/** What policy and the log say. `withCode` completes it. */
export async function getToolReport(snapshot: Snapshot, input: Input<'getToolReport'>): Promise<ToolReport> {
  const { days, listed } = await snapshot.view((draft) => ({
    days: lastDays(input.days, settingsOf(draft).time_zone, draft.nowMs),
    listed: currentPolicy(draft).tools ?? {},
  }));
  const [first_day = '', last_day = ''] = [days[0], days.at(-1)];
  const totals = await Promise.all([totalsSince(snapshot, 'tool_stage', first_day, null), stillUnknown(snapshot)]);
  const used = arrange(totals.flat());
  const summaryOf = (name: string): ToolSummary => {
    const entry = own(listed, name);
    return {
      name,
      decision: entry?.decision ?? null,
      stage: entry?.stage ?? null,
      live_for: entry?.live_for ?? null,
      supported_stages: null,
      totals: [...Stage.options, ''].flatMap((stage) => used.get(name)?.get(stage) ?? []),
    };
  };
  const names = [...new Set([...Object.keys(listed), ...used.keys()])].filter((name) => name !== '');
  const unlisted_denials = (used.get('')?.get('')?.denials ?? []).reduce((sum, { count }) => sum + count, 0);
  return { first_day, last_day, tools: names.sort().map(summaryOf), unlisted_denials };
}

export function withCode(tool: ToolSummary, code: ToolCode | undefined): ToolSummary {
  const { decision, stage } = tool;
  return {
    ...tool,
    stage: decision && listedStage({ decision, stage: stage ?? undefined }, code?.stages),
    supported_stages: code ? Stage.options.filter((option) => code.stages.includes(codeStageOf(option))) : null,
  };
}
