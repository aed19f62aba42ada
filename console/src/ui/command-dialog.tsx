import { Button, Dialog, Flex } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { CommandError } from './notice.tsx';

interface CommandDialogProps {
  title: string;
  description: string;
  submitLabel: string;
  canSubmit?: boolean;
  command: { isPending: boolean; error: Error | null };
  onSubmit: () => void;
  onClose: () => void;
  children: ReactNode;
}

/** A form that sends one command. It is open for as long as it is rendered. */
export function CommandDialog(props: CommandDialogProps): ReactNode {
  const { title, description, submitLabel, canSubmit = true, command, onSubmit, onClose, children } = props;
  const [opener] = useState(() => document.activeElement as HTMLElement | null);
  return (
    // Neither a stray tap nor Escape may lose the answer to a command, and a stray tap may not lose what was typed.
    <Dialog.Root open onOpenChange={() => command.isPending || onClose()}>
      <Dialog.Content
        maxWidth="34rem"
        onInteractOutside={(event) => event.preventDefault()}
        onCloseAutoFocus={() => opener?.focus({ preventScroll: true })}
      >
        <Dialog.Title mb="1">{title}</Dialog.Title>
        <Dialog.Description size="2" color="gray" mb="4">
          {description}
        </Dialog.Description>
        <form
          onSubmit={(event) => {
            event.preventDefault();
            if (!command.isPending) onSubmit();
          }}
        >
          <Flex direction="column" gap="4">
            {children}
            <CommandError error={command.error} />
            <Flex gap="3" justify="end" wrap="wrap">
              <Dialog.Close>
                <Button type="button" size="3" variant="surface" color="gray" highContrast>
                  Go back
                </Button>
              </Dialog.Close>
              <Button type="submit" size="3" disabled={!canSubmit || command.isPending} loading={command.isPending}>
                {submitLabel}
              </Button>
            </Flex>
          </Flex>
        </form>
      </Dialog.Content>
    </Dialog.Root>
  );
}
