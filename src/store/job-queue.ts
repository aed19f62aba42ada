// Jobs carry ids and only wake work up. Rows are the truth, so a lost or repeated job does no harm.
import type { Job } from '../core/records.ts';
import type { JobSink } from './transaction.ts';

export const JOBS_SCHEMA = 'bursar_jobs';

/** Apart, so that long agent turns and slow receivers never keep an approved action waiting. */
export const QUEUE_NAMES = ['runs', 'actions', 'notifications'] as const;
export type QueueName = (typeof QUEUE_NAMES)[number];

export interface JobQueue extends JobSink {
  /** Calls `listener` when this process has committed jobs to the queue. */
  on(name: QueueName, listener: () => void): unknown;
  /** The oldest jobs of any tenants but those named. */
  take(name: QueueName, count: number, exceptTenantIds?: string[]): Promise<{ id: string; data: Job }[]>;
  finish(name: QueueName, ids: string[]): Promise<void>;
  stop(): Promise<void>;
}

/** For a database with no tools, hosted agents or notifications, which is spared loading and starting pg-boss. */
export const NO_JOBS: JobQueue = {
  insert: () => Promise.reject(new Error('This database has no job queue.')),
  committed: () => {},
  on: () => {},
  take: async () => [],
  finish: async () => {},
  stop: async () => {},
};
