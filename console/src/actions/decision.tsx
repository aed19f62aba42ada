import { Button, Grid, Text, TextArea } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { type Action, type Identity, type Request, bursar } from '../api/client.ts';
import { useViewer } from '../session/identity.ts';
import { Panel } from '../ui/layout.tsx';
import { CommandError, Notice } from '../ui/notice.tsx';
import { ActionAmount } from './action-parts.tsx';

type Choice = Request<'decide'>['decision'];

const MAX_NOTE_LENGTH = 2000;

/** The server has the last word. This only avoids offering what it would refuse. */
function authorityOver(action: Action, viewer: Identity): { choices: Choice[]; obstacle?: string } {
  if (action.role === null || !viewer.roles.includes(action.role)) {
    return { choices: [], obstacle: `Deciding this needs the role “${action.role}”, which you do not have.` };
  }
  if (viewer.member === action.initiator) {
    return { choices: ['reject'], obstacle: 'You started this run, so someone else must approve it.' };
  }
  if (action.decided_by.includes(viewer.member ?? '')) {
    return { choices: ['reject'], obstacle: `You have approved this. It needs ${action.approvals_needed} people.` };
  }
  if (action.arguments === undefined) {
    return { choices: ['reject'], obstacle: 'You cannot approve what you cannot see.' };
  }
  return { choices: ['reject', 'approve'] };
}

export function Decision({ action }: { action: Action }): ReactNode {
  const { choices, obstacle } = authorityOver(action, useViewer());
  const [note, setNote] = useState('');
  const deciding = useMutation({
    mutationFn: (decision: Choice) =>
      bursar.decide({ action_id: action.id, hash: action.hash, decision, note: note.trim() || undefined }),
    // The outcome appears at the top, which on a phone is far above the buttons.
    onSuccess: () => scrollTo({ top: 0 }),
  });
  // A refusal outlasts the form: whoever lost a race must learn that the decision was not theirs.
  if (action.state !== 'pending') return <CommandError error={deciding.error} />;
  return (
    <Panel title="Your decision" control={<ActionAmount action={action} />}>
      {obstacle && <Notice color="gray">{obstacle}</Notice>}
      {choices.length > 0 && (
        <>
          <Text as="label" size="2" color="gray">
            Note for the agent (optional)
            <TextArea
              mt="1"
              size="3"
              maxLength={MAX_NOTE_LENGTH}
              value={note}
              onChange={(event) => setNote(event.target.value)}
            />
          </Text>
          <Grid flow="column" gap="3" columns={String(choices.length)}>
            {choices.map((choice) => (
              <Button
                key={choice}
                size="3"
                {...(choice === 'reject' && { variant: 'surface', color: 'gray', highContrast: true })}
                disabled={deciding.isPending}
                loading={deciding.isPending && deciding.variables === choice}
                onClick={() => deciding.mutate(choice)}
              >
                {choice === 'approve' ? 'Approve' : 'Reject'}
              </Button>
            ))}
          </Grid>
        </>
      )}
      <CommandError error={deciding.error} />
    </Panel>
  );
}
