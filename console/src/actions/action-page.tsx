import { Heading } from '@radix-ui/themes';
import { Link, useParams } from '@tanstack/react-router';
import { type ReactNode, useEffect } from 'react';
import type { Action } from '../api/client.ts';
import { refreshRun, useAction, useRun } from '../api/queries.ts';
import { hasHidden } from '../format/text.ts';
import { RunFields } from '../runs/run-parts.tsx';
import { Timeline } from '../timeline/timeline.tsx';
import { Columns, Page, Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Notice } from '../ui/notice.tsx';
import { ActionRecord, Outcome, Proposal } from './action-content.tsx';
import { ActionAmount, ActionStatus, ActionTitle } from './action-parts.tsx';
import { Decision } from './decision.tsx';

function Warnings({ action }: { action: Action }): ReactNode {
  return (
    <>
      {action.previous_action_id !== null && (
        <Notice color="amber">
          <strong>This may be a repeat.</strong> An action on the same thing has already succeeded.{' '}
          <Link to="/actions/$actionId" params={{ actionId: action.previous_action_id }}>
            See the earlier action
          </Link>
        </Notice>
      )}
      {hasHidden([action.summary, action.arguments, action.facts]) && (
        <Notice color="amber">
          <strong>This contains hidden characters.</strong> Each is marked with its code where it occurs.
        </Notice>
      )}
    </>
  );
}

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
        </div>
      </header>
      <Warnings action={action} />
      <Columns aside={aside} last={<Timeline runId={action.run_id} actionId={action.id} />}>
        <Outcome action={action} />
        <Proposal action={action} />
      </Columns>
    </>
  );
}

export function ActionPage(): ReactNode {
  const { actionId } = useParams({ from: '/signed-in/actions/$actionId' });
  return (
    <Page title="Action">
      <Loaded query={useAction(actionId)}>{(action) => <ActionDetails action={action} />}</Loaded>
    </Page>
  );
}
