import { AlertDialog, Button, Flex } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { type Run, bursar } from '../api/client.ts';
import { useViewer } from '../session/identity.ts';
import { CommandError } from '../ui/notice.tsx';

const CANCELING_ROLES = ['operator', 'admin'];

export function CancelRun({ run }: { run: Run }): ReactNode {
  const mayCancel = useViewer().roles.some((role) => CANCELING_ROLES.includes(role));
  const canceling = useMutation({ mutationFn: () => bursar.cancelRun({ run_id: run.id }) });
  return (
    <>
      {mayCancel && run.ended_at === null && (
        <AlertDialog.Root>
          <AlertDialog.Trigger>
            <Button variant="surface" color="red" highContrast loading={canceling.isPending}>
              Cancel run
            </Button>
          </AlertDialog.Trigger>
          <AlertDialog.Content maxWidth="28rem">
            <AlertDialog.Title>Cancel this run?</AlertDialog.Title>
            <AlertDialog.Description size="2">
              It stops for good, with its child runs and any action that has not started. What has already been sent to
              a provider is not undone.
            </AlertDialog.Description>
            <Flex gap="3" mt="5" justify="end">
              <AlertDialog.Cancel>
                <Button variant="surface" color="gray" highContrast>
                  Keep it
                </Button>
              </AlertDialog.Cancel>
              <AlertDialog.Action>
                <Button color="red" highContrast onClick={() => canceling.mutate()}>
                  Cancel run
                </Button>
              </AlertDialog.Action>
            </Flex>
          </AlertDialog.Content>
        </AlertDialog.Root>
      )}
      <CommandError error={canceling.error} />
    </>
  );
}
