// Jobs carry ids and only wake work up. Rows are the truth, so a lost or repeated job does no harm.
import { EventEmitter } from 'node:events';
import { PgBoss } from 'pg-boss';
import type { Logger } from 'pino';
import type { Sql } from '../api/definitions.ts';
import type { Job } from '../core/records.ts';
import { type Database, sqlOn } from './database.ts';
import type { JobSink } from './transaction.ts';

/** Apart, so that long agent turns and slow receivers never keep an approved action waiting. */
export const QUEUE_NAMES = ['runs', 'actions', 'notifications'] as const;
export type QueueName = (typeof QUEUE_NAMES)[number];

const QUEUES: Record<Job['type'], QueueName> = {
  host: 'runs',
  execute: 'actions',
  reconcile: 'actions',
  deliver: 'notifications',
};

const queueOf = (job: Job): QueueName => QUEUES[job.type];

const forBoss = (sql: Sql): { executeSql(text: string, values?: unknown[]): Promise<{ rows: unknown[] }> } => ({
  executeSql: async (text, values) => ({ rows: await sql(text, values) }),
});

/** Emits a queue's name when this process has committed jobs to it. */
export class JobQueue extends EventEmitter<Record<QueueName, []>> implements JobSink {
  readonly #boss: PgBoss;

  constructor(database: Database, log: Logger) {
    super();
    this.#boss = new PgBoss({
      db: forBoss(sqlOn(database)),
      backend: database.kind === 'embedded' ? 'pglite' : 'postgres',
      schema: 'bursar_jobs',
      schedule: false,
      reindex: false,
      monitorVacuum: false,
      registerInstance: false,
      openTelemetry: { enabled: false },
    });
    this.#boss.on('error', (error) => log.error({ err: error }, 'the job queue failed'));
  }

  async start(): Promise<void> {
    await this.#boss.start();
    for (const name of QUEUE_NAMES) {
      // The sweeper sends a job again if its row still needs one.
      await this.#boss.createQueue(name, { retryLimit: 0, deleteAfterSeconds: 3600 });
      // Has pg-boss cache the queue now: inside a transaction it would wait for a second connection.
      await this.#boss.insert(name, []);
    }
  }

  async insert(sql: Sql, jobs: Job[]): Promise<void> {
    for (const name of QUEUE_NAMES) {
      const entries = jobs.filter((job) => queueOf(job) === name).map((data) => ({ data }));
      if (entries.length > 0) await this.#boss.insert(name, entries, { db: forBoss(sql) });
    }
  }

  committed(jobs: Job[]): void {
    for (const name of new Set(jobs.map(queueOf))) this.emit(name);
  }

  take(name: QueueName, count: number): Promise<{ id: string; data: Job }[]> {
    return this.#boss.fetch<Job>(name, { batchSize: count });
  }

  async finish(name: QueueName, id: string): Promise<void> {
    await this.#boss.deleteJob(name, id);
  }

  stop(): Promise<void> {
    return this.#boss.stop({ graceful: false });
  }
}
