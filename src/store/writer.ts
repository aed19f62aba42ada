// Takes whatever commands have queued up, with no timer, and answers them after their commit.
import type { Logger } from 'pino';
import { problem } from '../api/problem.ts';
import type { Command } from '../core/decide.ts';
import { type Refusable, Refusal } from '../core/refusal.ts';
import { type CommandName, type CommandResult, RULES } from '../core/rules.ts';
import { SECOND_MS } from '../core/time.ts';
import { DatabaseUnavailable, LOCK_TIMEOUT, Overloaded, sqlState } from './database.ts';
import { MAX_BACKLOG_MS, MAX_FULL_QUEUES } from './fair-share.ts';
import type { Entry } from './tenant-batch.ts';
import type { Transactor } from './transaction.ts';
import { LACKS_KEY, MissingKey } from './vault.ts';

export const MAX_QUEUED_PER_TENANT = 5000;
export const MAX_BATCH = 512;
const MIN_BATCH = 32;
/** Every tenant waits for the batches under way, so on a slow database they are made smaller. */
const BATCH_TARGET_MS = 250;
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

/** Turns a failure to reach the database into a refusal, and throws any other. */
export function asOutage(error: unknown): Refusal {
  if (!(error instanceof DatabaseUnavailable)) throw error;
  return unavailable(error instanceof Overloaded ? error.message : 'The database did not answer.');
}

const QUEUE_FULL = unavailable('This tenant has too many calls waiting.');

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
  msPerCommand: number;
}

type Taken = Map<TenantQueue, Waiter[]>;

export class Writer {
  readonly #transactor: Transactor;
  readonly #log: Logger;
  readonly #queues = new Map<string, TenantQueue>();
  /** Queues whose next batch can start, longest waiting first. */
  readonly #ready = { free: new Set<TenantQueue>(), waiting: new Set<TenantQueue>() };
  readonly #busy = { free: new Set<Promise<void>>(), waiting: new Set<Promise<void>>() };
  #batchSize = MAX_BATCH;
  #unanswered = 0;
  #sweptAtMs = 0;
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
    const queue = this.#queues.get(tenantId) ?? {
      tenantId,
      waiters: [],
      lane: 'free',
      underWay: 0,
      latestSize: 0,
      msPerCommand: 0,
    };
    if (this.#isFull(queue, RULES[command.name].brake === true)) return Promise.resolve(QUEUE_FULL);
    this.#unanswered += 1;
    return new Promise((resolve, reject) => {
      queue.waiters.push({ command, outcome: undefined, queuedAtMs: Date.now(), suspect: false, resolve, reject });
      this.#queues.set(tenantId, queue);
      this.#offer(queue);
    });
  }

  #isFull({ waiters: { length }, msPerCommand }: TenantQueue, isBrake: boolean): boolean {
    if (isBrake) return length >= 2 * MAX_QUEUED_PER_TENANT;
    // A tenant with few calls waiting is not the cause.
    if (length >= MIN_SPLIT_SIZE && this.#unanswered >= MAX_FULL_QUEUES * MAX_QUEUED_PER_TENANT) return true;
    return length >= MAX_QUEUED_PER_TENANT || (length >= MAX_BATCH && length * msPerCommand > MAX_BACKLOG_MS);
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
    let room = this.#batchSize;
    // Busy tenants share a batch, so that a quiet one does not wait for a batch of each.
    const share = lane === 'waiting' ? room : Math.max(MIN_SPLIT_SIZE, Math.floor(room / this.#ready.free.size));
    for (const queue of this.#ready[lane]) {
      this.#ready[lane].delete(queue);
      const waiters = queue.waiters.splice(0, Math.min(room, share, this.#nextSize(queue)));
      taken.set(queue, waiters);
      queue.underWay += 1;
      queue.latestSize = waiters.length;
      room -= waiters.length;
      if (room === 0 || lane === 'waiting') break;
    }
    return taken;
  }

  async #run(taken: Taken, waitForLocks: boolean): Promise<void> {
    const startMs = performance.now();
    try {
      const running = this.#transactor.run(
        new Map([...taken].map(([{ tenantId }, waiters]) => [tenantId, waiters])),
        waitForLocks,
      );
      for (const queue of taken.keys()) if (queue.waiters.length > 0) setImmediate(() => this.#offer(queue));
      await running;
      this.#notePace(taken, performance.now() - startMs, waitForLocks);
    } catch (error) {
      this.#blame([...taken.values()].flat(), error);
    }
    for (const [queue, waiters] of taken) {
      const unanswered = waiters.filter((waiter) => !this.#answer(waiter));
      this.#unanswered -= waiters.length - unanswered.length;
      if (unanswered.length > 0) {
        queue.waiters.unshift(...unanswered);
        this.#ready.free.delete(queue);
        queue.lane = 'waiting';
      }
      queue.underWay -= 1;
      if (queue.underWay === 0 && queue.waiters.length === 0) this.#queues.delete(queue.tenantId);
      this.#offer(queue);
    }
    if (Date.now() - this.#sweptAtMs >= SECOND_MS) this.#refuseOverdue();
  }

  /** Or a database that has stopped answering would keep a queue waiting for one timeout after another. */
  #refuseOverdue(): void {
    this.#sweptAtMs = Date.now();
    for (const queue of this.#queues.values()) {
      const { waiters, lane, underWay } = queue;
      const firstInTime = waiters.findIndex((waiter) => !this.#answer(waiter));
      this.#unanswered -= waiters.splice(0, firstInTime < 0 ? waiters.length : firstInTime).length;
      if (waiters.length > 0) continue;
      this.#ready[lane].delete(queue);
      if (underWay === 0) this.#queues.delete(queue.tenantId);
    }
  }

  #notePace(taken: Taken, elapsedMs: number, waitedForLocks: boolean): void {
    const size = [...taken.values()].reduce((sum, waiters) => sum + waiters.length, 0);
    if (size < MIN_SPLIT_SIZE) return;
    const fitting = Math.floor((size * BATCH_TARGET_MS) / elapsedMs);
    if (!waitedForLocks) this.#batchSize = Math.min(MAX_BATCH, Math.max(MIN_BATCH, fitting));
    for (const [queue, waiters] of taken) queue.msPerCommand = elapsedMs / waiters.length;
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
    if (!outcome) waiter.resolve(unavailable('This tenant has been locked or busy for too long.'));
    else if ('error' in outcome) waiter.reject(outcome.error);
    else waiter.resolve(outcome.result);
    return true;
  }
}
