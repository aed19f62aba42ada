// Removes a tenant's old history, a batch at a time. Every batch leaves the books and the chain whole.
import type { Sql } from '../../api/definitions.ts';
import { type ChainHead, PRUNED_EVENT } from '../../core/events.ts';
import { LATE_WINDOW_MS } from '../../core/retention.ts';
import { DAY_MS, toTimestamp } from '../../core/time.ts';
import { addToTotals } from '../daily-totals.ts';
import { idPrefixAt } from '../ids.ts';
import {
  BATCH_SIZE,
  RESERVATION_ENDED_MS,
  RESERVATION_IS_OPEN,
  RUNS_OF_TREES,
  type Tree,
  batchesOf,
  belongsToOwners,
  describeTrees,
  idsOf,
} from './history.ts';
import { REMOVALS, type Removal } from './removals.ts';
import { type Store, inBatch, select, underTenantLock } from './tenant-lock.ts';

const EVENTS_PER_BATCH = 10_000;

const NAMES: Record<string, string> = {
  agent_runs: 'runs',
  agent_usage: 'reservations',
  agent_actions: 'actions',
  agent_approvals: 'approvals',
  agent_events: 'events',
};

const partsOfTrees = (table: string): string => `
  select found.id, root.id as root from ${RUNS_OF_TREES},
  lateral (select id from bursar.${table} where tenant_id = $1 and run_id = run.id offset 0) found`;

/** Children first, so that no run outlives its parent. */
const RUNS = `select run.id from ${RUNS_OF_TREES} order by json_array_length(ancestor_ids) desc`;

const ENDS_OF_LOG = `
  select coalesce(seq, 0) as "anchorSeq", event_seq as "lastSeq",
    (select min(seq) from bursar.agent_events where tenant_id = $1) as "firstSeq"
  from bursar.tenants left join bursar.anchors using (tenant_id) where tenant_id = $1`;

type Dated = { id: string; created_at_ms: number };
type Ends = { anchorSeq: number; lastSeq: number; firstSeq: number | null };

export interface Pruned {
  tenant: string;
  /** How many rows of each kind. */
  removed: Record<string, number>;
  /** The oldest run or reservation that is open or too recent to go. The log is kept from its start. */
  held_back_by: string | null;
}

class Pruning {
  readonly #store: Store;
  readonly #tenantId: string;
  readonly #cutoffMs: number;
  /** Earlier than the cutoff, where that is within the window for late news. */
  readonly #lateCutoffMs: number;
  readonly #isDryRun: boolean;
  readonly #removed: Record<string, number> = {};
  #oldestKept: Dated | undefined;
  #isAnnounced = false;

  constructor(store: Store, tenantId: string, { nowMs, days, isDryRun }: PruneOptions) {
    this.#store = store;
    this.#tenantId = tenantId;
    this.#cutoffMs = nowMs - days * DAY_MS;
    this.#lateCutoffMs = Math.min(this.#cutoffMs, nowMs - LATE_WINDOW_MS);
    this.#isDryRun = isDryRun;
  }

  async run(): Promise<Pruned> {
    await this.#pruneTrees();
    await this.#pruneLoneReservations();
    const { receipts, deliveries, credentials, counters } = REMOVALS;
    await this.#removeWhere(receipts, 'owner_id is null and created_at_ms < $3', this.#lateCutoffMs);
    await this.#removeWhere(deliveries, `state <> 'pending' and created_at_ms < $3`, this.#cutoffMs);
    await this.#removeWhere(credentials, 'expires_at_ms < $3', this.#cutoffMs);
    // Such a counter's id ends in the start of its day, which lasts 25 hours at most.
    const isOfPastDay = `id like 'automatic/%' and substring(id from '\\d{1,15}$')::bigint < $3`;
    await this.#removeWhere(counters, isOfPastDay, this.#cutoffMs - DAY_MS);
    await this.#pruneEvents();
    return { tenant: this.#tenantId, removed: this.#removed, held_back_by: this.#oldestKept?.id ?? null };
  }

  #select<Row>(statement: string, ...values: unknown[]): Promise<Row[]> {
    return select(this.#store, statement, [this.#tenantId, ...values]);
  }

  #count(table: string, count: number): void {
    const name = NAMES[table] ?? table;
    if (count > 0 && table !== 'pruned_amounts') this.#removed[name] = (this.#removed[name] ?? 0) + count;
  }

