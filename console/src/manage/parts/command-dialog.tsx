// A button that opens a form, which sends one command.
import { Button, Dialog, Flex } from '@radix-ui/themes';
import { useIsMutating, useMutation } from '@tanstack/react-query';
import { type ReactNode, createContext, use, useState } from 'react';
import { CommandError } from '../../ui/notice.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { QuietButton } from './page.tsx';
import { type Secret, ShownOnce } from './shown-once.tsx';

const CloseContext = createContext(() => {});

interface CommandDialogProps {
  button: string;
  /** It is the page's main button. */
  isMain?: boolean;
  /** Mounted afresh at each opening. */
  children: ReactNode;
}

export function CommandDialog({ button, isMain, children }: CommandDialogProps): ReactNode {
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
  const { title, description, confirm, isDangerous, send, secretOf, children } = props;
  const close = use(CloseContext);
  const sending = useMutation({
    async mutationFn(form: FormData) {
      const result = await send(form);
      return secretOf?.(result);
    },
    // A secret must not outlive its dialog in the cache.
    gcTime: 0,
  });
  if (sending.data) return <ShownOnce secret={sending.data} />;
  return (
    <form
      className="m-stack"
      onSubmit={(event) => {
        event.preventDefault();
        sending.mutate(new FormData(event.currentTarget), { onSuccess: (secret) => secret ?? close() });
      }}
    >
      <div>
        <Dialog.Title mb="2">
          <SafeText>{title}</SafeText>
        </Dialog.Title>
        <Dialog.Description size="2" color="gray">
          {description}
        </Dialog.Description>
      </div>
      {children}
      <CommandError error={sending.error} />
      <Flex gap="3" mt="1" justify="end">
        <QuietButton disabled={sending.isPending} onClick={close}>
          Cancel
        </QuietButton>
        <Button {...(isDangerous && { color: 'red', highContrast: true })} loading={sending.isPending}>
          {confirm}
        </Button>
      </Flex>
    </form>
  );
}
