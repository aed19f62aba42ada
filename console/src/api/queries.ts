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
import { type PageReader, collect } from '../../../src/client/pages.ts';
import {
  type Action,
  type Event,
  type Identity,
  type Output,
  type Page,
  type Request,
  type Reservation,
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
/** Each resource takes a call, and an action may name a hundred. */
const MAX_RESOURCES_SEARCHED = 10;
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

export type ActionFilter = Omit<Request<'listActions'>, 'cursor' | 'limit'>;
export type RunFilter = Pick<Request<'listRuns'>, 'status' | 'agent' | 'user'>;

function usePages<Item>(queryKey: unknown[], list: PageReader<Item>): PagedQuery<Item> {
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

export const useActions = (filter: ActionFilter): PagedQuery<Action> =>
  usePages(['actions', filter], (paging) => bursar.listActions({ ...filter, ...paging }));

/** The other actions on any of this one's resources, newest first, without the version that it replaced. */
export const useRelatedActions = ({
  id,
  resources,
  edited_from,
}: Action): UseQueryResult<{ items: Action[]; isPartial: boolean }> =>
  useQuery({
    queryKey: ['related-actions', id],
    async queryFn() {
      const searched = resources.slice(0, MAX_RESOURCES_SEARCHED);
      const pages = await Promise.all(searched.map((resource) => bursar.listActions({ resource, limit: PAGE_SIZE })));
      const others = new Map(pages.flatMap(({ items }) => items.map((action) => [action.id, action])));
      for (const version of [id, edited_from ?? id]) others.delete(version);
      return {
        items: [...others.values()].sort((a, b) => (a.id < b.id ? 1 : -1)),
        isPartial: searched.length < resources.length || pages.some((page) => page.next_cursor !== null),
      };
    },
  });

export const useHeldMoney = (): PagedQuery<Reservation> =>
  usePages(['held-money'], (paging) => bursar.listReservations({ state: 'unknown', ...paging }));

export const useRuns = (filter: RunFilter = {}): PagedQuery<Run> =>
  usePages(['runs', filter], (paging) => bursar.listRuns({ ...filter, ...paging }));

/** Every run below a root, oldest first. */
export const useDescendants = (root_id: string): UseQueryResult<Run[]> =>
  useQuery({
    queryKey: ['descendants', root_id],
    queryFn: async () => (await collect((paging) => bursar.listRuns({ root_id, ...paging }))).reverse(),
  });

export const useAgents = (): UseQueryResult<Output<'listAgents'>> =>
  useQuery({ queryKey: ['agents'], queryFn: () => bursar.listAgents(), refetchInterval: false });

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

/** The latest `count` events, and any since. They are append-only, so each poll asks only for new ones. */
export const useEvents = (
  run_id: string,
  action_id: string | undefined,
  count: number,
): UseQueryResult<{ events: Event[]; hasEarlier: boolean }> =>
  useQuery({
    queryKey: ['events', run_id, action_id, count],
    placeholderData: (shown, query) =>
      query?.queryKey[1] === run_id && query.queryKey[2] === action_id ? shown : undefined,
    async queryFn({ client, queryKey }) {
      const known = client.getQueryData<{ events: Event[]; hasEarlier: boolean }>(queryKey);
      const filter = action_id === undefined ? { run_id } : { action_id };
      if (!known) {
        const latest = await collect((paging) => bursar.listEvents({ ...filter, ...paging, order: 'desc' }), count + 1);
        return { events: latest.slice(0, count).reverse(), hasEarlier: latest.length > count };
      }
      const after = String(known.events.at(-1)?.seq ?? 0);
      const added = await collect((paging) => bursar.listEvents({ ...filter, ...paging }), Infinity, after);
      return { ...known, events: [...known.events, ...added] };
    },
  });

export function refreshRun(runId: string): void {
  for (const kind of ['run', 'events']) void queryClient.invalidateQueries({ queryKey: [kind, runId] });
}
