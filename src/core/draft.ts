import type { JsonObject } from '../api/values.ts';
import type { NewEvent } from './events.ts';
import type { Platform } from './platform.ts';
import type { Job, Key, Records, Table } from './records.ts';

/** One tenant's records. `null` means known not to exist, and `undefined` not loaded yet. */
export interface State {
  get<T extends Table>(table: T, id: string): Records[T] | null | undefined;
}

/** All that a decision takes from outside its tenant, time and chance too, so that it can be replayed. */
export interface Environment {
  platform: Platform;
  nowMs: number;
  newId(prefix: string): string;
  newSecret(): string;
}

/** Thrown when a rule reads records that are not loaded. The writer loads them and decides again. */
export class NotLoaded {
  readonly keys: Key[];

  constructor(keys: Key[]) {
    this.keys = keys;
  }
}

/** What an event is about. */
export interface Subject {
  run_id?: string | null;
  action_id?: string | null;
}

export type Changes = Map<Table, Map<string, Records[Table]>>;

/** One command's view of the state: it reads its own writes, and changes nothing until it is applied. */
export class Draft {
  readonly changes: Changes = new Map();
  readonly events: NewEvent[] = [];
  readonly jobs: Job[] = [];
  readonly tenantId: string;
  readonly nowMs: number;
  readonly environment: Environment;
  actor = 'system';
  traceparent: string | undefined;
  /** What the command is about, so that a denial appears in the right timeline. */
  subject: Subject = {};
  /** Runs whose status may have changed. */
  readonly stirredRunIds = new Set<string>();
  readonly #state: State;

  constructor(state: State, tenantId: string, environment: Environment) {
    this.#state = state;
    this.tenantId = tenantId;
    this.environment = environment;
    this.nowMs = environment.nowMs;
  }

  #peek<T extends Table>(table: T, id: string): Records[T] | null | undefined {
    return (this.changes.get(table)?.get(id) as Records[T] | undefined) ?? this.#state.get(table, id);
  }

  /** Asks for many records at once, where reading them in turn would load them one by one. */
  need(table: Table, ids: string[]): void {
    const missing = ids.filter((id) => this.#peek(table, id) === undefined);
    if (missing.length > 0) throw new NotLoaded(missing.map((id) => ({ table, id })));
  }

  find<T extends Table>(table: T, id: string): Records[T] | null {
    const record = this.#peek(table, id);
    if (record === undefined) throw new NotLoaded([{ table, id }]);
    return record;
  }

  /** A record as it was before this command. Only one that has been read, or else is new, may be asked for. */
  before<T extends Table>(table: T, id: string): Records[T] | null {
    return this.#state.get(table, id) ?? null;
  }

  /** For a record that another one refers to, so that its absence is a fault. */
  get<T extends Table>(table: T, id: string): Records[T] {
    const record = this.find(table, id);
    if (!record) throw new Error(`${table} has no record ${id}`);
    return record;
  }

  getAll<T extends Table>(table: T, ids: string[]): Records[T][] {
    this.need(table, ids);
    return ids.map((id) => this.get(table, id));
  }

  put<T extends Table>(table: T, record: Records[T]): Records[T] {
    const changed = this.changes.get(table) ?? new Map<string, Records[Table]>();
    this.changes.set(table, changed.set(record.id, record));
    return record;
  }

  putPayload(id: string, value: object): void {
    this.put('payloads', { tenant_id: this.tenantId, id, value: value as JsonObject, created_at_ms: this.nowMs });
  }

  /** Fields of `data` that are undefined are left out. */
  emit(type: string, subject: Subject, data: object): void {
    const { run_id = null, action_id = null } = subject;
    this.events.push({ type, actor: this.actor, run_id, action_id, data: data as JsonObject });
  }

  enqueue(type: Job['type'], id: string): void {
    this.jobs.push({ type, tenant_id: this.tenantId, id });
  }

  /** Runs `work` in Bursar's own name, for what time did rather than the caller. */
  asSystem<Result>(work: () => Result): Result {
    const { actor } = this;
    this.actor = 'system';
    const result = work();
    this.actor = actor;
    return result;
  }
}
