import type { Draft } from './draft.ts';

export const countOf = (draft: Draft, id: string): number => draft.find('counters', id)?.count ?? 0;

/** Returns the new count. */
export const addOne = (draft: Draft, id: string): number =>
  draft.put('counters', { tenant_id: draft.tenantId, id, count: countOf(draft, id) + 1 }).count;
