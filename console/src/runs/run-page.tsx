import { Flex, Heading } from '@radix-ui/themes';
import { useParams } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { ActionList } from '../actions/action-list.tsx';
import type { Output } from '../api/client.ts';
import { useActions, useRun } from '../api/queries.ts';
import { Timeline } from '../timeline/timeline.tsx';
import { JsonView } from '../ui/json-view.tsx';
import { Columns, Page, Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Notice } from '../ui/notice.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { CancelRun } from './cancel-run.tsx';
import { DelegationTree } from './delegation-tree.tsx';
import { RunLimits } from './run-limits.tsx';
import { RunFields, RunLabels, RunStatusLine } from './run-parts.tsx';

function RunDetails({ run }: { run: Output<'getRun'> }): ReactNode {
  const aside = (
    <>
      <Panel title="Details">
        <RunFields run={run} />
      </Panel>
      <RunLimits run={run} />
    </>
  );
  return (
    <>
      <header className="page-header">
        <div>
          <Flex align="center" gap="3" wrap="wrap">
            <Heading>
              <SafeText>{run.agent}</SafeText> run
            </Heading>
            <RunLabels run={run} />
          </Flex>
          <RunStatusLine run={run} />
        </div>
        <CancelRun run={run} />
      </header>
      <Columns aside={aside} last={<Timeline runId={run.id} />}>
        {run.output !== undefined && (
          <Panel title="Answer" hint="Written by the model. The timeline shows what really happened." byModel>
            <JsonView value={run.output} />
          </Panel>
        )}
        {run.details_deleted && <Notice color="gray">The agent’s input and answer were deleted on schedule.</Notice>}
        {run.output === undefined && !run.details_deleted && run.hosted && run.status === 'succeeded' && (
          <Notice color="gray">Any answer from the agent is private to whoever started the run and to admins.</Notice>
        )}
        <DelegationTree run={run} />
        <Panel title="Actions">
          <ActionList query={useActions({ run_id: run.id })} empty="This run has no actions." />
        </Panel>
      </Columns>
    </>
  );
}

export function RunPage(): ReactNode {
  const { runId } = useParams({ from: '/signed-in/runs/$runId' });
  return (
    <Page title="Run">
      <Loaded query={useRun(runId)}>{(run) => <RunDetails run={run} />}</Loaded>
    </Page>
  );
}
