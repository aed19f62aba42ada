// Ending an action that is stuck: who may, and how.
import { Button } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { ActionRecap } from '../actions/action-parts.tsx';
import { type Action, bursar } from '../api/client.ts';
import { useViewer } from '../session/identity.ts';
import { Muted, Panel } from '../ui/layout.tsx';
import { type Ending, ResolutionDialog } from './resolution-dialog.tsx';

export const ADMINS_ONLY = 'An admin can resolve this.';

const isBlocked = ({ state, reason }: Action): boolean => state === 'approved' && reason !== null;

const isInDoubt = ({ state }: Action): boolean => state === 'unknown' || state === 'submitted';

export function causeOf({ state, reason }: Action): string {
  if (reason !== null) return reason;
  return state === 'submitted'
    ? 'The provider accepted it, but has not said that it finished.'
    : 'It was sent, but no answer said whether it happened.';
}

export function ResolveButton({ action, onClick }: { action: Action; onClick: () => void }): ReactNode {
  const { member, roles } = useViewer();
  const cancelingRoles = [...new Set(['admin', 'operator', action.role ?? 'admin'])];
  if (isInDoubt(action) && !roles.includes('admin')) return <Muted>{ADMINS_ONLY}</Muted>;
  if (isBlocked(action) && member !== action.initiator && !cancelingRoles.some((role) => roles.includes(role))) {
    return <Muted>These roles can cancel it: {cancelingRoles.join(', ')}.</Muted>;
  }
  return (
    <Button variant="surface" color="gray" highContrast onClick={onClick}>
      {isBlocked(action) ? 'Cancel action…' : 'Resolve…'}
    </Button>
  );
}

export function ResolveActionDialog({ action, onClose }: { action: Action; onClose: () => void }): ReactNode {
  const action_id = action.id;
  const canceled: Ending = {
    label: 'Cancel action',
    consequence: 'It will never run. To do it later, an agent must propose it again.',
    send: (reason) => bursar.cancelAction({ action_id, reason }),
  };
  const outcomes: Ending[] = [
    {
      label: 'It happened',
      consequence: 'Marks it as succeeded. Nothing is sent again.',
      send: (reason) => bursar.resolveAction({ action_id, outcome: 'succeeded', reason }),
    },
    {
      label: 'It did not happen',
      consequence: 'Marks it as failed, so it can be proposed again. If you are wrong, it could happen twice.',
      send: (reason) => bursar.resolveAction({ action_id, outcome: 'failed', reason }),
    },
  ];
  const question = isBlocked(action)
    ? { title: 'Cancel this action?', description: 'It is approved, but could not run.', endings: [canceled] }
    : {
        title: 'What happened to this action?',
        description: 'Check with the provider first. This records your answer, and changes nothing there.',
        endings: outcomes,
      };
  return (
    <ResolutionDialog {...question} onClose={onClose}>
      <ActionRecap action={action} />
    </ResolutionDialog>
  );
}

/** For the action's own page. */
export function ResolutionPanel({ action }: { action: Action }): ReactNode {
  const [resolving, setResolving] = useState<Action>();
  return (
    <>
      {(isBlocked(action) || isInDoubt(action)) && (
        <Panel title={isBlocked(action) ? 'It cannot run yet' : 'No final outcome yet'}>
          <Muted>
            {isBlocked(action)
              ? 'It can still run if the cause is removed before its approval lapses.'
              : 'Do not repeat it by hand: it may already have happened.'}
          </Muted>
          <ResolveButton action={action} onClick={() => setResolving(action)} />
        </Panel>
      )}
      {resolving && <ResolveActionDialog action={resolving} onClose={() => setResolving(undefined)} />}
    </>
  );
}
