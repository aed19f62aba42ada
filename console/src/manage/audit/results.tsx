import { Progress } from '@radix-ui/themes';
import { useInfiniteQuery } from '@tanstack/react-query';
import { type ReactNode, useEffect, useId, useState } from 'react';
import { type EventFilter, bursar } from '../../api/client.ts';
import { formatCount } from '../../../../src/format/money.ts';
import { Muted } from '../../ui/layout.tsx';
import { Loading } from '../../ui/loaded.tsx';
import { Notice, errorInWords } from '../../ui/notice.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { QuietButton } from '../parts/page.tsx';
import { counted } from '../parts/quantity.ts';
import { EventEntry } from './event-entry.tsx';

const PAGE_SIZE = 50;

/** The server looks at a bounded stretch of the log per call, so this asks until it has enough or is stopped. */
export function Results({ filter }: { filter: EventFilter }): ReactNode {
  const [wanted, setWanted] = useState(PAGE_SIZE);
  const { data, error, hasNextPage, isFetching, fetchNextPage, refetch } = useInfiniteQuery({
    queryKey: ['manage', 'audit', filter, useId()],
    queryFn: ({ pageParam }) => bursar.listEvents({ ...filter, order: 'desc', cursor: pageParam, limit: PAGE_SIZE }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    // Fetching again would repeat the whole search, and move the rows under the reader.
    staleTime: 'static',
    refetchInterval: false,
    gcTime: 0,
  });
  const events = data?.pages.flatMap(({ items }) => items) ?? [];
  const isSearching = hasNextPage && !error && events.length < wanted;
  useEffect(() => {
    if (isSearching && !isFetching) void fetchNextPage();
  }, [isSearching, isFetching, fetchNextPage, data]);

  if (!data && !error) return <Loading />;
  // A cursor is the number of the last event looked at.
  const [firstCursor, cursor] = [Number(data?.pages[0]?.next_cursor), Number(data?.pages.at(-1)?.next_cursor)];
  const status = hasNextPage
    ? `${counted(events.length, 'event')} so far. Up to ${formatCount(cursor - 1)} older ones are not yet searched.`
    : events.length === 0
      ? 'No event matches.'
      : `${counted(events.length, 'event')}. There are no more.`;
  return (
    <>
      {events.length > 0 && (
        <ol className="rows m-events">
          {events.map((event) => (
            <li key={event.seq}>
              <EventEntry event={event} />
            </li>
          ))}
        </ol>
      )}
      {error && (
        <Notice color="red">
          <SafeText>{errorInWords(error)}</SafeText>
        </Notice>
      )}
      {isSearching && <Progress aria-label="Searching" value={100 * (1 - cursor / firstCursor)} />}
      <div className="m-spread">
        <output>{data && <Muted>{isSearching ? `Searching… ${status}` : status}</Muted>}</output>
        {error ? (
          <QuietButton onClick={() => void (data ? fetchNextPage() : refetch())}>Try again</QuietButton>
        ) : (
          hasNextPage && (
            <QuietButton onClick={() => setWanted(isSearching ? 0 : events.length + PAGE_SIZE)}>
              {isSearching ? 'Stop' : 'Search further back'}
            </QuietButton>
          )
        )}
      </div>
    </>
  );
}
