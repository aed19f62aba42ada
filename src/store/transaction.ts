// One batch's transaction: decide its commands on a state that nobody changes before they are written.
import { LRUCache } from 'lru-cache';
import type { Sql } from '../api/definitions.ts';
import { type Command, needs } from '../core/decide.ts';
import type { Environment } from '../core/draft.ts';
import type { Job, Key } from '../core/records.ts';
import { isRefusal } from '../core/refusal.ts';
import { BEGIN, type Database, LOCK_TIMEOUT, STALL_LIMIT, UNIQUE_VIOLATION, sqlOn, sqlState } from './database.ts';
import type { FairShare } from './fair-share.ts';
import { environmentAt } from './ids.ts';
import { type Loaded, type Wanted, load } from './load.ts';
import { pipelineOn } from './pipeline.ts';
import { PlatformCache, type StoredPlatform } from './platform-cache.ts';
import { RecordSet } from './record-set.ts';
import { type Entry, TenantBatch } from './tenant-batch.ts';
import type { Vault } from './vault.ts';
import { CLOCK_TOLERANCE_MS, type TenantRow, type Writes, encode, write } from './write.ts';

export interface Storage {
  database: Database;
  vault: Vault;
  platform: PlatformCache;
  /** Turns on the pool, for the reads that callers ask for. */
  readers: FairShare;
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

const BEGIN_BATCH = `${BEGIN}; set local lock_timeout = '2s'`;

const TENANTS = 'select * from bursar.tenants where tenant_id = any($1)';
const LOCK = `${TENANTS} for no key update`;

// A process that stalls halfway through sending a statement, or reading its answer, is not idle, so no timeout ends it.
const EVICT_STALLED = `
  select pg_terminate_backend(pid) from bursar.tenants join pg_stat_activity on backend_xid = tenants.xmax
  where tenant_id = any($1) and usename = session_user
    and state = 'active' and wait_event_type = 'Client' and state_change < now() - interval ${STALL_LIMIT}`;

const SERIALIZATION_FAILURE = '40001';

class Outdated extends Error {}

/** Also a key that was not new, and a rival's write that a stricter isolation level reports as an error. */
function falseIfOutdated(error: unknown): false {
  if (error instanceof Outdated || [UNIQUE_VIOLATION, SERIALIZATION_FAILURE].includes(sqlState(error))) return false;
  throw error;
}

const byTenant = (rows: TenantRow[]): Map<string, TenantRow> => new Map(rows.map((row) => [row.tenant_id, row]));

async function decideAll(
  parts: TenantBatch[],
  environment: Environment,
  fetch: (wanted: Wanted[]) => Promise<Loaded>,
): Promise<void> {
  for (;;) {
    const wanted = parts
      .map((part) => ({ tenantId: part.records.tenantId, keys: part.decideLoaded(environment) }))
      .filter(({ keys }) => keys.length > 0);
    if (wanted.length === 0) return;
    const loaded = await fetch(wanted);
    for (const { records } of parts) loaded.addTo(records);
  }
}

/** What this process last saw of a tenant. */
interface Memory {
  row: TenantRow;
  records: RecordSet;
  /** The last look found no other process writing, and the clocks in agreement. */
  isUndisturbed: boolean;
  /** Loaded at once when the records are likely to be out of date, since each later round holds the lock longer. */
  likelyKeys: Key[];
}

interface Gathered {
  parameters: unknown[];
  jobs: Job[];
}

function gather(
  parts: TenantBatch[],
  vault: Vault,
  platform: StoredPlatform,
  assumed: Writes['assumed'] = {},
): Gathered {
  const writes: Writes = { seen: [], assumed, tenants: [], events: [], records: new Map() };
  for (const part of parts) part.addWritesTo(writes);
  return { parameters: encode(writes, vault, platform.sealingKeyId), jobs: parts.flatMap((part) => part.jobs) };
}

/** Decides Bursar's own commands in a transaction that the caller commits. It sends no jobs, and throws if one fails. */
export async function decideWithin(sql: Sql, vault: Vault, commands: Omit<Command, 'caller'>[]): Promise<void> {
  const entries = commands.map((command): Entry => ({ command: { ...command, caller: { kind: 'system' } } }));
  const batch: Batch = new Map(commands.map(({ tenantId }) => [tenantId, []]));
  for (const entry of entries) batch.get(entry.command.tenantId)?.push(entry);
  const rows = byTenant(await sql(LOCK, [[...batch.keys()]]));
  const parts = [...batch].map(([id, share]) => new TenantBatch(new RecordSet(id), rows.get(id), share));
  const { nowMs, platformRevision } = await load(sql, vault, []);
  const platform = await new PlatformCache(vault).at(sql, platformRevision);
  await decideAll(parts, environmentAt(nowMs, platform), (wanted) => load(sql, vault, wanted));
  for (const { outcome } of entries) {
    if (outcome && 'error' in outcome) throw outcome.error;
    if (isRefusal(outcome?.result)) throw new Error(outcome.result.problem.detail);
  }
  const isWritten = await write(sql, gather(parts, vault, platform).parameters);
  if (!isWritten) throw new Error('A tenant changed while it was locked.');
}

export class Transactor {
  readonly #storage: Storage;
  readonly #jobs: JobSink;
  readonly #pipeline: Sql;
  readonly #memories = new LRUCache<string, Memory>({
    maxSize: MAX_REMEMBERED,
    maxEntrySize: MAX_REMEMBERED_PER_TENANT,
    sizeCalculation: ({ records }) => records.size + 20,
  });

  constructor(storage: Storage, jobs: JobSink) {
    this.#storage = storage;
    this.#jobs = jobs;
    this.#pipeline = pipelineOn(storage.database);
  }

  /** Whether a tenant's next batch can be decided now, even while its last one is being written. */
  canDecideAhead(tenantId: string): boolean {
    return this.#memories.peek(tenantId)?.isUndisturbed === true;
  }

  /** Sets each entry's outcome. Unless told to wait, it leaves out the tenants that it cannot lock at once. */
  async run(batch: Batch, waitForLocks: boolean): Promise<void> {
    // Taken out, since the batch changes these records as it decides.
    const memories = new Map<string, Memory>();
    for (const tenantId of batch.keys()) {
      const memory = this.#memories.get(tenantId);
      if (memory) memories.set(tenantId, memory);
      this.#memories.delete(tenantId);
    }
    if (memories.size === batch.size && [...memories.values()].every(({ isUndisturbed }) => isUndisturbed)) {
      if (await this.#runFromMemory(batch, memories).catch(falseIfOutdated)) return;
      memories.clear();
      for (const entries of batch.values()) for (const entry of entries) entry.outcome = undefined;
    }
    const { database } = this.#storage;
    try {
      await database.connect((sql) => this.#runUnderLock(sql, batch, memories, waitForLocks));
    } catch (error) {
      if (sqlState(error) === LOCK_TIMEOUT) await sqlOn(database)(EVICT_STALLED, [[...batch.keys()]]);
      throw error;
    }
  }

  /** Decides first, and locks only to write: one round trip. False if that turns out to have been wrong. */
  async #runFromMemory(batch: Batch, memories: Map<string, Memory>): Promise<boolean> {
    const { vault, clock } = this.#storage;
    const parts = [...memories].map(([id, { records, row }]) => new TenantBatch(records, row, batch.get(id) ?? []));
    const nowMs = (clock ?? Date.now)();
    // A tenant is remembered only after a batch under its lock, which reads the platform.
    const platform = this.#storage.platform.latest as StoredPlatform;
    await decideAll(parts, environmentAt(nowMs, platform), (wanted) => this.#loadIfCurrent(wanted, memories));
    const writes = gather(parts, vault, platform, {
      nowMs: clock ? undefined : nowMs,
      platformRevision: platform.revision,
    });
    if (writes.jobs.length > 0) return this.#writeWithJobs(parts, writes);

    // The next batch may build on this one at once. If this one fails, so does that: its revision will not be there.
    const writing = write(this.#pipeline, writes.parameters);
    for (const part of parts) this.#remember(part, true);
    if (!(await writing.catch(() => false))) for (const tenantId of batch.keys()) this.#memories.delete(tenantId);
    return writing;
  }

  /** Records read before the last batch has committed would be older than the revision that the write checks. */
  async #loadIfCurrent(wanted: Wanted[], memories: Map<string, Memory>): Promise<Loaded> {
    const [rows, loaded] = await Promise.all([
      this.#pipeline<TenantRow>(TENANTS, [wanted.map(({ tenantId }) => tenantId)]),
      load(this.#pipeline, this.#storage.vault, wanted),
    ]);
    if (rows.some(({ tenant_id, revision }) => revision !== memories.get(tenant_id)?.row.revision))
      throw new Outdated();
    return loaded;
  }

  /** Jobs need a transaction around the write, and so a connection of their own. */
  async #writeWithJobs(parts: TenantBatch[], writes: Gathered): Promise<boolean> {
    const isWritten = await this.#storage.database.connect(async (sql) => {
      await sql(BEGIN_BATCH);
      return this.#commit(sql, writes);
    });
    if (isWritten) for (const part of parts) this.#remember(part, true);
    return isWritten;
  }

  async #runUnderLock(sql: Sql, batch: Batch, memories: Map<string, Memory>, waitForLocks: boolean): Promise<void> {
    const { vault, clock } = this.#storage;
    const tenants = [...batch].map(([tenantId, entries]) => {
      const keys = entries.flatMap(({ command }) => needs(command));
      return { tenantId, entries, keys, memory: memories.get(tenantId) };
    });
    const wanted = tenants.map(({ tenantId, keys, memory }) => ({
      tenantId,
      keys: memory?.isUndisturbed ? memory.records.lacking(keys) : [...keys, ...(memory?.likelyKeys ?? [])],
    }));
    // The load is a statement of its own after the lock, or it would read from before the wait.
    const [, rows, loaded] = await Promise.all([
      sql(BEGIN_BATCH),
      sql<TenantRow>(waitForLocks ? LOCK : `${LOCK} skip locked`, [[...batch.keys()]]),
      load(sql, vault, wanted),
    ]);
    const clocksAgree = Math.abs(Date.now() - loaded.nowMs) < CLOCK_TOLERANCE_MS / 2;

    const locked = byTenant(rows);
    // A row that the lock skipped is another process's, or not there at all.
    const existing =
      waitForLocks || locked.size === batch.size ? locked : byTenant(await sql(TENANTS, [[...batch.keys()]]));
    const parts = new Map<TenantBatch, boolean>();
    for (const { tenantId, entries, memory } of tenants) {
      const row = locked.get(tenantId);
      if (!row && existing.has(tenantId)) continue;
      const isCurrent = memory !== undefined && memory.row.revision === row?.revision;
      const records = isCurrent ? memory.records : new RecordSet(tenantId);
      if (row) loaded.addTo(records);
      const part = new TenantBatch(records, row, entries);
      if (!isCurrent) part.keysRead = [];
      parts.set(part, isCurrent && clocksAgree);
    }
    const platform = await this.#storage.platform.at(sql, loaded.platformRevision);
    await decideAll([...parts.keys()], environmentAt(clock?.() ?? loaded.nowMs, platform), (more) =>
      load(sql, vault, more),
    );
    const isWritten = await this.#commit(sql, gather([...parts.keys()], vault, platform));
    if (!isWritten) throw new Error('A tenant changed while it was locked.');
    for (const [part, isUndisturbed] of parts) this.#remember(part, isUndisturbed);
  }

  async #commit(sql: Sql, { parameters, jobs }: Gathered): Promise<boolean> {
    const writing = write(sql, parameters);
    if (jobs.length > 0 && (await writing)) await this.#jobs.insert(sql, jobs);
    const [isWritten] = await Promise.all([writing, sql('commit')]);
    if (isWritten && jobs.length > 0) this.#jobs.committed(jobs);
    return isWritten;
  }

  #remember({ records, row, keysRead = [] }: TenantBatch, isUndisturbed: boolean): void {
    records.dropTransient();
    if (row) this.#memories.set(records.tenantId, { row, records, isUndisturbed, likelyKeys: keysRead });
  }
}
