// Takes whatever commands have queued up, with no timer, and answers them after their commit.
import type { Logger } from 'pino';
import { problem } from '../api/problem.ts';
import type { Command } from '../core/decide.ts';
import { type Refusable, Refusal } from '../core/refusal.ts';
import { type CommandName, type CommandResult, RULES } from '../core/rules.ts';
import { SECOND_MS } from '../core/time.ts';
import { LOCK_TIMEOUT, sqlState } from './database.ts';
import type { Entry } from './tenant-batch.ts';
import type { Transactor } from './transaction.ts';
import { LACKS_KEY, MissingKey } from './vault.ts';

export const MAX_QUEUED_PER_TENANT = 5000;
const MAX_BATCH = 512;
/** Below this, a batch's fixed cost is more than overlapping it gains. */
const MIN_SPLIT_SIZE = 16;
/** Transactions over any tenants that are free, and transactions that each wait for one tenant's lock. */
const MAX_LANES = { free: 2, waiting: 4 };
const MAX_WAIT_MS = 20 * SECOND_MS;
const RETRY_MS = 100;

/** SQLSTATE classes that one command's data can cause. */
const DATA_FAULT = /^(22|23|54|P0)/;

export const unavailable = (why: string): Refusal =>
  new Refusal(problem('unavailable', `${why} Repeat the call with the same idempotency key.`), null);

interface Waiter extends Entry {
  queuedAtMs: number;
  /** Its batch was refused by the database, so it is tried once more by itself. */
  suspect: boolean;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

interface TenantQueue {
  tenantId: string;
  waiters: Waiter[];
  lane: keyof typeof MAX_LANES;
  /** How many of its batches are under way, and the size of the latest. */
  underWay: number;
  latestSize: number;
}

type Taken = Map<TenantQueue, Waiter[]>;

export class Writer {
  readonly #transactor: Transactor;
  readonly #log: Logger;
  readonly #queues = new Map<string, TenantQueue>();
  /** Queues whose next batch can start, longest waiting first. */
  readonly #ready = { free: new Set<TenantQueue>(), waiting: new Set<TenantQueue>() };
  readonly #busy = { free: new Set<Promise<void>>(), waiting: new Set<Promise<void>>() };
  #isScheduled = false;
  #isClosed = false;
  #isRetryDue = false;

  constructor(transactor: Transactor, log: Logger) {
    this.#transactor = transactor;
    this.#log = log;
  }

  submit<Name extends CommandName>(command: Command<Name>): Promise<Refusable<CommandResult<Name>>> {
    if (this.#isClosed) return Promise.resolve(unavailable('Bursar is shutting down.'));
    const { tenantId } = command;
    const queue = this.#queues.get(tenantId) ?? { tenantId, waiters: [], lane: 'free', underWay: 0, latestSize: 0 };
    if (queue.waiters.length >= MAX_QUEUED_PER_TENANT * (RULES[command.name].brake ? 2 : 1)) {
      return Promise.resolve(unavailable('This tenant has too many calls waiting.'));
    }
    return new Promise((resolve, reject) => {
      queue.waiters.push({ command, outcome: undefined, queuedAtMs: Date.now(), suspect: false, resolve, reject });
      this.#queues.set(tenantId, queue);
      this.#offer(queue);
    });
  }

  /** A tenant's next batch is decided while its last is being written, so that neither this process nor the database idles. */
  #offer(queue: TenantQueue): void {
    const { tenantId, waiters, lane, underWay, latestSize } = queue;
    const mayOverlap = underWay === 1 && waiters.length >= latestSize / 2 && this.#transactor.canDecideAhead(tenantId);
    if (waiters.length === 0 || (underWay > 0 && !mayOverlap)) return;
    this.#ready[lane].add(queue);
    this.#schedule();
  }

  /** Overlapping batches are kept alike in size: a small one would finish long before a large one is ready. */
  #nextSize({ tenantId, waiters, latestSize }: TenantQueue): number {
    const firstSuspect = waiters.findIndex(({ suspect }) => suspect);
    if (firstSuspect >= 0) return Math.max(1, firstSuspect);
    if (waiters.length <= MIN_SPLIT_SIZE || !this.#transactor.canDecideAhead(tenantId)) return waiters.length;
    return Math.max(MIN_SPLIT_SIZE, Math.ceil((latestSize + waiters.length) / 2));
  }

