// Background work: lets time act on records that are due, and takes jobs.
import type { Job } from '../core/records.ts';
import { type JobQueue, QUEUE_NAMES, type QueueName } from '../store/job-queue.ts';
import { updateTotals } from './reports.ts';
import type { Services } from './services.ts';
import { Sweeper } from './sweeper.ts';

const POLL_INTERVAL_MS = 500;
/** A report adds whatever has come since, so this only bounds how much that is. */
const TOTALS_INTERVAL_MS = 300_000;

/** Runs one call of `work` at a time. Asking during a call queues one more, so that no wake-up is lost. */
function oneAtATime(work: () => Promise<void>): () => Promise<void> {
  let latest: Promise<void> = Promise.resolve();
  let isQueued = false;
  return () => {
    if (isQueued) return latest;
    isQueued = true;
    latest = latest.then(() => {
      isQueued = false;
      return work();
    });
    return latest;
  };
}

export interface WorkerOptions {
  /** How many jobs of each queue run at once. */
  concurrency: Record<QueueName, number>;
  perform: (job: Job) => Promise<void>;
}

interface Lane {
  name: QueueName;
  running: Set<Promise<void>>;
  /** Deleted together, so that no job's place is kept for that. */
  doneIds: string[];
  fill: () => Promise<void>;
}

export class Worker {
  readonly #services: Services;
  readonly #jobs: JobQueue;
  readonly #options: WorkerOptions;
  readonly #sweeper: Sweeper;
  readonly #sweep = oneAtATime(() => this.#logged(this.#sweeper.sweep()));
  readonly #lanes: Lane[] = QUEUE_NAMES.map((name) => {
    const lane: Lane = {
      name,
      running: new Set(),
      doneIds: [],
      fill: oneAtATime(() => this.#logged(this.#take(lane))),
    };
    return lane;
  });
  readonly #sumUp = oneAtATime(() =>
    this.#logged(updateTotals(this.#services.storage, undefined, this.#services.stopped)),
  );
  #totals: NodeJS.Timeout | undefined;
  #poll: NodeJS.Timeout | undefined;
  #isStopping = false;
  #jobsTaken = 0;

  constructor(services: Services, jobs: JobQueue, options: WorkerOptions) {
    this.#services = services;
    this.#jobs = jobs;
    this.#options = options;
    this.#sweeper = new Sweeper(services);
  }

  // Polling finds other processes' jobs: LISTEN does not survive a transaction pooler.
  start(): void {
    for (const { name, fill } of this.#lanes) this.#jobs.on(name, () => void fill());
    this.#totals = setInterval(() => void this.#sumUp(), TOTALS_INTERVAL_MS);
    this.#poll = setInterval(() => void this.#pass(), POLL_INTERVAL_MS);
    void this.#pass();
  }

  /** Does all the work that is ready now, and whatever that gives rise to. */
  async drain(): Promise<void> {
    for (let takenBefore = -1; takenBefore !== this.#jobsTaken;) {
      takenBefore = this.#jobsTaken;
      await this.#finishRunning();
      await this.#sweep();
      await this.#sweeper.finish();
      await this.#pass();
    }
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    clearInterval(this.#poll);
    clearInterval(this.#totals);
    await this.#pass();
    await Promise.all([this.#sweeper.finish(), this.#finishRunning()]);
  }

  #pass(): Promise<unknown> {
    return Promise.all([this.#sweep(), ...this.#lanes.map(({ fill }) => fill())]);
  }

  #finishRunning(): Promise<unknown> {
    return Promise.all(this.#lanes.flatMap(({ running }) => [...running]));
  }

  #logged(work: Promise<unknown>): Promise<void> {
    return work.then(
      () => {},
      (error: unknown) => this.#services.log.error({ err: error }, 'background work failed'),
    );
  }

  async #take({ name, running, doneIds, fill }: Lane): Promise<void> {
    const room = this.#options.concurrency[name] - running.size;
    const [taken] = await Promise.all([
      room > 0 && !this.#isStopping ? this.#jobs.take(name, room) : [],
      doneIds.length > 0 && this.#logged(this.#jobs.finish(name, doneIds.splice(0))),
    ]);
    for (const { id, data } of taken) {
      this.#jobsTaken += 1;
      const job = this.#logged(this.#options.perform(data)).then(() => {
        running.delete(job);
        doneIds.push(id);
        if (this.#poll) void fill();
      });
      running.add(job);
    }
  }
}
