import { Button, Dialog, Flex } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { CommandError } from './notice.tsx';
import { SafeText } from './safe-text.tsx';

export interface DialogFormProps {
  title: string;
  description: string;
  submitLabel: string;
  canSubmit?: boolean;
  isDangerous?: boolean;
  command: { isPending: boolean; error: Error | null };
  onSubmit: (form: FormData) => void;
  children?: ReactNode;
}

/** The inside of a dialog that sends one command. */
export function DialogForm(props: DialogFormProps): ReactNode {
  const { title, description, submitLabel, canSubmit = true, isDangerous, command, onSubmit, children } = props;
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        if (!command.isPending) onSubmit(new FormData(event.currentTarget));
      }}
    >
      <Dialog.Title mb="1">
        <SafeText>{title}</SafeText>
      </Dialog.Title>
      <Dialog.Description size="2" color="gray" mb="4">
        {description}
      </Dialog.Description>
      <Flex direction="column" gap="4">
        {children}
        <CommandError error={command.error} />
        <Flex gap="3" justify="end" wrap="wrap">
          <Dialog.Close disabled={command.isPending}>
            <Button type="button" size="3" variant="surface" color="gray" highContrast>
              Go back
            </Button>
          </Dialog.Close>
          <Button
            type="submit"
            size="3"
            {...(isDangerous && { color: 'red', highContrast: true })}
            disabled={!canSubmit || command.isPending}
            loading={command.isPending}
          >
            {submitLabel}
          </Button>
        </Flex>
      </Flex>
    </form>
  );
}