  /** Answers what is queued, and refuses anything new. */
  async close(): Promise<void> {
    this.#isClosed = true;
    while (this.#queues.size > 0) {
      this.#startBatches();
      await Promise.race([...this.#busy.free, ...this.#busy.waiting]);
    }
  }

  // After the event loop's turn, so that requests which arrived together share a batch.
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      this.#startBatches();
    });
  }

  #startBatches(): void {
    for (const lane of ['free', 'waiting'] as const) {
      const busy = this.#busy[lane];
      while (this.#ready[lane].size > 0 && busy.size < MAX_LANES[lane]) {
        const running = this.#run(this.#take(lane), lane === 'waiting').then(() => {
          busy.delete(running);
          this.#schedule();
        });
        busy.add(running);
      }
    }
    if (this.#ready.waiting.size === 0 || this.#isRetryDue) return;
    this.#isRetryDue = true;
    setTimeout(() => this.#retryWaiting(), RETRY_MS).unref();
  }

  /** A tenant whose lock has come free must not queue behind those whose locks have not. */
  #retryWaiting(): void {
    this.#isRetryDue = false;
    for (const queue of this.#ready.waiting) {
      this.#ready.waiting.delete(queue);
      queue.lane = 'free';
      this.#offer(queue);
    }
  }

  #take(lane: TenantQueue['lane']): Taken {
    const taken: Taken = new Map();
    let room = MAX_BATCH;
    for (const queue of this.#ready[lane]) {
      this.#ready[lane].delete(queue);
      const waiters = queue.waiters.splice(0, Math.min(room, this.#nextSize(queue)));
      taken.set(queue, waiters);
      queue.underWay += 1;
      queue.latestSize = waiters.length;
      room -= waiters.length;
      if (room === 0 || lane === 'waiting') break;
    }
    return taken;
  }

  async #run(taken: Taken, waitForLocks: boolean): Promise<void> {
    try {
      const running = this.#transactor.run(
        new Map([...taken].map(([{ tenantId }, waiters]) => [tenantId, waiters])),
        waitForLocks,
      );
      for (const queue of taken.keys()) if (queue.waiters.length > 0) setImmediate(() => this.#offer(queue));
      await running;
    } catch (error) {
      this.#blame([...taken.values()].flat(), error);
    }
    for (const [queue, waiters] of taken) {
      const unanswered = waiters.filter((waiter) => !this.#answer(waiter));
      if (unanswered.length > 0) {
        queue.waiters.unshift(...unanswered);
        this.#ready.free.delete(queue);
        queue.lane = 'waiting';
      }
      queue.underWay -= 1;
      if (queue.underWay === 0 && queue.waiters.length === 0) this.#queues.delete(queue.tenantId);
      this.#offer(queue);
    }
  }

  /** Replaces the outcomes of a batch that was not confirmed. A waiter left with none is tried again. */
  #blame(waiters: Waiter[], error: unknown): void {
    const state = sqlState(error);
    const why = error instanceof MissingKey ? LACKS_KEY : 'The database did not confirm this call.';
    const isDataFault = DATA_FAULT.test(state);
    if (state !== LOCK_TIMEOUT) this.#log.error({ err: error }, 'a batch was not committed');
    for (const waiter of waiters) {
      if (isDataFault) waiter.outcome = waiter.suspect && waiters.length === 1 ? { error } : undefined;
      else if (state === LOCK_TIMEOUT) waiter.outcome = undefined;
      else waiter.outcome = { result: unavailable(why) };
      waiter.suspect ||= isDataFault;
    }
  }

  #answer(waiter: Waiter): boolean {
    const { outcome } = waiter;
    if (!outcome && Date.now() - waiter.queuedAtMs < MAX_WAIT_MS) return false;
    if (!outcome) waiter.resolve(unavailable('This tenant has been locked for too long.'));
    else if ('error' in outcome) waiter.reject(outcome.error);
    else waiter.resolve(outcome.result);
    return true;
  }
}
