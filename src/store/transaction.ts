// One batch's transaction: lock its tenants, load, decide, write once, commit.
import { LRUCache } from 'lru-cache';
import type { Sql } from '../api/definitions.ts';
import { needs } from '../core/decide.ts';
import type { Job } from '../core/records.ts';
import type { Database } from './database.ts';
import { environmentAt } from './ids.ts';
import { type Wanted, load } from './load.ts';
import { RecordSet } from './record-set.ts';
import { type Entry, TenantBatch } from './tenant-batch.ts';
import type { Vault } from './vault.ts';
import { type TenantRow, type Writes, write } from './write.ts';

export interface Storage {
  database: Database;
  vault: Vault;
  /** Replaces the database's clock. */
  clock?: (() => number) | undefined;
}

export interface JobSink {
  /** Adds jobs inside the transaction, so that they exist exactly when the change does. */
  insert(sql: Sql, jobs: Job[]): Promise<void>;
  committed(jobs: Job[]): void;
}

/** The commands of each tenant in a batch. */
export type Batch = Map<string, Entry[]>;

const MAX_REMEMBERED_PER_TENANT = 20_000;
const MAX_REMEMBERED = 100_000;

// Every setting is local, so that a transaction pooler leaks none. The idle timeout takes a frozen
// process's locks away. An answer means "on disk" even where the server's default says otherwise.
const BEGIN = `
  begin isolation level read committed;
  set local role bursar_writer;
  set local lock_timeout = '2s';
  set local idle_in_transaction_session_timeout = '10s';
  select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'`;

const LOCK = 'select * from bursar.tenants where tenant_id = any($1) for no key update';

export class Transactor {
  readonly #storage: Storage;
  readonly #jobs: JobSink;
  /** What this process last saw of each tenant. It is used only if nobody has written since. */
  readonly #remembered = new LRUCache<string, { revision: string; records: RecordSet }>({
    maxSize: MAX_REMEMBERED,
    maxEntrySize: MAX_REMEMBERED_PER_TENANT,
    sizeCalculation: ({ records }) => records.size + 20,
  });

  constructor(storage: Storage, jobs: JobSink) {
    this.#storage = storage;
    this.#jobs = jobs;
  }

  /** Sets each entry's outcome. Unless told to wait, it leaves out the tenants that it cannot lock at once. */
  async run(batch: Batch, waitForLocks: boolean): Promise<void> {
    const { parts, jobs } = await this.#storage.database.connect(async (sql) => {
      const decided = await this.#lockAndDecide(sql, batch, waitForLocks);
      return { parts: decided, jobs: await this.#commit(sql, decided) };
    });
    for (const { records, revision } of parts) {
      records.dropTransient();
      if (revision !== undefined) this.#remembered.set(records.tenantId, { revision, records });
    }
    if (jobs.length > 0) this.#jobs.committed(jobs);
  }

  async #lockAndDecide(sql: Sql, batch: Batch, waitForLocks: boolean): Promise<TenantBatch[]> {
    const { vault, clock } = this.#storage;
    const tenants = [...batch].map(([tenantId, entries]) => {
      const keys = entries.flatMap(({ command }) => needs(command));
      return { tenantId, entries, keys, remembered: this.#remembered.get(tenantId) };
    });
    // The load is a statement of its own after the lock, or it would read from before the wait.
    const [, rows, loaded] = await Promise.all([
      sql(BEGIN),
      sql<TenantRow>(waitForLocks ? LOCK : `${LOCK} skip locked`, [[...batch.keys()]]),
      load(
        sql,
        vault,
        tenants.map(({ tenantId, keys, remembered }) => ({
          tenantId,
          keys: remembered?.records.lacking(keys) ?? keys,
        })),
      ),
    ]);

    const locked = new Map(rows.map((row) => [row.tenant_id, row]));
    const parts: TenantBatch[] = [];
    const stale: Wanted[] = [];
    for (const { tenantId, entries, keys, remembered } of tenants) {
      const row = locked.get(tenantId);
      if (!row && !waitForLocks) continue;
      // Until the commit is confirmed, what the batch does to these records may not be true.
      this.#remembered.delete(tenantId);
      const isCurrent = remembered !== undefined && remembered.revision === row?.revision;
      const records = isCurrent ? remembered.records : new RecordSet(tenantId);
      if (row) loaded.addTo(records);
      if (row && remembered && !isCurrent) stale.push({ tenantId, keys: records.lacking(keys) });
      parts.push(new TenantBatch(records, row, entries));
    }

    const environment = environmentAt(clock?.() ?? loaded.nowMs);
    const decideAll = (): Wanted[] =>
      parts
        .map((part) => ({ tenantId: part.records.tenantId, keys: part.decideLoaded(environment) }))
        .filter(({ keys }) => keys.length > 0);
    for (let wanted = stale.length > 0 ? stale : decideAll(); wanted.length > 0; wanted = decideAll()) {
      const more = await load(sql, vault, wanted);
      for (const { records } of parts) more.addTo(records);
    }
    return parts;
  }

  async #commit(sql: Sql, parts: TenantBatch[]): Promise<Job[]> {
    const writes: Writes = { tenants: [], events: [], records: new Map() };
    for (const part of parts) part.addWritesTo(writes);
    const jobs = parts.flatMap((part) => part.jobs);
    if (jobs.length > 0) {
      await sql('set local role none');
      await this.#jobs.insert(sql, jobs);
      await sql('set local role bursar_writer');
    }
    await Promise.all([writes.tenants.length > 0 && write(sql, this.#storage.vault, writes), sql('commit')]);
    return jobs;
  }
}
