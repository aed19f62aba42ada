import './tools.css';
import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { StageTotals, ToolReport, ToolSummary } from '../../api/client.ts';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { formatCount } from '../../../../src/format/money.ts';
import { audienceInWords, mismatchInWords, stageName } from '../../../../src/format/stage.ts';
import { listInWords } from '../../../../src/format/text.ts';
import { StageBadge } from '../../ui/badges.tsx';
import { Muted, Panel } from '../../ui/layout.tsx';
import { Loaded } from '../../ui/loaded.tsx';
import { Notice } from '../../ui/notice.tsx';
import { causeInWords } from '../overview/rankings.tsx';
import { ManagePage } from '../parts/page.tsx';
import { PeriodChoice, usePeriodDays } from '../parts/period.tsx';
import { counted, formatSpend } from '../parts/quantity.ts';
import { useToolReport } from '../queries.ts';

const DECISIONS = { allow: 'Needs no approval', approve: 'Needs approval', deny: 'Denied by policy' };

function Figures({ totals }: { totals: StageTotals }): ReactNode {
  const counts = {
    Proposed: totals.proposed,
    Denied: totals.denials.reduce((sum, { count }) => sum + count, 0),
    Approved: totals.approved + totals.auto_approved,
    Rejected: totals.rejected,
    Edited: totals.edited,
    Expired: totals.expired,
    Succeeded: totals.succeeded,
    Failed: totals.failed,
    'Ever unknown': totals.ever_unknown,
  };
  return (
    <dl className="m-figures">
      {Object.entries(counts).map(([label, count]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd className={count > 0 ? 'amount' : undefined}>{formatCount(count)}</dd>
        </div>
      ))}
      <div>
        <dt>Cost</dt>
        <dd className="amount">{formatSpend(fromQuantity(totals.usd))}</dd>
      </div>
    </dl>
  );
}

function InStage({ totals }: { totals: StageTotals }): ReactNode {
  const { stage, denials, auto_approved, still_unknown } = totals;
  const causes = denials.map(({ code, count }) => `${causeInWords(code)} (${formatCount(count)})`);
  return (
    <li className="m-stage">
      <h3>{stage === null ? 'Before a stage was chosen' : `As ${stageName(stage)}`}</h3>
      {stage !== null && <Figures totals={totals} />}
      {causes.length > 0 && <Muted>Denials: {causes.join(', ')}.</Muted>}
      {auto_approved > 0 && <Muted>A rule in policy gave {counted(auto_approved, 'approval')}.</Muted>}
      {still_unknown > 0 && (
        <Notice color="amber">
          Still unknown: {counted(still_unknown, 'outcome')}. <Link to="/attention">See what is in doubt</Link>
        </Notice>
      )}
    </li>
  );
}

function Tool({ tool }: { tool: ToolSummary }): ReactNode {
  const { name, decision, stage, supported_stages, totals } = tool;
  const settings = [
    decision === null ? 'No longer in policy' : DECISIONS[decision],
    audienceInWords(tool),
    supported_stages ? `Its code supports ${listInWords(supported_stages.map(stageName))}` : 'It runs outside Bursar',
  ];
  const mismatch = mismatchInWords(tool);
  return (
    <Panel title={name} control={<StageBadge stage={stage} />}>
      <Muted>{settings.map((words) => words && `${words.charAt(0).toUpperCase()}${words.slice(1)}. `)}</Muted>
      {mismatch && <Notice color="amber">{mismatch}</Notice>}
      {totals.length === 0 ? (
        <Muted>No calls in this period.</Muted>
      ) : (
        <ul className="m-stages">
          {totals.map((inStage) => (
            <InStage key={inStage.stage} totals={inStage} />
          ))}
        </ul>
      )}
    </Panel>
  );
}

function Report({ report: { tools, unlisted_denials } }: { report: ToolReport }): ReactNode {
  return (
    <div className="m-stack">
      {tools.length === 0 && <Muted>Policy lists no tools.</Muted>}
      {tools.map((tool) => (
        <Tool key={tool.name} tool={tool} />
      ))}
      {unlisted_denials > 0 && (
        <Notice color="gray">
          Denied calls of tools that policy did not list: {formatCount(unlisted_denials)}. The audit log names them.
        </Notice>
      )}
    </div>
  );
}

export function ToolsPage(): ReactNode {
  return (
    <ManagePage
      title="Tools"
      hint="How each tool has done in each stage. An admin widens a tool by changing its stage in policy."
      control={<PeriodChoice />}
    >
      <Loaded query={useToolReport(usePeriodDays())}>{(report) => <Report report={report} />}</Loaded>
    </ManagePage>
  );
}
