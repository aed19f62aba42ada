import { Dialog } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { DialogForm, type DialogFormProps } from './dialog-form.tsx';

/** A form that sends one command. It is open for as long as it is rendered. */
export function CommandDialog({ onClose, ...form }: DialogFormProps & { onClose: () => void }): ReactNode {
  const [opener] = useState(() => document.activeElement as HTMLElement | null);
  return (
    // Neither a stray tap nor Escape may lose the answer to a command, and a stray tap may not lose what was typed.
    <Dialog.Root open onOpenChange={() => form.command.isPending || onClose()}>
      <Dialog.Content
        maxWidth="34rem"
        onInteractOutside={(event) => event.preventDefault()}
        onCloseAutoFocus={() => opener?.focus({ preventScroll: true })}
      >
        <DialogForm {...form} />
      </Dialog.Content>
    </Dialog.Root>
  );
}
