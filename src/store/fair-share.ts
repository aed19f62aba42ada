// Shares something scarce between tenants, who take turns. Both the queue for it and the wait are bounded.
import { SECOND_MS } from '../core/time.ts';
import { Overloaded } from './database.ts';

export const MAX_TURN_WAIT_MS = 10 * SECOND_MS;
/** A queue is also full when it holds this much work, at the pace at which it has been served. */
export const MAX_BACKLOG_MS = 2 * SECOND_MS;
/** The pace of a shorter or younger queue says too little, so a burst is taken whole. */
const PACED_FROM = { size: 64, ageMs: 500 };
/** The process holds as many waiters as this many tenants with full queues. */
export const MAX_FULL_QUEUES = 10;

export interface ShareLimits {
  /** What waits for it, in the plural, for the refusal. */
  what: string;
  total: number;
  perTenant: number;
  waitingPerTenant: number;
}

/** Gives back all but `kept` of what was taken. Giving back twice does no harm. */
export type Release = (kept?: number) => void;

interface Waiter {
  amount: number;
  grant(): void;
}

interface Queue {
  waiters: Set<Waiter>;
  startMs: number;
  granted: number;
}

function isBacklogged({ waiters: { size }, startMs, granted }: Queue): boolean {
  const ageMs = Date.now() - startMs;
  return size >= PACED_FROM.size && ageMs >= PACED_FROM.ageMs && size * ageMs > granted * MAX_BACKLOG_MS;
}

export class FairShare {
  readonly #limits: ShareLimits;
  readonly #held = new Map<string, number>();
  /** In the order of their turns. */
  readonly #queues = new Map<string, Queue>();
  #heldInAll = 0;
  #waitingInAll = 0;

  constructor(limits: ShareLimits) {
    this.#limits = limits;
  }

  /** Rejects with `Overloaded`. */
  take(tenantId: string, amount: number): Promise<Release> {
    const { what, waitingPerTenant } = this.#limits;
    const queue = this.#queues.get(tenantId) ?? { waiters: new Set(), startMs: Date.now(), granted: 0 };
    const { waiters } = queue;
    // A tenant with nothing waiting is not the cause, and always gets a place.
    const isCrowded = waiters.size > 0 && this.#waitingInAll >= waitingPerTenant * MAX_FULL_QUEUES;
    if (waiters.size >= waitingPerTenant || isCrowded || isBacklogged(queue)) {
      return Promise.reject(new Overloaded(`This tenant has too many ${what} waiting.`));
    }
    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      const grant = (): void => {
        clearTimeout(timer);
        resolve(this.#hold(tenantId, amount));
      };
      const waiter = { amount, grant };
      waiters.add(waiter);
      this.#queues.set(tenantId, queue);
      this.#waitingInAll += 1;
      this.#serve();
      if (!waiters.has(waiter)) return;
      timer = setTimeout(() => {
        this.#leave(tenantId, queue, waiter);
        reject(new Overloaded(`This tenant's ${what} have waited too long.`));
        this.#serve();
      }, MAX_TURN_WAIT_MS);
    });
  }

  async inTurn<Result>(tenantId: string, work: () => Promise<Result>): Promise<Result> {
    const release = await this.take(tenantId, 1);
    try {
      return await work();
    } finally {
      release();
    }
  }

  #count(tenantId: string, change: number): void {
    const held = (this.#held.get(tenantId) ?? 0) + change;
    if (held === 0) this.#held.delete(tenantId);
    else this.#held.set(tenantId, held);
    this.#heldInAll += change;
  }

  #hold(tenantId: string, amount: number): Release {
    this.#count(tenantId, amount);
    return (kept = 0) => {
      if (kept >= amount) return;
      this.#count(tenantId, kept - amount);
      amount = kept;
      this.#serve();
    };
  }

  #leave(tenantId: string, { waiters }: Queue, waiter: Waiter): void {
    waiters.delete(waiter);
    this.#waitingInAll -= 1;
    if (waiters.size === 0) this.#queues.delete(tenantId);
  }

  #serve(): void {
    const { total, perTenant } = this.#limits;
    // A map visits an entry again when it is moved to the end.
    for (const [tenantId, queue] of this.#queues) {
      const next = queue.waiters.values().next().value as Waiter;
      if ((this.#held.get(tenantId) ?? 0) + next.amount > perTenant) continue;
      // Smaller ones do not pass it, or its turn might never come.
      if (this.#heldInAll + next.amount > total) return;
      this.#leave(tenantId, queue, next);
      if (this.#queues.delete(tenantId)) this.#queues.set(tenantId, queue);
      queue.granted += 1;
      next.grant();
    }
  }
}
