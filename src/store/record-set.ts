import type { State } from '../core/draft.ts';
import type { Key, Records, Table } from '../core/records.ts';
import { TABLES, TABLE_NAMES } from './tables.ts';

/** The records of one tenant that have been loaded, and the keys that are known to have none. */
export class RecordSet implements State {
  readonly tenantId: string;
  readonly #tables = Object.fromEntries(TABLE_NAMES.map((table) => [table, new Map()])) as {
    [T in Table]: Map<string, Records[T] | null>;
  };

  constructor(tenantId: string) {
    this.tenantId = tenantId;
  }

  get size(): number {
    return TABLE_NAMES.reduce((sum, table) => sum + this.#tables[table].size, 0);
  }

  get<T extends Table>(table: T, id: string): Records[T] | null | undefined {
    return this.#tables[table].get(id);
  }

  set<T extends Table>(table: T, id: string, record: Records[T] | null): void {
    this.#tables[table].set(id, record);
  }

  lacking(keys: Key[]): Key[] {
    return keys.filter(({ table, id }) => !this.#tables[table].has(id));
  }

  dropTransient(): void {
    for (const table of TABLE_NAMES) if (TABLES[table].transient) this.#tables[table].clear();
  }
}
