import { Callout } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { isNotFound, isRefusal } from '../api/client.ts';
import { SafeText } from './safe-text.tsx';

export function Notice({ color, children }: { color: 'gray' | 'amber' | 'red'; children: ReactNode }): ReactNode {
  return (
    <Callout.Root color={color} variant="surface" size="1" highContrast role={color === 'red' ? 'alert' : undefined}>
      <Callout.Text>{children}</Callout.Text>
    </Callout.Root>
  );
}

export function errorInWords(error: Error): string {
  if (isNotFound(error)) return `${error.message} It may belong to another tenant, or the address may be wrong.`;
  return isRefusal(error) ? error.message : 'Bursar did not answer.';
}

/** A command that got no answer may still have happened, so it is never reported as failed. */
export function CommandError({ error }: { error: Error | null }): ReactNode {
  if (!error) return null;
  return (
    <Notice color="red">
      {isRefusal(error) && <strong>Refused. </strong>}
      <SafeText>{errorInWords(error)}</SafeText>
      {!isRefusal(error) && ' This may or may not have gone through: check the status before trying again.'}
    </Notice>
  );
}
