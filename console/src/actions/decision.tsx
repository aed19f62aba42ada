import { Button, TextArea } from '@radix-ui/themes';
import { type UseMutationResult, useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { type Action, type Identity, type Request, bursar } from '../api/client.ts';
import { STAGE_WORDS } from '../../../src/format/stage.ts';
import { useViewer } from '../session/identity.ts';
import { CommandDialog } from '../ui/command-dialog.tsx';
import { Labeled } from '../ui/labeled.tsx';
import { Panel } from '../ui/layout.tsx';
import { CommandError, Notice } from '../ui/notice.tsx';
import { type Shortcut, Shortcuts } from '../ui/shortcuts.tsx';
import { ActionAmount, ActionRecap } from './action-parts.tsx';
import { EditDialog } from './edit-dialog.tsx';

type Choice = Request<'decide'>['decision'];
type DialogName = 'approve' | 'edit';

const MAX_NOTE_LENGTH = 2000;
const QUIET = { variant: 'surface', color: 'gray', highContrast: true } as const;

/** The server has the last word. This only avoids offering what it would refuse. */
function authorityOver(action: Action, { member, roles }: Identity): { choices: Choice[]; obstacle?: string } {
  if (action.role === null || !roles.includes(action.role)) {
    return { choices: [], obstacle: `Deciding this needs the role “${action.role}”, which you do not have.` };
  }
  if (member === action.initiator) {
    return { choices: ['reject'], obstacle: 'You started this run, so someone else must approve it.' };
  }
  if (action.editors.includes(member ?? '')) {
    return { choices: ['reject'], obstacle: 'You edited this, so someone else must approve it.' };
  }
  if (action.decided_by.includes(member ?? '')) {
    return { choices: ['reject'], obstacle: `You have approved this. It needs ${action.approvals_needed} people.` };
  }
  if (action.arguments === undefined) {
    return { choices: ['reject'], obstacle: 'You cannot approve what you cannot see.' };
  }
  return { choices: ['reject', 'approve'] };
}

interface DecisionFormProps {
  action: Action;
  deciding: UseMutationResult<Action, Error, Choice>;
  note: string;
  onNote: (note: string) => void;
  onOpen: (dialog: DialogName) => void;
}

function DecisionForm({ action, deciding, note, onNote, onOpen }: DecisionFormProps): ReactNode {
  const { choices, obstacle } = authorityOver(action, useViewer());
  const mayEdit = action.arguments !== undefined;
  const [noteBox, setNoteBox] = useState<HTMLElement | null>(null);
  const shortcuts: (Shortcut | false)[] = [
    choices.includes('approve') && { key: 'a', label: 'Approve…', run: () => onOpen('approve') },
    choices.includes('reject') && { key: 'r', label: 'Reject with a note', run: () => noteBox?.focus() },
    mayEdit && { key: 'e', label: 'Edit', run: () => onOpen('edit') },
  ];
  const buttonFor = (choice: Choice): ReactNode =>
    choices.includes(choice) && (
      <Button
        size="3"
        {...(choice === 'reject' && QUIET)}
        disabled={deciding.isPending}
        loading={deciding.isPending && deciding.variables === choice}
        onClick={() => deciding.mutate(choice)}
      >
        {choice === 'approve' ? 'Approve' : 'Reject'}
      </Button>
    );
  return (
    <>
      <Notice color={action.stage === 'live' ? 'amber' : 'gray'}>
        <strong>{STAGE_WORDS[action.stage].label}.</strong> {STAGE_WORDS[action.stage].meaning}
      </Notice>
      {obstacle && <Notice color="gray">{obstacle}</Notice>}
      {choices.length > 0 && (
        <Labeled label="Note for the agent (optional)">
          {(control) => (
            <TextArea
              {...control}
              ref={setNoteBox}
              size="3"
              placeholder="If you reject this, say why"
              maxLength={MAX_NOTE_LENGTH}
              value={note}
              onChange={(event) => onNote(event.target.value)}
            />
          )}
        </Labeled>
      )}
      {(mayEdit || choices.length > 0) && (
        <>
          {/* In one row, so that a page that grows above them cannot slide Approve under a tap meant for another. */}
          <div className="choices">
            {buttonFor('reject')}
            {mayEdit && (
              <Button size="3" {...QUIET} disabled={deciding.isPending} onClick={() => onOpen('edit')}>
                Edit
              </Button>
            )}
            {buttonFor('approve')}
          </div>
          <Shortcuts shortcuts={shortcuts.filter((shortcut) => shortcut !== false)} />
        </>
      )}
    </>
  );
}

export function Decision({ action }: { action: Action }): ReactNode {
  const [note, setNote] = useState('');
  const [dialog, setDialog] = useState<DialogName>();
  const close = (): void => setDialog(undefined);
  const deciding = useMutation({
    // The hash is that of the action on screen, and the server accepts no other.
    mutationFn: (decision: Choice) =>
      bursar.decide({ action_id: action.id, hash: action.hash, decision, note: note.trim() || undefined }),
    onSuccess() {
      close();
      // The outcome appears at the top, which on a phone is far above the buttons.
      scrollTo({ top: 0 });
    },
  });
  // A refusal and a dialog outlast the form: whoever lost a race must learn that the decision was not theirs.
  const refusal = dialog !== 'approve' && <CommandError error={deciding.error} />;
  return (
    <>
      {action.state === 'pending' ? (
        <Panel title="Your decision" control={<ActionAmount action={action} />}>
          <DecisionForm action={action} deciding={deciding} note={note} onNote={setNote} onOpen={setDialog} />
          {refusal}
        </Panel>
      ) : (
        refusal
      )}
      {dialog === 'edit' && <EditDialog action={action} onClose={close} />}
      {dialog === 'approve' && (
        // It opens on "Go back", so that neither a letter nor a space or Enter after it can approve.
        <CommandDialog
          title="Approve this?"
          description={`You approve exactly the request on this page. ${STAGE_WORDS[action.stage].meaning}`}
          submitLabel="Approve"
          command={deciding}
          onSubmit={() => deciding.mutate('approve')}
          onClose={close}
        >
          <ActionRecap action={action} />
        </CommandDialog>
      )}
    </>
  );
}
