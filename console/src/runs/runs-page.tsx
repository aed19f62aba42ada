import { Heading, Text } from '@radix-ui/themes';
import { Link, useNavigate, useSearch } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Run } from '../api/client.ts';
import { useRuns } from '../api/queries.ts';
import { formatUsd } from '../../../src/format/money.ts';
import { parseUsd } from '../../../src/api/amounts.ts';
import { Meta, Page, Panel } from '../ui/layout.tsx';
import { PagedList } from '../ui/paged-list.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { RunFilters, parseRunFilter } from './run-filters.tsx';
import { RunLabels, RunStatusLine } from './run-parts.tsx';
import { StartRun } from './start-run.tsx';

function RunRow({ run }: { run: Run }): ReactNode {
  return (
    <Link className="row" to="/runs/$runId" params={{ runId: run.id }}>
      <div className="row-title">
        <SafeText>{run.agent}</SafeText>
        <RunLabels run={run} />
      </div>

      <Meta>
        <Text color="gray" highContrast className="amount">
          {formatUsd(run.settled_usd)}
        </Text>
        {parseUsd(run.reserved_usd) > 0n && <span>{formatUsd(run.reserved_usd)} reserved</span>}
      </Meta>
      <RunStatusLine run={run} />
    </Link>
  );
}

export function RunsPage(): ReactNode {
  const filter = parseRunFilter(useSearch({ from: '/signed-in/runs' }));
  const navigate = useNavigate();
  const isFiltered = Object.values(filter).some(Boolean);
  return (
    <Page title="Runs">
      <header className="page-header">
        <Heading>Runs</Heading>
        <StartRun />
      </header>
      <RunFilters filter={filter} onChange={(search) => void navigate({ to: '/runs', search })} />
      <Panel title={isFiltered ? 'Matching runs' : 'All runs'} hint="Newest first, with what each has cost so far.">
        <PagedList
          query={useRuns(filter)}
          empty={isFiltered ? 'No run matches. Agent and user must match exactly.' : 'No agent has run yet.'}
        >
          {(run) => <RunRow run={run} />}
        </PagedList>
      </Panel>
    </Page>
  );
}
