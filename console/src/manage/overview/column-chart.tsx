import type { ReactNode } from 'react';
import { Bar, BarChart, CartesianGrid, ReferenceLine, Tooltip, XAxis, YAxis } from 'recharts';
import { Field, Fields } from '../../ui/fields.tsx';
import { Disclosure } from '../parts/page.tsx';

export interface Column {
  key: string;
  label: string;
  /** Only sizes the bar. `figure` is what people read. */
  height: number;
  figure: string;
}

interface ColumnChartProps {
  title: string;
  columns: Column[];
  /** Draws a dashed line at this height. */
  ceiling?: number;
  isDollars?: boolean;
}

const AXIS = { axisLine: false, tickLine: false, tick: { fill: 'var(--gray-11)', fontSize: 12 } };

const dollarTick = (dollars: number): string =>
  `$${dollars.toLocaleString('en-US', { minimumFractionDigits: dollars % 1 === 0 ? 0 : 2, maximumFractionDigits: 8 })}`;

function Tip({ column }: { column?: Column }): ReactNode {
  if (!column) return null;
  return (
    <output className="m-tip">
      {column.label} <span className="amount">{column.figure}</span>
    </output>
  );
}

export function ColumnChart({ title, columns, ceiling, isDollars = false }: ColumnChartProps): ReactNode {
  return (
    <>
      <BarChart responsive className="m-chart" data={columns} aria-label={title} margin={{ top: 8, right: 20 }}>
        <CartesianGrid vertical={false} stroke="var(--gray-a4)" />
        <XAxis dataKey="label" minTickGap={isDollars ? 28 : 0} {...AXIS} />
        <YAxis width="auto" allowDecimals={isDollars} tickFormatter={isDollars ? dollarTick : undefined} {...AXIS} />
        <Tooltip
          cursor={{ fill: 'var(--gray-a3)' }}
          isAnimationActive={false}
          content={({ payload }) => <Tip column={payload[0]?.payload as Column | undefined} />}
        />
        <Bar dataKey="height" fill="var(--accent-9)" radius={[3, 3, 0, 0]} maxBarSize={40} isAnimationActive={false} />
        {ceiling !== undefined && (
          <ReferenceLine y={ceiling} ifOverflow="extendDomain" stroke="var(--orange-9)" strokeDasharray="5 4" />
        )}
      </BarChart>
      <Disclosure summary="Show the figures">
        <Fields>
          {columns.map(({ key, label, figure }) => (
            <Field key={key} label={label}>
              {figure}
            </Field>
          ))}
        </Fields>
      </Disclosure>
    </>
  );
}
