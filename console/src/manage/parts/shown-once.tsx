import { Button, Dialog, Flex } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { Notice } from '../../ui/notice.tsx';
import { QuietButton } from './page.tsx';

export interface Secret {
  /** What it is, such as "key". */
  noun: string;
  value: string;
}

export function ShownOnce({ secret: { noun, value } }: { secret: Secret }): ReactNode {
  const [outcome, setOutcome] = useState<'copied' | 'failed'>();
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(value);
      setOutcome('copied');
    } catch {
      setOutcome('failed');
    }
  }
  return (
    <div className="m-stack">
      <div>
        <Dialog.Title mb="2">Copy the {noun} now</Dialog.Title>
        <Dialog.Description size="2" color="gray">
          It is shown only this once. Keep it somewhere safe.
        </Dialog.Description>
      </div>
      <code className="m-secret">{value}</code>
      {outcome === 'failed' && <Notice color="red">This browser would not copy it. Select it and copy by hand.</Notice>}
      <Flex gap="3" justify="end">
        <Dialog.Close>
          <QuietButton>Done</QuietButton>
        </Dialog.Close>
        <Button autoFocus aria-live="polite" onClick={() => void copy()}>
          {outcome === 'copied' ? 'Copied' : 'Copy'}
        </Button>
      </Flex>
    </div>
  );
}
