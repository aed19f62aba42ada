import { Flex, Text } from '@radix-ui/themes';
import { type ReactNode, useId } from 'react';
import { SafeText } from './safe-text.tsx';

interface LabeledProps {
  label: ReactNode;
  hint?: string;
  /** Shown in place of the hint. */
  error?: string;
  children: (control: { id: string; 'aria-invalid': boolean; 'aria-describedby'?: string }) => ReactNode;
}

/** A form's control, tied to its label and to what is said about it. */
export function Labeled({ label, hint, error, children }: LabeledProps): ReactNode {
  const id = useId();
  const remark = error ?? hint;
  const remarkId = remark && `${id}-remark`;
  return (
    <Flex direction="column" gap="1">
      <Text as="label" htmlFor={id} size="2" weight="medium">
        {label}
      </Text>
      {children({ id, 'aria-invalid': error !== undefined, 'aria-describedby': remarkId })}
      {remark && (
        <Text id={remarkId} size="2" color={error ? 'red' : 'gray'} aria-live="polite">
          <SafeText>{remark}</SafeText>
        </Text>
      )}
    </Flex>
  );
}
