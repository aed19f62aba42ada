import { Heading, Text } from '@radix-ui/themes';
import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Run } from '../api/client.ts';
import { useRuns } from '../api/queries.ts';
import { formatUsd } from '../format/money.ts';
import { Meta, Page, Panel } from '../ui/layout.tsx';
import { PagedList } from '../ui/paged-list.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { RunLabels, RunStatusLine } from './run-parts.tsx';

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
        <span>{formatUsd(run.reserved_usd)} reserved</span>
      </Meta>
      <RunStatusLine run={run} />
    </Link>
  );
}

export function RunsPage(): ReactNode {
  return (
    <Page title="Runs">
      <Heading>Runs</Heading>
      <Panel title="All runs" hint="Newest first, with what each has cost so far.">
        <PagedList query={useRuns()} empty="No agent has run yet.">
          {(run) => <RunRow run={run} />}
        </PagedList>
      </Panel>
    </Page>
  );
}
