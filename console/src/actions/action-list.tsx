import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Action } from '../api/client.ts';
import type { PagedQuery } from '../api/queries.ts';
import { PagedList } from '../ui/paged-list.tsx';
import { ActionAmount, ActionStatus, ActionTitle } from './action-parts.tsx';
import { GroundsInBrief } from './grounds.tsx';

interface ActionListProps {
  query: PagedQuery<Action>;
  empty: string;
  keep?: (action: Action) => boolean;
}

export function ActionRow({ action }: { action: Action }): ReactNode {
  return (
    <Link className="row" to="/actions/$actionId" params={{ actionId: action.id }}>
      <div className="row-title">
        <ActionTitle action={action} />
      </div>
      <ActionAmount action={action} />
      <ActionStatus action={action}>
        <GroundsInBrief action={action} />
      </ActionStatus>
    </Link>
  );
}

export function ActionList(props: ActionListProps): ReactNode {
  return <PagedList {...props}>{(action) => <ActionRow action={action} />}</PagedList>;
}