  #keep(record: Dated | undefined): void {
    if (record && record.created_at_ms < (this.#oldestKept?.created_at_ms ?? Infinity)) this.#oldestKept = record;
  }

  #isOver({ isOpen, lastMs, lastChangeableMs }: Tree): boolean {
    return !isOpen && lastMs < this.#cutoffMs && lastChangeableMs < this.#lateCutoffMs;
  }

  async #pruneTrees(): Promise<void> {
    const roots = { table: 'agent_runs', where: 'id < $3 and root_id is null', columns: 'id, created_at_ms' };
    const before = [idPrefixAt('run', this.#cutoffMs)];
    for await (const batch of batchesOf<Dated>(this.#store, this.#tenantId, roots, before)) {
      const trees = await describeTrees(this.#store, this.#tenantId, idsOf(batch));
      const areOver = new Set(idsOf(trees.filter((tree) => this.#isOver(tree))));
      this.#keep(batch.find(({ id }) => !areOver.has(id)));
      await this.#removeTrees([...areOver]);
    }
  }

  async #removeTrees(rootIds: string[]): Promise<void> {
    await this.#remove(REMOVALS.reservations, idsOf(await this.#select(partsOfTrees('agent_usage'), rootIds)));
    const actions = await this.#select<{ id: string; root: string }>(partsOfTrees('agent_actions'), rootIds);
    const gone = await this.#remove(REMOVALS.actions, idsOf(actions));
    // An action that stays is read through its run, and through that run's ancestors.
    const needed = new Set(actions.filter(({ id }) => !gone.has(id)).map(({ root }) => root));
    const unneeded = rootIds.filter((id) => !needed.has(id));
    await this.#remove(REMOVALS.runs, idsOf(await this.#select(RUNS, unneeded)));
  }

  /** With no run to refuse a repeat, only a reservation's receipts stop it from being made again. */
  async #pruneLoneReservations(): Promise<void> {
    const isOver = `not ${RESERVATION_IS_OPEN} and ${RESERVATION_ENDED_MS} < $3`;
    await this.#removeWhere(REMOVALS.reservations, `run_id is null and ${isOver}`, this.#lateCutoffMs);
    const [open] = await this.#select<Dated>(
      `select id, created_at_ms from bursar.agent_usage
       where tenant_id = $1 and ${RESERVATION_IS_OPEN} and run_id is null and created_at_ms < $2 order by id limit 1`,
      this.#cutoffMs,
    );
    this.#keep(open);
  }

  async #removeWhere(removal: Removal, where: string, beforeMs: number): Promise<void> {
    for await (const rows of batchesOf(this.#store, this.#tenantId, { table: removal.table, where }, [beforeMs]))
      await this.#remove(removal, idsOf(rows));
  }

  /** Returns the ids that went. */
  async #remove(removal: Removal, ids: string[]): Promise<Set<string>> {
    const gone = new Set<string>();
    for (let start = 0; start < ids.length; start += BATCH_SIZE) {
      const batch = ids.slice(start, start + BATCH_SIZE);
      // First without the lock, so that what must stay costs the tenant nothing, however often it is looked at.
      const chosen = removal.still ? await inBatch(this.#store, (sql) => this.#confirm(sql, removal, batch)) : batch;
      if (chosen.length === 0) continue;
      for (const id of await this.#change((sql) => this.#removeBatch(sql, removal, chosen))) gone.add(id);
    }
    return gone;
  }

  /** The first batch announces the pruning, so that one which is interrupted has left an event too. */
  #change<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    if (this.#isDryRun) return inBatch(this.#store, work);
    return underTenantLock(this.#store, this.#tenantId, async (sql, emit) => {
      if (!this.#isAnnounced) await emit('history.pruning', { before: toTimestamp(this.#cutoffMs) });
      this.#isAnnounced = true;
      return work(sql);
    });
  }

  async #confirm(sql: Sql, { table, still = 'true' }: Removal, ids: string[]): Promise<string[]> {
    const statement = `select id from bursar.${table} where tenant_id = $1 and id = any($2) and ${still}`;
    return idsOf(await sql(statement, [this.#tenantId, ids]));
  }

  async #removeBatch(sql: Sql, removal: Removal, chosen: string[]): Promise<string[]> {
    const ids = await this.#confirm(sql, removal, chosen);
    const values = [this.#tenantId, ids];
    if (removal.prepare && !this.#isDryRun) await sql(removal.prepare, values);
    for (const part of [...removal.belongings, { table: removal.table, where: 'id = owner.key' }]) {
      const rows = `from bursar.${part.table} where ${belongsToOwners(part)}`;
      const statement = this.#isDryRun ? `select 1 ${rows}` : `delete ${rows} returning 1`;
      this.#count(part.table, (await sql(statement, values)).length);
    }
    return ids;
  }

  /** The last event before the first that must stay. Only a chain's start can go. */
  async #findAnchor({ anchorSeq, lastSeq }: Ends): Promise<number> {
    const keptFrom = toTimestamp(this.#oldestKept?.created_at_ms ?? this.#cutoffMs);
    for (let seq = anchorSeq; seq < lastSeq; seq += EVENTS_PER_BATCH) {
      const [kept] = await this.#select<{ seq: number }>(
        `select seq from bursar.agent_events where tenant_id = $1 and seq > $2 and seq <= $3 and at >= $4 order by seq limit 1`,
        seq,
        seq + EVENTS_PER_BATCH,
        keptFrom,
      );
      if (kept) return Math.min(kept.seq - 1, lastSeq);
    }
    return lastSeq;
  }

  async #pruneEvents(): Promise<void> {
    const [ends] = (await this.#select<Ends>(ENDS_OF_LOG)) as [Ends];
    const anchorSeq = await this.#findAnchor(ends);
    this.#count('agent_events', anchorSeq - ends.anchorSeq);
    if (this.#isDryRun) return;
    // Reports are summed from the log.
    for (let hasMore = anchorSeq > ends.anchorSeq; hasMore;)
      hasMore = await addToTotals(this.#store.database, this.#tenantId);
    if (Object.keys(this.#removed).length > 0) await this.#record(anchorSeq);
    // Nobody reads these any more, so they need no lock. An interrupted pruning's are among them.
    for (let seq = ends.firstSeq ?? Infinity; seq <= anchorSeq; seq += EVENTS_PER_BATCH) {
      const range = [seq, Math.min(anchorSeq, seq + EVENTS_PER_BATCH - 1)];
      await this.#select('delete from bursar.agent_events where tenant_id = $1 and seq between $2 and $3', ...range);
    }
  }

  /** The anchor moves in the transaction that writes it into the chain, and only forwards. */
  #record(anchorSeq: number): Promise<void> {
    const tenant = this.#tenantId;
    return underTenantLock(this.#store, tenant, async (sql, emit) => {
      const [head] = await sql<ChainHead>(
        `with moved as (
           insert into bursar.anchors as anchor select $1::text, $2::bigint where $2 > 0
           on conflict (tenant_id) do update set seq = excluded.seq where anchor.seq < excluded.seq returning tenant_id, seq)
         select seq, hash from moved join bursar.agent_events using (tenant_id, seq)`,
        [tenant, anchorSeq],
      );
      const data = { before: toTimestamp(this.#cutoffMs), removed: this.#removed };
      await emit(PRUNED_EVENT, head ? { ...data, anchor: { tenant, ...head } } : data);
    });
  }
}

export interface PruneOptions {
  nowMs: number;
  days: number;
  isDryRun: boolean;
}

export const pruneTenant = (store: Store, tenantId: string, options: PruneOptions): Promise<Pruned> =>
  new Pruning(store, tenantId, options).run();
