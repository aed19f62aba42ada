import { Badge, type BadgeProps } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { ActionState, RunStatus } from '../api/client.ts';

const STATUSES: Record<ActionState | RunStatus, [label: string, color: BadgeProps['color']]> = {
  pending: ['Needs approval', 'amber'],
  approved: ['Approved, not yet run', 'blue'],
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

export function StatusBadge({ status }: { status: ActionState | RunStatus }): ReactNode {
  const [label, color] = STATUSES[status];
  return (
    <Badge className="status" color={color} highContrast>
      {label}
    </Badge>
  );
}

export function MockBadge({ stage }: { stage: unknown }): ReactNode {
  if (stage !== 'mock') return null;
  return (
    <Badge color="violet" variant="outline" highContrast title="Goes to a mock provider. Nothing real happens.">
      Mock
    </Badge>
  );
}
