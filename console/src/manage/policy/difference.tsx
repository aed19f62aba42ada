import { useQuery } from '@tanstack/react-query';
import { diffLines } from 'diff';
import type { ReactNode } from 'react';
import { type Policy, bursar } from '../../api/client.ts';
import { Muted } from '../../ui/layout.tsx';
import { Loaded } from '../../ui/loaded.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { policyToYaml } from './to-yaml.ts';

const RETRY_MS = 3000;
const CONTEXT_LINES = 2;

interface Line {
  sign: '+' | '-' | ' ';
  text: string;
}

const linesOf = (before: string, after: string): Line[] =>
  diffLines(before, after).flatMap(({ added, removed, value }) =>
    value
      .replace(/\n$/, '')
      .split('\n')
      .map((text): Line => ({ sign: added ? '+' : removed ? '-' : ' ', text })),
  );

/** The changes, their neighbours, and the keys that they sit under: a change must say which tool it is in. */
function relevantIndexes(lines: Line[]): Set<number> {
  const indexes = new Set<number>();
  let depth = 0;
  for (const [index, { text }] of [...lines.entries()].reverse()) {
    const indent = text.search(/\S|$/);
    const neighbours = lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1);
    const isNearChange = neighbours.some(({ sign }) => sign !== ' ');
    if (!isNearChange && indent >= depth) continue;
    indexes.add(index);
    depth = indent;
  }
  return indexes;
}

export function Difference({ from, to, showsAll }: { from: Policy; to: Policy; showsAll?: boolean }): ReactNode {
  const lines = linesOf(policyToYaml(from), policyToYaml(to));
  const shown = showsAll ? new Set(lines.keys()) : relevantIndexes(lines);
  if (shown.size === 0) return <Muted>No difference.</Muted>;
  return (
    <div className="m-difference">
      {lines.map(
        ({ sign, text }, index) =>
          shown.has(index) && (
            <div key={index} data-sign={sign} data-after-gap={(index > 0 && !shown.has(index - 1)) || undefined}>
              <span>{sign}</span>
              <SafeText>{text}</SafeText>
            </div>
          ),
      )}
    </div>
  );
}

const policyAt = async (version: number): Promise<Policy> =>
  version < 1 ? {} : (await bursar.getPolicy({ version })).policy;

export function VersionDifference({ from, to }: { from: number; to: number }): ReactNode {
  const query = useQuery({
    queryKey: ['manage', 'policies', from, to],
    queryFn: () => Promise.all([policyAt(from), policyAt(to)]),
    // A version never changes.
    staleTime: Infinity,
    refetchInterval: ({ state }) => state.error !== null && RETRY_MS,
  });
  return <Loaded query={query}>{([before, after]) => <Difference from={before} to={after} />}</Loaded>;
}
