import { DummyDriver, Kysely, PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler } from 'kysely';
import type { Event } from '../api/events.ts';
import type { Page } from '../api/values.ts';
import type { Records } from '../core/records.ts';

export interface DailyTotal {
  tenant_id: string;
  day: string;
  dimension: 'total' | 'agent' | 'model' | 'tool' | 'denial' | 'approval' | 'tool_stage';
  name: string;
  /** Dollars, or for approvals milliseconds. */
  amount: string;
  count: number;
}

interface Schema {
  balances: Records['balances'];
  members: Records['members'];
  credentials: Records['credentials'];
  policies: Records['policies'];
  marks: Records['marks'];
  agent_usage: Records['reservations'];
  agent_events: Omit<Event, 'at'> & { tenant_id: string; at: Date };
  daily_totals: DailyTotal;
  [table: string]: { tenant_id: string };
}

/** It only builds statements: they run on a snapshot's own connection. */
export const builder = new Kysely<Schema>({
  dialect: {
    createAdapter: () => new PostgresAdapter(),
    createDriver: () => new DummyDriver(),
    createIntrospector: (database) => new PostgresIntrospector(database),
    createQueryCompiler: () => new PostgresQueryCompiler(),
  },
}).withSchema('bursar');

export interface Paging {
  cursor?: string | undefined;
  limit: number;
}

/** Takes rows fetched one past the limit. */
export function toPage<Row>(rows: Row[], limit: number, cursorOf: (row: Row) => string): Page<Row> {
  const items = rows.slice(0, limit);
  const last = items.at(-1);
  return { items, next_cursor: last && rows.length > limit ? cursorOf(last) : null };
}

export const mapPage = <From, To>(page: Page<From>, view: (item: From) => To): Page<To> => ({
  items: page.items.map(view),
  next_cursor: page.next_cursor,
});
