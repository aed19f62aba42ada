import { Badge, type BadgeProps } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { ActionState, RunStatus, Stage } from '../api/client.ts';
import { STAGE_WORDS, isStage } from '../../../src/format/stage.ts';

type Status = ActionState | RunStatus | 'withheld';

const STATUSES: Record<Status, [label: string, color: BadgeProps['color']]> = {
  pending: ['Needs approval', 'amber'],
  approved: ['Approved, not yet run', 'blue'],
  withheld: ['Approved, not run', 'gray'],
  executing: ['Executing', 'blue'],
  submitted: ['Submitted to provider', 'blue'],
  unknown: ['Checking provider outcome', 'orange'],
  running: ['Running', 'blue'],
  suspended: ['Suspended', 'amber'],
  succeeded: ['Succeeded', 'green'],
  failed: ['Failed', 'red'],
  rejected: ['Rejected', 'red'],
  expired: ['Expired', 'gray'],
  canceled: ['Canceled', 'gray'],
};

export const statusLabel = (status: ActionState | RunStatus): string => STATUSES[status][0];

export function StatusBadge({ status }: { status: Status }): ReactNode {
  const [label, color] = STATUSES[status];
  return (
    <Badge className="status" color={color} highContrast>
      {label}
    </Badge>
  );
}

const STAGE_LOOKS: Record<Stage, Pick<BadgeProps, 'color' | 'variant'>> = {
  mock: { color: 'violet', variant: 'outline' },
  propose_only: { color: 'cyan', variant: 'outline' },
  live: { color: 'gray', variant: 'solid' },
};

/** It takes any value, since an event's data may name no stage. */
export function StageBadge({ stage }: { stage: unknown }): ReactNode {
  if (!isStage(stage)) return null;
  return (
    <Badge {...STAGE_LOOKS[stage]} highContrast title={STAGE_WORDS[stage].meaning}>
      {STAGE_WORDS[stage].label}
    </Badge>
  );
}
