import { Heading } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { ActionAmount, ActionLink, ActionTitle } from '../actions/action-parts.tsx';
import type { Action } from '../api/client.ts';
import { type ActionFilter, useActions } from '../api/queries.ts';
import { StageBadge } from '../ui/badges.tsx';
import { Meta, Page, Panel } from '../ui/layout.tsx';
import { PagedList } from '../ui/paged-list.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Age, TimeLeft } from '../ui/time.tsx';
import { HeldMoney } from './held-money.tsx';
import { ResolveActionDialog, ResolveButton, causeOf } from './resolve-action.tsx';

const OVERDUE_MS = 60 * 60 * 1000;

interface StuckActionsProps {
  title: string;
  hint: string;
  empty: string;
  /** What happened at `changed_at`. */
  verb: string;
  filter: ActionFilter;
  isStuck?: (action: Action, nowMs: number) => boolean;
}

function StuckActions({ title, hint, empty, verb, filter, isStuck = () => true }: StuckActionsProps): ReactNode {
  const query = useActions(filter);
  // Kept apart from the list, so that the dialog and its refusal outlast a row that someone else resolves.
  const [resolving, setResolving] = useState<Action>();
  const { dataUpdatedAt } = query;
  return (
    <Panel title={title} hint={hint}>
      <PagedList query={query} empty={empty} keep={(action) => isStuck(action, dataUpdatedAt)}>
        {(action) => (
          <div className="row">
            <div className="row-title">
              <ActionLink id={action.id}>
                <ActionTitle action={action} />
              </ActionLink>
            </div>
            <ActionAmount action={action} />
            <div className="row-detail">
              <div>
                <SafeText>{causeOf(action)}</SafeText>
                <Meta>
                  <Age verb={verb} since={action.changed_at} />
                  {action.expires_at !== null && <TimeLeft until={action.expires_at} />}
                  <StageBadge stage={action.stage} />
                </Meta>
              </div>
              <ResolveButton action={action} onClick={() => setResolving(action)} />
            </div>
          </div>
        )}
      </PagedList>
      {resolving && <ResolveActionDialog action={resolving} onClose={() => setResolving(undefined)} />}
    </Panel>
  );
}

export function AttentionPage(): ReactNode {
  return (
    <Page title="Needs attention">
      <Heading>Needs attention</Heading>
      <StuckActions
        title="Outcome not known"
        hint="Each may or may not have happened. Do not repeat one by hand."
        empty="No outcome is in doubt."
        verb="became unknown"
        filter={{ state: 'unknown' }}
      />
      <StuckActions
        title="Approved, but cannot run"
        hint="Each can still run if the cause is removed before its approval lapses."
        empty="No approved action is blocked."
        verb="approved"
        filter={{ blocked: true }}
      />
      <StuckActions
        title="Slow at the provider"
        hint="Submitted over an hour ago, with no final answer."
        empty="No provider is overdue."
        verb="submitted"
        filter={{ state: 'submitted' }}
        isStuck={({ changed_at }, nowMs) => nowMs - Date.parse(changed_at) >= OVERDUE_MS}
      />
      <HeldMoney />
    </Page>
  );
}
