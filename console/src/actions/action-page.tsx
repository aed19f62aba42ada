import { Heading } from '@radix-ui/themes';
import { Link, useNavigate, useParams } from '@tanstack/react-router';
import { type ReactNode, useEffect } from 'react';
import type { Action } from '../api/client.ts';
import { refreshRun, useAction, useRun } from '../api/queries.ts';
import { ResolutionPanel } from '../attention/resolve-action.tsx';
import { RunFields } from '../runs/run-parts.tsx';
import { Timeline } from '../timeline/timeline.tsx';
import { Columns, Page, Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Shortcuts } from '../ui/shortcuts.tsx';
import { ActionRecord, Outcome, Proposal } from './action-content.tsx';
import { ActionAmount, ActionStatus, ActionTitle } from './action-parts.tsx';
import { Changes } from './changes.tsx';
import { Decision } from './decision.tsx';
import { Warnings, WhyApproval } from './grounds.tsx';
import { RelatedActions } from './related-actions.tsx';

function ItsRun({ runId }: { runId: string }): ReactNode {
  const link = (
    <Link to="/runs/$runId" params={{ runId }}>
      Open run
    </Link>
  );
  return (
    <Panel title="Run" control={link}>
      <Loaded query={useRun(runId)}>{(run) => <RunFields run={run} />}</Loaded>
    </Panel>
  );
}

function ActionDetails({ action }: { action: Action }): ReactNode {
  // The cost and the timeline must not lag behind the state shown above them.
  useEffect(() => refreshRun(action.run_id), [action.run_id, action.state]);
  const aside = (
    <>
      <Decision action={action} />
      <ResolutionPanel action={action} />
      <ItsRun runId={action.run_id} />
      <Panel title="Details">
        <ActionRecord action={action} />
      </Panel>
    </>
  );
  return (
    <>
      <header className="page-header">
        <div>
          <ActionAmount action={action} />
          <Heading size="5" weight="medium">
            <ActionTitle action={action} />
          </Heading>
          <ActionStatus action={action} isLive />
          <WhyApproval action={action} />
        </div>
      </header>
      <Warnings action={action} />
      <Columns aside={aside} last={<Timeline runId={action.run_id} actionId={action.id} />}>
        <Outcome action={action} />
        {action.edited_from !== null && action.arguments && <Changes fromId={action.edited_from} edited={action} />}
        <Proposal action={action} />
        {action.resources.length > 0 && <RelatedActions action={action} />}
      </Columns>
    </>
  );
}

export function ActionPage(): ReactNode {
  const { actionId } = useParams({ from: '/signed-in/actions/$actionId' });
  const navigate = useNavigate();
  return (
    <Page title="Action">
      <div className="page-tools">
        <Link to="/">← Back to inbox</Link>
        <Shortcuts shortcuts={[{ key: 'u', label: 'Inbox', run: () => void navigate({ to: '/' }) }]} />
      </div>
      <Loaded query={useAction(actionId)}>{(action) => <ActionDetails action={action} />}</Loaded>
    </Page>
  );
}
