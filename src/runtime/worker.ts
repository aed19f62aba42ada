// Background work: lets time act on records that are due, and takes jobs.
import type { Job } from '../core/records.ts';
import { DAY_MS, HOUR_MS } from '../core/time.ts';
import { type JobQueue, QUEUE_NAMES, type QueueName } from '../store/job-queue.ts';
import { deleteOldDetails } from '../store/retention/details.ts';
import { updateTotals } from './reports.ts';
import type { Services } from './services.ts';
import { Sweeper } from './sweeper.ts';

const POLL_INTERVAL_MS = 500;
/** A report adds whatever has come since, so this only bounds how much that is. */
const TOTALS_INTERVAL_MS = 300_000;
/** Places beyond a lane's concurrency, so that a tenant need not wait for another's slow jobs to end. */
const SPARE_SHARE = 0.25;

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
  retentionDays: number;
  perform: (job: Job) => Promise<void>;
}

interface Lane {
  name: QueueName;
  /** Each with its tenant. */
  running: Map<Promise<void>, string>;
  /** A tenant with no job running may have one waiting. */
  mayHaveNewcomer: boolean;
  /** Deleted together, so that no job's place is kept for that. */
  doneIds: string[];
  fill: () => Promise<void>;
}

function countByTenant(running: Lane['running']): Map<string, number> {
  const counts = new Map<string, number>();
  for (const tenantId of running.values()) counts.set(tenantId, (counts.get(tenantId) ?? 0) + 1);
  return counts;
}

function wake(lane: Lane): Promise<void> {
  lane.mayHaveNewcomer = true;
  return lane.fill();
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
      running: new Map(),
      mayHaveNewcomer: true,
      doneIds: [],
      fill: oneAtATime(() => this.#logged(this.#fill(lane))),
    };
    return lane;
  });
  readonly #sumUp = oneAtATime(() =>
    this.#logged(updateTotals(this.#services.storage, undefined, this.#services.stopped)),
  );
  readonly #forget = oneAtATime(() =>
    this.#logged(
      deleteOldDetails(this.#services.storage, this.#options.retentionDays * DAY_MS, () => this.#isStopping),
    ),
  );
  #retention: NodeJS.Timeout | undefined;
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
    for (const lane of this.#lanes) this.#jobs.on(lane.name, () => void wake(lane));
    this.#totals = setInterval(() => void this.#sumUp(), TOTALS_INTERVAL_MS);
    this.#retention = setInterval(() => void this.#forget(), HOUR_MS);
    void this.#forget();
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
    await this.#forget();
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    clearInterval(this.#poll);
    clearInterval(this.#totals);
    clearInterval(this.#retention);
    await this.#pass();
    await Promise.all([this.#sweeper.finish(), this.#forget(), this.#finishRunning()]);
  }

  #pass(): Promise<unknown> {
    return Promise.all([this.#sweep(), ...this.#lanes.map(wake)]);
  }

  #finishRunning(): Promise<unknown> {
    return Promise.all(this.#lanes.flatMap(({ running }) => [...running.keys()]));
  }

  #logged(work: Promise<unknown>): Promise<void> {
    return work.then(
      () => {},
      (error: unknown) => this.#services.log.error({ err: error }, 'background work failed'),
    );
  }

  async #fill(lane: Lane): Promise<void> {
    const { name, doneIds } = lane;
    await Promise.all([
      this.#takeFairly(lane),
      doneIds.length > 0 && this.#logged(this.#jobs.finish(name, doneIds.splice(0))),
    ]);
  }

  /** A free place goes first to a tenant with less than an equal share. A spare one goes only to a tenant with none. */
  async #takeFairly(lane: Lane): Promise<void> {
    const { name, running } = lane;
    const places = this.#options.concurrency[name];
    const counts = countByTenant(running);
    const served = [...counts].flatMap(([tenantId, count]) => (count >= places / counts.size ? tenantId : []));
    await this.#take(lane, places - running.size, served);
    if (served.length > 0 && running.size < places) await this.#take(lane, places - running.size);

    // Looking past a backlog reads all of it, so that is done only when something may have changed.
    while (lane.mayHaveNewcomer && running.size >= places && running.size < places * (1 + SPARE_SHARE)) {
      lane.mayHaveNewcomer = false;
      if ((await this.#take(lane, 1, [...new Set(running.values())])) > 0) lane.mayHaveNewcomer = true;
    }
  }

  async #take(lane: Lane, count: number, exceptTenantIds?: string[]): Promise<number> {
    const { name, running, doneIds, fill } = lane;
    const taken = count > 0 && !this.#isStopping ? await this.#jobs.take(name, count, exceptTenantIds) : [];
    for (const { id, data } of taken) {
      this.#jobsTaken += 1;
      const job = this.#logged(this.#options.perform(data)).then(() => {
        running.delete(job);
        doneIds.push(id);
        lane.mayHaveNewcomer ||= ![...running.values()].includes(data.tenant_id);
        if (this.#poll) void fill();
      });
      running.set(job, data.tenant_id);
    }
    return taken.length;
  }
}
