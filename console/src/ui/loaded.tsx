import { Flex, Skeleton, VisuallyHidden } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { isRefusal } from '../api/client.ts';
import { Notice, errorInWords } from './notice.tsx';
import { SafeText } from './safe-text.tsx';

interface LoadedProps<Data> {
  query: { data: Data | undefined; error: Error | null };
  children: (data: Data) => ReactNode;
}

export function Loading(): ReactNode {
  return (
    <Flex direction="column" gap="3" py="2" aria-busy>
      <VisuallyHidden>Loading</VisuallyHidden>
      <Skeleton height="1rem" width="60%" />
      <Skeleton height="1rem" width="35%" />
    </Flex>
  );
}

/** Data outlives a lost connection, marked as stale, but not a refusal. */
export function Loaded<Data>({ query: { data, error }, children }: LoadedProps<Data>): ReactNode {
  if (data === undefined && !error) return <Loading />;
  const isShown = data !== undefined && !isRefusal(error);
  return (
    <>
      {error && (
        <Notice color="red">
          <SafeText>{errorInWords(error)}</SafeText>
          {isShown && ' What you see may be out of date.'}
          {!isRefusal(error) && ' Trying again…'}
        </Notice>
      )}
      {isShown && children(data)}
    </>
  );
}
