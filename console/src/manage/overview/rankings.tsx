// Named bars. They are plain markup, so that long names wrap and every figure is text.
import { Text } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { Overview, ProblemCode } from '../../api/client.ts';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { formatCount } from '../../../../src/format/money.ts';
import { humanize } from '../../../../src/format/text.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { barPercent, counted, formatSpend } from '../parts/quantity.ts';

interface Rank {
  name: string;
  note?: string;
  size: bigint;
  figure: string;
}

const CAUSES: Record<string, string | undefined> = {
  budget_exceeded: 'Over budget',
  capped: 'Capped as a budget ran low',
  forbidden: 'Not permitted',
  not_priced: 'Model has no price',
  ineligible: 'Failed the tool’s own check',
  invalid_request: 'Arguments not valid',
  stage_mismatch: 'Code lacks the stage',
  self_approval: 'Approving one’s own request',
  hash_mismatch: 'Request changed after it was shown',
} satisfies Partial<Record<ProblemCode, string>>;

export const causeInWords = (code: string): string => CAUSES[code] ?? humanize(code);

function Ranking({ ranks, empty, tone }: { ranks: Rank[]; empty: string; tone?: 'caution' }): ReactNode {
  if (ranks.length === 0) return <Muted>{empty}</Muted>;
  const largest = ranks.reduce((most, { size }) => (size > most ? size : most), 0n);
  return (
    <ol className="m-ranking">
      {ranks.map(({ name, note, size, figure }) => (
        <li key={`${name} ${note}`} className="m-meter" data-tone={tone}>
          <div className="m-spread">
            <span>
              <SafeText>{name}</SafeText>{' '}
              <Text color="gray" size="1">
                {note && <SafeText>{note}</SafeText>}
              </Text>
            </span>
            <span className="amount">{figure}</span>
          </div>
          <div className="m-bar">
            <div style={{ width: `${barPercent(size, largest)}%` }} />
          </div>
        </li>
      ))}
    </ol>
  );
}

export function SpendBy({ noun, spend }: { noun: string; spend: Overview['agents'] }): ReactNode {
  const ranks = spend.map(({ name, usd, calls }) => ({
    name,
    note: counted(calls, 'call'),
    size: fromQuantity(usd),
    figure: formatSpend(fromQuantity(usd)),
  }));
  return (
    <Panel title={`Spend by ${noun}`}>
      <Ranking ranks={ranks} empty={`No ${noun} spent anything in this period.`} />
    </Panel>
  );
}

export function Denials({ denials }: { denials: Overview['denials'] }): ReactNode {
  const ranks = denials.map(({ code, budget, count }) => ({
    name: causeInWords(code),
    note: budget ?? undefined,
    size: BigInt(count),
    figure: formatCount(count),
  }));
  return (
    <Panel title="Denials by cause">
      <Ranking ranks={ranks} empty="Nothing was denied in this period." tone="caution" />
    </Panel>
  );
}
