// Everything that the console reads, and how it stays fresh.
import {
  type InfiniteData,
  MutationCache,
  QueryCache,
  QueryClient,
  type UseInfiniteQueryResult,
  type UseQueryResult,
  useInfiniteQuery,
  useQuery,
} from '@tanstack/react-query';
import {
  type Action,
  type Event,
  type Identity,
  type Output,
  type Page,
  type Request,
  type Run,
  bursar,
  isRefusal,
  isSignedOut,
} from './client.ts';

const LIST_POLL_MS = 3000;
/** Short enough to catch a state that lasts two seconds, as an unknown outcome can. */
const DETAIL_POLL_MS = 750;
const SLOW_POLL_MS = 15_000;
const PAGE_SIZE = 50;
const EVENTS_PAGE_SIZE = 1000;
const IDENTITY_KEY = ['identity'];

export const queryClient: QueryClient = new QueryClient({
  defaultOptions: {
    // Offline must show as a failure: a decision is never queued to be sent later.
    mutations: { networkMode: 'always' },
    queries: {
      networkMode: 'always',
      refetchInterval: LIST_POLL_MS,
      retry: (failures, error) => failures < 1 && !isRefusal(error),
    },
  },
  queryCache: new QueryCache({
    onError(error, { queryKey }) {
      if (!isSignedOut(error) || queryKey[0] === IDENTITY_KEY[0]) return;
      void queryClient.invalidateQueries({ queryKey: IDENTITY_KEY });
    },
  }),
  // Even a refused command suggests that what is on screen is out of date.
  mutationCache: new MutationCache({ onSettled: () => queryClient.invalidateQueries() }),
});

export type PagedQuery<Item> = UseInfiniteQueryResult<InfiniteData<Page<Item>>>;

function usePages<Item>(
  queryKey: unknown[],
  list: (paging: { cursor?: string; limit: number }) => Promise<Page<Item>>,
): PagedQuery<Item> {
  return useInfiniteQuery({
    queryKey,
    queryFn: ({ pageParam }) => list({ cursor: pageParam, limit: PAGE_SIZE }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
  });
}

export const useIdentity = (): UseQueryResult<Identity> =>
  useQuery({
    queryKey: IDENTITY_KEY,
    queryFn: () => bursar.whoAmI(),
    refetchInterval: ({ state }) => state.data !== undefined && !isSignedOut(state.error) && LIST_POLL_MS,
  });

export const useActions = (filter: Pick<Request<'listActions'>, 'state' | 'run_id'>): PagedQuery<Action> =>
  usePages(['actions', filter], (paging) => bursar.listActions({ ...filter, ...paging }));

export const useRuns = (): PagedQuery<Run> => usePages(['runs'], (paging) => bursar.listRuns(paging));

const isMoving = (action?: Action): boolean =>
  action !== undefined && ['approved', 'executing', 'unknown'].includes(action.state);

export const useAction = (action_id: string): UseQueryResult<Action> =>
  useQuery({
    queryKey: ['action', action_id],
    queryFn: () => bursar.getAction({ action_id }),
    refetchInterval: ({ state }) => (isMoving(state.data) ? DETAIL_POLL_MS : LIST_POLL_MS),
  });

export const useRun = (run_id: string): UseQueryResult<Output<'getRun'>> =>
  useQuery({ queryKey: ['run', run_id], queryFn: () => bursar.getRun({ run_id }) });

/** The models of a run's latest calls. A run does not name them itself. */
export const useModels = ({ id, ended_at }: Run): UseQueryResult<string[]> =>
  useQuery({
    queryKey: ['models', id],
    queryFn: () => bursar.listReservations({ run_id: id }),
    select: ({ items }) => [...new Set(items.flatMap(({ model }) => model ?? []))],
    refetchInterval: ended_at === null && SLOW_POLL_MS,
  });

/** Events are append-only, so each poll asks only for those after the last one that it has. */
export const useEvents = (run_id: string): UseQueryResult<Event[]> =>
  useQuery({
    queryKey: ['events', run_id],
    async queryFn({ client, queryKey }) {
      const events = [...(client.getQueryData<Event[]>(queryKey) ?? [])];
      let cursor: string | null = String(events.at(-1)?.seq ?? 0);
      while (cursor !== null) {
        const page: Page<Event> = await bursar.listEvents({ run_id, cursor, limit: EVENTS_PAGE_SIZE });
        events.push(...page.items);
        cursor = page.next_cursor;
      }
      return events;
    },
  });

export function refreshRun(runId: string): void {
  for (const kind of ['run', 'events']) void queryClient.invalidateQueries({ queryKey: [kind, runId] });
}
