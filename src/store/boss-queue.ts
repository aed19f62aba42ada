// The job queue, on pg-boss.
import { EventEmitter } from 'node:events';
import { PgBoss } from 'pg-boss';
import type { Logger } from 'pino';
import type { Sql } from '../api/definitions.ts';
import type { Job } from '../core/records.ts';
import { BEGIN, type Database, sqlOn } from './database.ts';
import { JOBS_SCHEMA, type JobQueue, QUEUE_NAMES, type QueueName } from './job-queue.ts';
import { closeSchema } from './privileges.ts';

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

export class BossQueue extends EventEmitter<Record<QueueName, []>> implements JobQueue {
  readonly #boss: PgBoss;
  readonly #database: Database;

  constructor(database: Database, log: Logger) {
    super();
    this.#database = database;
    this.#boss = new PgBoss({
      db: forBoss(sqlOn(database)),
      backend: database.kind === 'embedded' ? 'pglite' : 'postgres',
      schema: JOBS_SCHEMA,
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
    await this.#database.connect(async (sql) => {
      await sql(BEGIN);
      await closeSchema(sql, JOBS_SCHEMA);
      await sql('commit');
    });
  }

  async insert(sql: Sql, jobs: Job[]): Promise<void> {
    for (const name of QUEUE_NAMES) {
      const entries = jobs
        .filter((job) => queueOf(job) === name)
        .map((data) => ({ data, group: { id: data.tenant_id } }));
      if (entries.length > 0) await this.#boss.insert(name, entries, { db: forBoss(sql) });
    }
  }

  committed(jobs: Job[]): void {
    for (const name of new Set(jobs.map(queueOf))) this.emit(name);
  }

  take(name: QueueName, count: number, exceptTenantIds?: string[]): Promise<{ id: string; data: Job }[]> {
    return this.#boss.fetch<Job>(name, { batchSize: count, ignoreGroups: exceptTenantIds });
  }

  async finish(name: QueueName, ids: string[]): Promise<void> {
    await this.#boss.deleteJob(name, ids);
  }

  stop(): Promise<void> {
    return this.#boss.stop({ graceful: false });
  }
}
