// What the management pages read.
import { type UseQueryResult, keepPreviousData, useInfiniteQuery, useQuery } from '@tanstack/react-query';
import { type PageReader, collect } from '../../../src/client/pages.ts';
import { type Budget, type Member, type Output, type Overview, type Page, bursar } from '../api/client.ts';
import type { PagedQuery } from '../api/queries.ts';
import { useViewer } from '../session/identity.ts';

const PAGE_SIZE = 25;
/** Reports sum up many rows, and change slowly. */
const REPORT_POLL_MS = 15_000;

type ItemOf<Listed extends Page<unknown>> = Listed['items'][number];

export type Balance = ItemOf<Output<'listBalances'>>;
export type Key = ItemOf<Output<'listKeys'>>;

/** A list that grows by "Show more". `idOf` names each item, as a `PagedList` needs. */
export function useList<Item>(
  key: unknown[],
  list: PageReader<Item>,
  idOf: (item: Item) => string,
  { isReport = false } = {},
): PagedQuery<Item & { id: string }> {
  return useInfiniteQuery({
    queryKey: ['manage', ...key],
    async queryFn({ pageParam }) {
      const page = await list({ cursor: pageParam, limit: PAGE_SIZE });
      return { ...page, items: page.items.map((item) => ({ ...item, id: idOf(item) })) };
    },
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    ...(isReport && { refetchInterval: REPORT_POLL_MS }),
  });
}

export const useIsAdmin = (): boolean => useViewer().roles.includes('admin');

export const useOverview = (days: number): UseQueryResult<Overview> =>
  useQuery({
    queryKey: ['manage', 'overview', days],
    queryFn: () => bursar.getOverview({ days }),
    placeholderData: keepPreviousData,
    refetchInterval: REPORT_POLL_MS,
  });

export const useToolReport = (days: number): UseQueryResult<Output<'getToolReport'>> =>
  useQuery({
    queryKey: ['manage', 'tools', days],
    queryFn: () => bursar.getToolReport({ days }),
    placeholderData: keepPreviousData,
    refetchInterval: REPORT_POLL_MS,
  });

export const useBudgets = (): UseQueryResult<Budget[]> =>
  useQuery({ queryKey: ['manage', 'budgets'], queryFn: () => collect(bursar.listBudgets) });

export const useMembers = (): PagedQuery<Member> => useList(['members'], bursar.listMembers, ({ id }) => id);

export const usePolicy = (): UseQueryResult<Output<'getPolicy'>> =>
  useQuery({ queryKey: ['manage', 'policy'], queryFn: () => bursar.getPolicy() });
