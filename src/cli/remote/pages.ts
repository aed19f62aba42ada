import { type PageReader, collect, itemsOf } from '../../client/pages.ts';
import { warn } from './streams.ts';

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
