// Follows next_cursor.
import type { Page } from '../../api/values.ts';
import { warn } from './streams.ts';

const MAX_PAGE_SIZE = 1000;

type PageReader<Item> = (paging: { cursor?: string; limit: number }) => Promise<Page<Item>>;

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

/** Says so when it leaves some out. */
export async function newest<Item>(readPage: PageReader<Item>, count: number): Promise<Item[]> {
  const items = await collect(readPage, count + 1);
  if (items.length > count) warn(`These are the newest ${count}. For more, use --limit.\n`);
  return items.slice(0, count);
}

export async function find<Item>(
  readPage: PageReader<Item>,
  matches: (item: Item) => boolean,
): Promise<Item | undefined> {
  for await (const item of itemsOf(readPage)) if (matches(item)) return item;
  return undefined;
}
