// How an action is named and placed, the same in a list as on its page.
import type { ReactNode } from 'react';
import type { Action } from '../api/client.ts';
import { formatMoney } from '../format/money.ts';
import { MockBadge, StatusBadge } from '../ui/badges.tsx';
import { Meta } from '../ui/layout.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Age, TimeLeft } from '../ui/time.tsx';

export function ActionTitle({ action: { summary, tool, money } }: { action: Action }): ReactNode {
  return <SafeText>{summary || (money ? `${tool}, ${formatMoney(money)}` : tool)}</SafeText>;
}

export function ActionAmount({ action: { money } }: { action: Action }): ReactNode {
  if (!money) return null;
  return (
    <div className="amount">
      <SafeText>{formatMoney(money)}</SafeText>
    </div>
  );
}

export function ActionStatus({ action, isLive }: { action: Action; isLive?: boolean }): ReactNode {
  return (
    <Meta>
      <span aria-live={isLive ? 'polite' : undefined}>
        <StatusBadge status={action.state} />
      </span>
      {action.reason !== null && <SafeText>{action.reason}</SafeText>}
      <MockBadge stage={action.stage} />
      {action.expires_at === null ? (
        <Age verb="proposed" since={action.created_at} />
      ) : (
        <TimeLeft until={action.expires_at} />
      )}
    </Meta>
  );
}
