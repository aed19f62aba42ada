// How much of a budget is used.
import { Text } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { type Budget, bursar } from '../../api/client.ts';
import { formatMoment } from '../../format/time.ts';
import { PagedList } from '../../ui/paged-list.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { Tag } from '../parts/page.tsx';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { barPercent, formatAmount, formatWithUnit, sum } from '../parts/quantity.ts';
import { type Balance, useList } from '../queries.ts';

const CAUTION_PERCENT = 80;

export const WINDOW_NAMES: Record<Budget['window'], string> = {
  hour: 'Per hour',
  day: 'Per day',
  week: 'Per week',
  month: 'Per month',
  total: 'In total',
};

/** With the raises that apply to everyone. */
export const raisedLimit = ({ limit, raises }: Budget): bigint =>
  sum([limit, ...raises.filter(({ value }) => value === null).map(({ amount }) => amount)]);

export function BudgetTags({ budget }: { budget: Budget }): ReactNode {
  return (
    <>
      {budget.frozen && <Tag color="red">Frozen</Tag>}
      {budget.raises.length > 0 && <Tag color="blue">Raised</Tag>}
      {budget.mode === 'observe' && <Tag color="violet">Observed, not enforced</Tag>}
      {budget.inherited && <Tag>Inherited</Tag>}
    </>
  );
}

export function BudgetScope({ budget: { window, match, each, resets_at } }: { budget: Budget }): ReactNode {
  const labels = Object.entries(match).map(([name, value]) => `${name} is ${value}`);
  const calls = labels.length === 0 ? 'all calls' : `calls where ${labels.join(' and ')}`;
  return (
    <>
      <SafeText>{`${WINDOW_NAMES[window]}${each === null ? '' : ` for each ${each}`}, on ${calls}`}</SafeText>
      {resets_at === null ? <span>Never resets</span> : <Moment verb="Resets" at={resets_at} />}
    </>
  );
}

export function Moment({ verb, at }: { verb: string; at: string }): ReactNode {
  return (
    <time dateTime={at} title={formatMoment(at)}>
      {verb} {new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' })}
    </time>
  );
}

interface MeterProps {
  label: string;
  unit: Budget['unit'];
  use: Pick<Balance, 'settled' | 'reserved'>;
  limit: bigint;
}

function Meter({ label, unit, use, limit }: MeterProps): ReactNode {
  const [settled, reserved] = [fromQuantity(use.settled), fromQuantity(use.reserved)];
  const left = limit - settled - reserved;
  const percent = barPercent(settled + reserved, limit);
  const rest = left < 0n ? `${formatAmount(unit, -left)} over` : `${formatAmount(unit, left)} left`;
  return (
    <div className="m-meter" data-tone={left <= 0n ? 'bad' : percent >= CAUTION_PERCENT ? 'caution' : undefined}>
      <div className="m-spread">
        <span>
          <span className="amount">{formatAmount(unit, settled)}</span> settled
          {reserved > 0n && ` + ${formatAmount(unit, reserved)} reserved`} of {formatWithUnit(unit, limit)}
        </span>
        <Text color="gray">{rest}</Text>
      </div>
      <meter className="m-unseen" aria-label={label} max={100} value={percent} aria-valuetext={rest} />
      <div className="m-bar">
        <div style={{ width: `${percent}%` }} className="m-reserved" />
        <div style={{ width: `${barPercent(settled, limit)}%` }} />
      </div>
    </div>
  );
}

/** The limit of an `each` budget is not for its total, so that gets no meter. */
export function BudgetUse({ budget }: { budget: Budget }): ReactNode {
  const { name, unit, each, settled, reserved } = budget;
  if (each === null) return <Meter label={name} unit={unit} use={budget} limit={raisedLimit(budget)} />;
  return (
    <div>
      <span className="amount">{formatWithUnit(unit, raisedLimit(budget))}</span> each. Together,{' '}
      {formatAmount(unit, fromQuantity(settled))} settled and {formatAmount(unit, fromQuantity(reserved))} reserved.
    </div>
  );
}

export function Allowances({ budget: { name, unit, each } }: { budget: Budget }): ReactNode {
  const balances = useList(
    ['balances', name, unit, each],
    (paging) => bursar.listBalances({ name, ...paging }),
    ({ value }) => value ?? '',
  );
  return (
    <div className="m-nested">
      <PagedList query={balances} empty="Nothing has been used in this window.">
        {(balance) => {
          const label = balance.value ?? `Calls with no ${each}`;
          return (
            <>
              <Text weight="medium">
                <SafeText>{label}</SafeText>
              </Text>
              <Meter label={label} unit={unit} use={balance} limit={fromQuantity(balance.limit)} />
            </>
          );
        }}
      </PagedList>
    </div>
  );
}
