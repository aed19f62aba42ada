// Background work: lets time act on records that are due, and takes jobs.
import type { Job } from '../core/records.ts';
import { type JobQueue, QUEUE_NAMES, type QueueName } from '../store/job-queue.ts';
import type { Services } from './services.ts';
import { Sweeper } from './sweeper.ts';

const POLL_INTERVAL_MS = 500;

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
  /** How many jobs of each kind run at once. Zero for a process that has no tools or agents. */
  concurrency: number;
  perform: (job: Job) => Promise<void>;
}

export class Worker {
  readonly #services: Services;
  readonly #jobs: JobQueue;
  readonly #options: WorkerOptions;
  readonly #sweeper: Sweeper;
  readonly #running = { runs: new Set<Promise<void>>(), actions: new Set<Promise<void>>() };
  readonly #sweep = oneAtATime(() => this.#logged(this.#sweeper.sweep()));
  readonly #fill = {
    runs: oneAtATime(() => this.#logged(this.#take('runs'))),
    actions: oneAtATime(() => this.#logged(this.#take('actions'))),
  };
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
    for (const name of QUEUE_NAMES) this.#jobs.on(name, () => void this.#fill[name]());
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
    await this.#pass();
    await Promise.all([this.#sweeper.finish(), this.#finishRunning()]);
  }

  #pass(): Promise<unknown> {
    return Promise.all([this.#sweep(), this.#fill.runs(), this.#fill.actions()]);
  }

  #finishRunning(): Promise<unknown> {
    return Promise.all([...this.#running.runs, ...this.#running.actions]);
  }

  #logged(work: Promise<unknown>): Promise<void> {
    return work.then(
      () => {},
      (error: unknown) => this.#services.log.error({ err: error }, 'background work failed'),
    );
  }

  async #take(name: QueueName): Promise<void> {
    const running = this.#running[name];
    const room = this.#options.concurrency - running.size;
    if (room <= 0 || this.#isStopping) return;
    for (const { id, data } of await this.#jobs.take(name, room)) {
      this.#jobsTaken += 1;
      const job = this.#logged(this.#options.perform(data).finally(() => this.#jobs.finish(name, id))).then(() => {
        running.delete(job);
        if (this.#poll) void this.#fill[name]();
      });
      running.add(job);
    }
  }
}
