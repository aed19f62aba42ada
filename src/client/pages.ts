// Follows next_cursor.
import type { Page } from '../api/values.ts';

const MAX_PAGE_SIZE = 1000;

export type PageReader<Item> = (paging: { cursor?: string; limit: number }) => Promise<Page<Item>>;

export async function* itemsOf<Item>(
  readPage: PageReader<Item>,
  count = Infinity,
  start?: string,
): AsyncGenerator<Item> {
  let cursor: string | null | undefined = start;
  for (let left = count; left > 0 && cursor !== null;) {
    const page: Page<Item> = await readPage({ cursor, limit: Math.min(left, MAX_PAGE_SIZE) });
    yield* page.items;
    left -= page.items.length;
    cursor = page.next_cursor;
  }
}

export async function collect<Item>(readPage: PageReader<Item>, count?: number, start?: string): Promise<Item[]> {
  const items: Item[] = [];
  for await (const item of itemsOf(readPage, count, start)) items.push(item);
  return items;
}
