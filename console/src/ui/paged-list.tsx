import { Button } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { PagedQuery } from '../api/queries.ts';
import { Muted } from './layout.tsx';
import { Loaded } from './loaded.tsx';

interface PagedListProps<Item> {
  query: PagedQuery<Item>;
  empty: string;
  keep?: (item: Item) => boolean;
  children: (item: Item) => ReactNode;
}

export function PagedList<Item extends { id: string }>(props: PagedListProps<Item>): ReactNode {
  const { query, empty, keep = () => true, children } = props;
  return (
    <Loaded query={query}>
      {({ pages }) => {
        const items = pages.flatMap((page) => page.items).filter(keep);
        return (
          <>
            {items.length === 0 ? (
              <Muted>{query.hasNextPage ? 'None among the newest.' : empty}</Muted>
            ) : (
              <ul className="rows">
                {items.map((item) => (
                  <li key={item.id}>{children(item)}</li>
                ))}
              </ul>
            )}
            {query.hasNextPage && (
              <Button variant="soft" loading={query.isFetchingNextPage} onClick={() => void query.fetchNextPage()}>
                Show more
              </Button>
            )}
          </>
        );
      }}
    </Loaded>
  );
}
