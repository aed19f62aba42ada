// One tenant's share of a batch: its commands, decided in turn against what is loaded.
import { randomUUID } from 'node:crypto';
import { type Command, type Decision, decide } from '../core/decide.ts';
import { type Environment, NotLoaded, type State } from '../core/draft.ts';
import { type ChainHead, appendEvent, chainStart } from '../core/events.ts';
import type { Job, Key, Records, ReservationRecord, Table } from '../core/records.ts';
import { toTimestamp } from '../core/time.ts';
import type { RecordSet } from './record-set.ts';
import type { TenantRow, Writes } from './write.ts';

export interface Entry {
  command: Command;
  /** Set once decided. An error is a fault in a rule, and fails this command alone. */
  outcome?: { result: unknown } | { error: unknown };
}

/** What one batch reads of these, the next is likely to read too. */
const LASTING_TABLES: Table[] = ['members', 'policies', 'budgets', 'balances', 'runs'];

export class TenantBatch implements State {
  readonly records: RecordSet;
  readonly jobs: Job[] = [];
  /** Undefined for a tenant that does not exist. Nothing is locked then, so nothing may be loaded. */
  row: TenantRow | undefined;
  /** When set, collects the lasting records that the commands read. */
  keysRead: Key[] | undefined;
  #undecided: Entry[];
  #head: ChainHead;
  #guessedNewKey = false;
  readonly #events: Writes['events'] = [];
  readonly #changed = new Map<Table, Map<string, object>>();

  constructor(records: RecordSet, row: TenantRow | undefined, entries: Entry[]) {
    this.records = records;
    this.row = row;
    this.#undecided = entries;
    this.#head = row ? { seq: row.event_seq, hash: row.event_hash } : chainStart(records.tenantId);
  }

  get<T extends Table>(table: T, id: string): Records[T] | null | undefined {
    const record = this.records.get(table, id);
    if (record && this.keysRead && LASTING_TABLES.includes(table)) this.keysRead.push({ table, id });
    if (record !== undefined) return record;
    if (!this.row) return null;
    // An idempotency key is nearly always new. If it is not, its receipt's primary key refuses the write.
    if (table === 'receipts') this.#guessedNewKey = true;
    return table === 'receipts' ? null : undefined;
  }

  /**
   * Decides every command that it can, and returns the keys that the rest wait for. A command may pass
   * one that is waiting, as none in a batch has been answered and so none came before another.
   */
  decideLoaded(environment: Environment): Key[] {
    const at = toTimestamp(environment.nowMs);
    const missing: Key[][] = [];
    this.#undecided = this.#undecided.filter((entry) => {
      try {
        entry.outcome = { result: this.#apply(this.#decide(entry.command, environment), at) };
      } catch (error) {
        if (error instanceof NotLoaded) return missing.push(error.keys);
        entry.outcome = { error };
      }
      return false;
    });
    return missing.flat();
  }

  #decide(command: Command, environment: Environment): Decision {
    this.#guessedNewKey = false;
    const decision = decide(this, command, environment);
    // With no receipt to write, nothing would catch a wrong guess.
    if (this.#guessedNewKey && command.receipt && !decision.changes.has('receipts')) {
      throw new NotLoaded([{ table: 'receipts', id: command.receipt.id }]);
    }
    return decision;
  }

  #apply({ result, changes, events, jobs }: Decision, at: string): unknown {
    const tenant_id = this.records.tenantId;
    for (const event of events) {
      const chained = appendEvent(this.#head, at, event) as Writes['events'][number];
      chained.tenant_id = tenant_id;
      this.#events.push(chained);
      this.#head = chained;
    }
    for (const [table, records] of changes) {
      const changed = this.#changed.get(table) ?? new Map<string, object>();
      this.#changed.set(table, changed);
      for (const record of records.values()) {
        this.records.set(table, record.id, record);
        changed.set(record.id, record);
      }
    }
    for (const job of jobs) this.jobs.push(job);
    return result;
  }

  addWritesTo(writes: Writes): void {
    const tenant_id = this.records.tenantId;
    if (this.row) writes.seen.push({ tenant_id, revision: this.row.revision });
    if (this.#events.length === 0 && this.#changed.size === 0) return;
    this.row = { tenant_id, revision: randomUUID(), event_seq: this.#head.seq, event_hash: this.#head.hash };
    writes.tenants.push(this.row);
    for (const event of this.#events) writes.events.push(event);
    for (const [table, changed] of this.#changed) {
      const rows = writes.records.get(table) ?? [];
      writes.records.set(table, rows);
      for (const record of changed.values()) rows.push(record);
    }
    // Most of what a busy tenant writes, and hardly ever read again.
    for (const [id, reservation] of this.#changed.get('reservations') ?? []) {
      if ((reservation as ReservationRecord).state === 'settled') this.records.forget('reservations', id);
    }
  }
}
