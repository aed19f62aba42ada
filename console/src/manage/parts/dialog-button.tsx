// A button that opens a form, which sends one command.
import { Button, Dialog } from '@radix-ui/themes';
import { useIsMutating, useMutation } from '@tanstack/react-query';
import { type ReactNode, createContext, use, useState } from 'react';
import { DialogForm } from '../../ui/dialog-form.tsx';
import { QuietButton } from './page.tsx';
import { type Secret, ShownOnce } from './shown-once.tsx';

const CloseContext = createContext(() => {});

interface DialogButtonProps {
  button: string;
  /** It is the page's main button. */
  isMain?: boolean;
  /** Mounted afresh at each opening. */
  children: ReactNode;
}

export function DialogButton({ button, isMain, children }: DialogButtonProps): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  const isSending = useIsMutating() > 0;
  return (
    <Dialog.Root open={isOpen} onOpenChange={setIsOpen}>
      <Dialog.Trigger>
        {isMain ? <Button className="m-opener">{button}</Button> : <QuietButton>{button}</QuietButton>}
      </Dialog.Trigger>
      <Dialog.Content
        maxWidth="32rem"
        // A stray tap must not throw away what was typed, an answer on its way, or a secret.
        onInteractOutside={(event) => event.preventDefault()}
        onEscapeKeyDown={(event) => isSending && event.preventDefault()}
      >
        <CloseContext value={() => setIsOpen(false)}>{children}</CloseContext>
      </Dialog.Content>
    </Dialog.Root>
  );
}

interface CommandFormProps<Result> {
  title: string;
  description: string;
  confirm: string;
  isDangerous?: boolean;
  send: (form: FormData) => Promise<Result>;
  /** If the answer holds a secret, the dialog stays open to show it. */
  secretOf?: (result: Result) => Secret | undefined;
  children?: ReactNode;
}

export function CommandForm<Result>(props: CommandFormProps<Result>): ReactNode {
  const { confirm, send, secretOf, ...form } = props;
  const close = use(CloseContext);
  const sending = useMutation({
    async mutationFn(fields: FormData) {
      const result = await send(fields);
      return secretOf?.(result);
    },
    // A secret must not outlive its dialog in the cache.
    gcTime: 0,
  });
  if (sending.data) return <ShownOnce secret={sending.data} />;
  return (
    <DialogForm
      {...form}
      submitLabel={confirm}
      command={sending}
      onSubmit={(fields) => sending.mutate(fields, { onSuccess: (secret) => secret ?? close() })}
    />
  );
}
