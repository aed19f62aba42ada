import type { ReactNode } from 'react';

export type Total = [label: string, figure: string, note: string];

export function Totals({ totals }: { totals: Total[] }): ReactNode {
  return (
    <dl className="m-totals">
      {totals.map(([label, figure, note]) => (
        <div key={label} className="panel">
          <dt>{label}</dt>
          <dd className="amount">{figure}</dd>
          <dd>{note}</dd>
        </div>
      ))}
    </dl>
  );
}
