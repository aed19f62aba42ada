import { RadioCards, Text, TextArea } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { CommandDialog } from '../ui/command-dialog.tsx';
import { Labeled } from '../ui/labeled.tsx';
import { Muted } from '../ui/layout.tsx';

const MAX_REASON_LENGTH = 500;

export interface Ending {
  label: string;
  consequence: string;
  /** Further fields, shown once this ending is chosen. */
  fields?: (error: Error | null) => ReactNode;
  send: (reason: string) => Promise<unknown>;
}

interface ResolutionDialogProps {
  title: string;
  description: string;
  endings: Ending[];
  onClose: () => void;
  children: ReactNode;
}

/** Asks how something ended, and why. Among several endings none is chosen in advance. */
export function ResolutionDialog({ endings, children, ...dialog }: ResolutionDialogProps): ReactNode {
  const [label, setLabel] = useState('');
  const [reason, setReason] = useState('');
  const hasChoice = endings.length > 1;
  const chosen = hasChoice ? endings.find((ending) => ending.label === label) : endings[0];
  const resolving = useMutation({
    mutationFn: (ending: Ending) => ending.send(reason.trim()),
    onSuccess: dialog.onClose,
  });
  return (
    <CommandDialog
      {...dialog}
      submitLabel={hasChoice ? 'Record outcome' : (chosen as Ending).label}
      canSubmit={chosen !== undefined && reason.trim() !== ''}
      command={resolving}
      onSubmit={() => chosen && resolving.mutate(chosen)}
    >
      {children}
      {hasChoice ? (
        <RadioCards.Root aria-label="What happened" columns="1" gap="2" size="1" value={label} onValueChange={setLabel}>
          {endings.map((ending) => (
            <RadioCards.Item key={ending.label} value={ending.label} className="option">
              <Text weight="bold">{ending.label}</Text>
              <Text color="gray">{ending.consequence}</Text>
            </RadioCards.Item>
          ))}
        </RadioCards.Root>
      ) : (
        <Muted>{chosen?.consequence}</Muted>
      )}
      {chosen?.fields?.(resolving.error)}
      <Labeled label="Reason" hint="Required. Every member can read it in the event log, so leave out private details.">
        {(control) => (
          <TextArea
            {...control}
            size="3"
            maxLength={MAX_REASON_LENGTH}
            value={reason}
            onChange={(event) => setReason(event.target.value)}
          />
        )}
      </Labeled>
    </CommandDialog>
  );
}
