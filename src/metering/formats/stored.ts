// The sizes of the responses that passed through, so that a request which points to one need not hold a whole window.
import { LRUCache } from 'lru-cache';

/** The items of one response share one, since its usage does not say how the tokens divide among them. */
export interface StoredSize {
  tokens: number;
}

/** By model as well as id, because another model counts the same content differently. */
const sizes = new LRUCache<string, StoredSize>({ max: 100_000 });

export const recall = (model: string, id: unknown): StoredSize | undefined =>
  typeof id === 'string' ? sizes.get(`${model} ${id}`) : undefined;

export function remember(model: string, ids: (string | undefined)[], tokens: number): void {
  const size = { tokens };
  // A server that uses an id twice could mean either.
  for (const id of ids) if (id && tokens > (recall(model, id)?.tokens ?? 0)) sizes.set(`${model} ${id}`, size);
}
