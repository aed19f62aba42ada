import type { ReactNode } from 'react';
import type { Budget, Overview } from '../../api/client.ts';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { formatUsd } from '../../../../src/format/money.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { formatAmount } from '../parts/quantity.ts';
import { ColumnChart } from './column-chart.tsx';

/** A line higher than this many times the tallest bar would flatten the bars to nothing. */
const MAX_HEADROOM = 20n;

const formatDay = (day: string): string =>
  new Date(day).toLocaleDateString(undefined, { month: 'short', day: 'numeric', timeZone: 'UTC' });

/** The tightest budget that is enforced on all of a day's dollars. */
export const dailyBudgetOf = (budgets: Budget[]): Budget | undefined =>
  budgets
    .filter(({ unit, window, mode }) => unit === 'usd' && window === 'day' && mode === 'enforce')
    .filter(({ match, each }) => each === null && Object.keys(match).length === 0)
    .toSorted((a, b) => Number(fromQuantity(a.limit) - fromQuantity(b.limit)))[0];

export function DailySpend({ days, budget }: { days: Overview['days']; budget?: Budget }): ReactNode {
  const hasSpend = days.some(({ usd }) => fromQuantity(usd) > 0n);
  const isInScale =
    budget !== undefined && days.some(({ usd }) => fromQuantity(usd) * MAX_HEADROOM >= fromQuantity(budget.limit));
  const legend = budget && (
    <Muted>
      {hasSpend && isInScale && <span className="m-ceiling" />}
      <SafeText>{`Budget “${budget.name}”: ${formatAmount('usd', fromQuantity(budget.limit))} a day`}</SafeText>
      {hasSpend && !isInScale && ', far above this chart'}
    </Muted>
  );
  return (
    <Panel title="Spend by day" control={legend ?? <Muted>No daily dollar budget is enforced on all calls</Muted>}>
      {hasSpend ? (
        <ColumnChart
          title="Spend by day"
          isDollars
          ceiling={isInScale ? Number(budget.limit) : undefined}
          columns={days.map(({ day, usd }) => ({
            key: day,
            label: formatDay(day),
            height: Number(usd),
            figure: formatUsd(usd),
          }))}
        />
      ) : (
        <Muted>Nothing was spent in this period.</Muted>
      )}
    </Panel>
  );
}
