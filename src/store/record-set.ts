import type { State } from '../core/draft.ts';
import type { Key, Records, Table } from '../core/records.ts';
import { TABLES, TABLE_NAMES } from './tables.ts';

/** The records of one tenant that have been loaded, and the keys that are known to have none. */
export class RecordSet implements State {
  readonly tenantId: string;
  readonly #tables = new Map<Table, Map<string, object | null>>(TABLE_NAMES.map((table) => [table, new Map()]));

  constructor(tenantId: string) {
    this.tenantId = tenantId;
  }

  get size(): number {
    let size = 0;
    for (const records of this.#tables.values()) size += records.size;
    return size;
  }

  get<T extends Table>(table: T, id: string): Records[T] | null | undefined {
    return this.#tables.get(table)?.get(id) as Records[T] | null | undefined;
  }

  set<T extends Table>(table: T, id: string, record: Records[T] | null): void {
    this.#tables.get(table)?.set(id, record);
  }

  forget(table: Table, id: string): void {
    this.#tables.get(table)?.delete(id);
  }

  lacking(keys: Key[]): Key[] {
    return keys.filter(({ table, id }) => this.get(table, id) === undefined);
  }

  dropTransient(): void {
    for (const [table, records] of this.#tables) if (TABLES[table].transient) records.clear();
  }
}
