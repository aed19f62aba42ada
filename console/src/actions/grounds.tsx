// Why an action needs a person, and what that person should know before deciding.
import { Badge, Text } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { Action } from '../api/client.ts';
import { hasHidden, listInWords } from '../../../src/format/text.ts';
import { Notice } from '../ui/notice.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { ActionLink } from './action-parts.tsx';

function authorityInWords({ state, role, auto_rule, approvals_needed, decided_by }: Action): string | undefined {
  if (auto_rule !== null) return `Approved without a person, by the rule “${auto_rule}” in policy.`;
  if (state !== 'pending') return undefined;
  const people = approvals_needed === 1 ? 'one person' : `${approvals_needed} people`;
  const rule = `Policy requires approval by ${people} with the role “${role}”.`;
  if (decided_by.length === 0) return approvals_needed === 1 ? rule : `${rule} Nobody has approved yet.`;
  const caveat = decided_by.length >= approvals_needed ? ' Not all of those approvals still count.' : '';
  return `${rule} Approved so far by ${listInWords(decided_by)}.${caveat}`;
}

export function WhyApproval({ action }: { action: Action }): ReactNode {
  const words = authorityInWords(action);
  return (
    words && (
      <Text as="p" color="gray">
        <SafeText>{words}</SafeText>
      </Text>
    )
  );
}

/** The same grounds, short enough for a list. */
export function GroundsInBrief({ action }: { action: Action }): ReactNode {
  const { state, role, approvals_needed, decided_by, auto_rule } = action;
  const isPending = state === 'pending';
  return (
    <>
      {isPending && <span>needs {approvals_needed > 1 ? `${approvals_needed} from ${role}` : role}</span>}
      {isPending && decided_by.length > 0 && <SafeText>{`approved by ${listInWords(decided_by)}`}</SafeText>}
      {auto_rule !== null && <span>approved by the rule “{auto_rule}”</span>}
      {action.arguments === undefined && <span>details {action.details_deleted ? 'deleted' : 'private'}</span>}
      {isPending && action.previous_action_id !== null && (
        <Badge color="orange" variant="outline" highContrast>
          Possible repeat
        </Badge>
      )}
      {action.edited_from !== null && (
        <Badge color="gray" variant="outline" highContrast>
          Edited
        </Badge>
      )}
    </>
  );
}

export function Warnings({ action }: { action: Action }): ReactNode {
  return (
    <>
      {action.replaced_by !== null && (
        <Notice color="amber">
          <strong>This was replaced by an edit,</strong> and will not run.{' '}
          <ActionLink id={action.replaced_by}>See the new proposal</ActionLink>
        </Notice>
      )}
      {action.edited_from !== null && (
        <Notice color="amber">
          <strong>
            Edited by <SafeText>{listInWords(action.editors)}</SafeText>.
          </strong>{' '}
          The request is no longer only the model’s. Whoever edited it cannot approve it.
        </Notice>
      )}
      {action.previous_action_id !== null && (
        <Notice color="amber">
          <strong>This may be a repeat.</strong> An action on the same thing has already succeeded.{' '}
          <ActionLink id={action.previous_action_id}>See the earlier action</ActionLink>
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
