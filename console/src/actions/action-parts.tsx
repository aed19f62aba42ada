// How an action is named and placed, the same in a list as on its page.
import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Action } from '../api/client.ts';
import { formatMoney } from '../../../src/format/money.ts';
import { humanize } from '../../../src/format/text.ts';
import { StageBadge, StatusBadge } from '../ui/badges.tsx';
import { Meta } from '../ui/layout.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Age, TimeLeft } from '../ui/time.tsx';

/** For a tool that writes no summary, and for someone who may not read it. */
function plainSummary({ tool, money, resources: [first, ...others] }: Action): string {
  const parts = [
    humanize(tool),
    money && `for ${formatMoney(money)}`,
    first && `on ${first}`,
    others.length > 0 && `and ${others.length} more`,
  ];
  return parts.filter(Boolean).join(' ');
}

export function ActionTitle({ action }: { action: Action }): ReactNode {
  return <SafeText>{action.summary || plainSummary(action)}</SafeText>;
}

export function ActionLink({ id, children }: { id: string; children: ReactNode }): ReactNode {
  return (
    <Link to="/actions/$actionId" params={{ actionId: id }}>
      {children}
    </Link>
  );
}

/** Repeats which action a dialog is about, since the dialog covers the page. */
export function ActionRecap({ action }: { action: Action }): ReactNode {
  return (
    <div className="recap">
      <ActionAmount action={action} />
      <ActionTitle action={action} />
      <ActionStatus action={action} />
    </div>
  );
}

export function ActionAmount({ action: { money } }: { action: Action }): ReactNode {
  if (!money) return null;
  return (
    <div className="amount">
      <SafeText>{formatMoney(money)}</SafeText>
    </div>
  );
}

/** The API calls this canceled, which to whoever has just approved it would read as a fault. */
const isWithheld = ({ stage, state, decided_by, approvals_needed }: Action): boolean =>
  stage === 'propose_only' && state === 'canceled' && decided_by.length >= Math.max(approvals_needed, 1);

interface ActionStatusProps {
  action: Action;
  isLive?: boolean;
  children?: ReactNode;
}

export function ActionStatus({ action, isLive, children }: ActionStatusProps): ReactNode {
  return (
    <Meta>
      <span aria-live={isLive ? 'polite' : undefined}>
        <StatusBadge status={isWithheld(action) ? 'withheld' : action.state} />
      </span>
      {action.reason !== null && <SafeText>{action.reason}</SafeText>}
      <StageBadge stage={action.stage} />
      {action.expires_at === null ? (
        <Age verb="proposed" since={action.created_at} />
      ) : (
        <TimeLeft until={action.expires_at} />
      )}
      {children}
    </Meta>
  );
}
