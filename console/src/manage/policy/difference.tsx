import { useQuery } from '@tanstack/react-query';
import { structuredPatch } from 'diff';
import type { ReactNode } from 'react';
import { type Policy, bursar } from '../../api/client.ts';
import { Muted } from '../../ui/layout.tsx';
import { Loaded } from '../../ui/loaded.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { toYaml } from './policy-text.ts';

const RETRY_MS = 3000;
const CHANGES: Record<string, string> = { '+': 'added', '-': 'removed' };

/** `showsAll` keeps the lines that are far from any change. */
export function Difference({ from, to, showsAll }: { from: Policy; to: Policy; showsAll?: boolean }): ReactNode {
  const [before, after] = [toYaml(from), toYaml(to)];
  if (before === after && !showsAll) return <Muted>No difference.</Muted>;
  // Enough context to see which tool a changed line belongs to.
  const { hunks } = structuredPatch('', '', before, after, '', '', { context: showsAll ? Infinity : 12 });
  const groups = before === after ? [after.split('\n').map((line) => ` ${line}`)] : hunks.map(({ lines }) => lines);
  return (
    <div className="m-difference">
      {groups.map((lines, groupIndex) => (
        <div key={groupIndex}>
          {lines.map((line, index) => (
            <div key={index} data-change={CHANGES[line.charAt(0)]}>
              <span>{line.charAt(0)}</span>
              <SafeText>{line.slice(1)}</SafeText>
            </div>
          ))}
        </div>
      ))}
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
