import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Run } from '../api/client.ts';
import { useDescendants, useRun } from '../api/queries.ts';
import { formatUsd } from '../../../src/format/money.ts';
import { StatusBadge } from '../ui/badges.tsx';
import { Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { SafeText } from '../ui/safe-text.tsx';

function Branch({ run, descendants }: { run: Run; descendants: Run[] }): ReactNode {
  const children = descendants.filter(({ parent_id }) => parent_id === run.id);
  return (
    <li>
      <Link to="/runs/$runId" params={{ runId: run.id }}>
        <SafeText>{run.agent}</SafeText>
        <StatusBadge status={run.status} />
        <span className="amount">{formatUsd(run.settled_usd)}</span>
      </Link>
      {children.length > 0 && (
        <ul>
          {children.map((child) => (
            <Branch key={child.id} run={child} descendants={descendants} />
          ))}
        </ul>
      )}
    </li>
  );
}

/** The whole tree that a run is in. A run on its own has none. */
export function DelegationTree({ run }: { run: Run }): ReactNode {
  const rootId = run.root_id ?? run.id;
  const root = useRun(rootId);
  const { data: descendants, error } = useDescendants(rootId);
  if (run.root_id === null && !descendants?.length && !error) return null;
  const data = root.data && descendants && { run: root.data, descendants };
  return (
    <Panel title="Delegation" hint="Each run’s cost includes the runs under it.">
      <Loaded query={{ data, error: error ?? root.error }}>
        {(tree) => (
          <ul className="tree">
            <Branch {...tree} />
          </ul>
        )}
      </Loaded>
    </Panel>
  );
}
