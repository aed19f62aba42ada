import type { ReactNode } from 'react';
import type { Budget, Overview } from '../../api/client.ts';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { formatCount } from '../../../../src/format/money.ts';
import { formatDuration } from '../../format/time.ts';
import { useViewer } from '../../session/identity.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { Loaded } from '../../ui/loaded.tsx';
import { Allowances, BudgetScope, BudgetTags, BudgetUse, raisedLimit } from '../budgets/budget-use.tsx';
import { Item, ManagePage } from '../parts/page.tsx';
import { PeriodChoice, usePeriodDays } from '../parts/period.tsx';
import { counted, formatAmount, formatSpend, sum } from '../parts/quantity.ts';
import { type Total, Totals } from '../parts/totals.tsx';
import { useBudgets, useOverview } from '../queries.ts';
import { ColumnChart } from './column-chart.tsx';
import { DailySpend, dailyBudgetOf } from './daily-spend.tsx';
import { Denials, SpendBy } from './rankings.tsx';

const formatSeconds = (seconds: number): string => (seconds < 60 ? `${seconds} s` : formatDuration(seconds * 1000));

function totalsOf({ days, denials, approvals }: Overview, daily?: Budget): Total[] {
  const allowed =
    daily && `of ${formatAmount('usd', raisedLimit(daily))}${daily.raises.length > 0 ? ', with a raise' : ''}`;
  return [
    ['Spent', formatSpend(sum(days.map(({ usd }) => usd))), `in ${counted(days.length, 'day')}`],
    ['Today', formatSpend(fromQuantity(days.at(-1)?.usd ?? '0')), allowed ?? 'so far'],
    ['Denials', formatCount(denials.reduce((total, { count }) => total + count, 0)), counted(denials.length, 'cause')],
    [
      'Time to approve',
      approvals.mean_seconds === null ? '–' : formatSeconds(approvals.mean_seconds),
      `average of ${counted(approvals.count, 'approval')}`,
    ],
  ];
}

function AgentBudgets({ budgets }: { budgets: Budget[] }): ReactNode {
  const ofAgents = budgets.filter(({ match, each }) => 'agent' in match || each === 'agent');
  if (ofAgents.length === 0) return null;
  return (
    <Panel title="Agents against their budgets" hint="In each budget’s current window, whatever the period above.">
      <ul className="rows">
        {ofAgents.map((budget) => (
          <li key={budget.name}>
            <Item name={budget.name} tags={<BudgetTags budget={budget} />} meta={<BudgetScope budget={budget} />}>
              {budget.each === 'agent' ? <Allowances budget={budget} /> : <BudgetUse budget={budget} />}
            </Item>
          </li>
        ))}
      </ul>
    </Panel>
  );
}

function TimeToApprove({ approvals: { count, buckets } }: { approvals: Overview['approvals'] }): ReactNode {
  const columns = buckets.map((bucket) => ({
    key: String(bucket.up_to_seconds),
    label: formatSeconds(bucket.up_to_seconds),
    height: bucket.count,
    figure: counted(bucket.count, 'approval'),
  }));
  return (
    <Panel title="Time to approve" hint="Approvals that took up to each time.">
      {count === 0 ? (
        <Muted>Nobody approved anything in this period.</Muted>
      ) : (
        <ColumnChart title="Approvals by how long they took" columns={columns} />
      )}
    </Panel>
  );
}

function Report({ overview, budgets }: { overview: Overview; budgets: Budget[] }): ReactNode {
  const daily = dailyBudgetOf(budgets);
  return (
    <div className="m-stack">
      <Totals totals={totalsOf(overview, daily)} />
      <DailySpend days={overview.days} budget={daily} />
      <div className="m-panels">
        <SpendBy noun="agent" spend={overview.agents} />
        <SpendBy noun="model" spend={overview.models} />
        <SpendBy noun="tool" spend={overview.tools} />
      </div>
      <AgentBudgets budgets={budgets} />
      <div className="m-panels">
        <Denials denials={overview.denials} />
        <TimeToApprove approvals={overview.approvals} />
      </div>
    </div>
  );
}

export function OverviewPage(): ReactNode {
  const days = usePeriodDays();
  const [overview, budgets] = [useOverview(days), useBudgets()];
  const data = overview.data && budgets.data && { overview: overview.data, budgets: budgets.data };
  return (
    <ManagePage
      title="Overview"
      hint={`Settled costs, by the day in ${useViewer().time_zone}. Totals above $1 are rounded to the cent.`}
      control={<PeriodChoice />}
    >
      <Loaded query={{ data, error: overview.error ?? budgets.error }}>{(report) => <Report {...report} />}</Loaded>
    </ManagePage>
  );
}
