// The event chain: each hash covers its event and, through the previous hash, all before it.
import type { Event } from '../api/events.ts';
import { canonical, sha256 } from './hashing.ts';

export type NewEvent = Omit<Event, 'seq' | 'at' | 'hash'>;

export interface ChainHead {
  seq: number;
  hash: string;
}

/** Its `anchor`, if it has one, is the tenant and the head at the last event that was pruned. */
export const PRUNED_EVENT = 'history.pruned';

/** The chain starts from the tenant's id, so that one tenant's log cannot stand in for another's. */
export const chainStart = (tenantId: string): ChainHead => ({ seq: 0, hash: sha256(tenantId) });

export function appendEvent(head: ChainHead, at: string, event: NewEvent): Event {
  const { type, actor, run_id, action_id, data } = event;
  const seq = head.seq + 1;
  // The fields are in canonical order already, which spares sorting them for every event.
  const before = JSON.stringify({ action_id, actor, at }).slice(0, -1);
  const after = JSON.stringify({ run_id, seq, type }).slice(1);
  const hash = sha256(`${head.hash}${before},"data":${canonical(data)},${after}`);
  return { seq, at, type, actor, run_id, action_id, data, hash };
}

/** Checks a tenant's events from the first. Returns the seq of the first one that is altered or missing. */
export function findChainBreak(tenantId: string, events: Iterable<Event>): number | undefined {
  let head = chainStart(tenantId);
  for (const event of events) {
    const expected = appendEvent(head, event.at, event);
    if (event.seq !== expected.seq || event.hash !== expected.hash) return expected.seq;
    head = expected;
  }
  return undefined;
}
