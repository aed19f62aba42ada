import type { Sql } from '../api/definitions.ts';

/** Lends one connection to `work`. Statements sent without waiting run in order, and share a round trip where they can. */
export type Connect = <Result>(work: (sql: Sql) => Promise<Result>) => Promise<Result>;

export interface Database {
  kind: 'postgres' | 'embedded';
  connect: Connect;
  close(): Promise<void>;
}

/** Runs each statement by itself, outside any transaction. */
export const sqlOn =
  (database: Database): Sql =>
  (statement, values) =>
    database.connect((sql) => sql(statement, values));

/** How long a transaction may wait for its process. A frozen one then loses its locks. */
export const STALL_LIMIT = `'10s'`;
export const LIMIT_STALLS = `set local idle_in_transaction_session_timeout = ${STALL_LIMIT}`;

/** Every setting is local, so that a transaction pooler leaks none. */
export const BEGIN = `begin isolation level read committed; ${LIMIT_STALLS}`;

export const UNIQUE_VIOLATION = '23505';
export const LOCK_TIMEOUT = '55P03';

export const sqlState = (error: unknown): string => (error as { code?: string } | undefined)?.code ?? '';

/** The database could not be reached, or would not work, as opposed to refusing a statement. */
export class DatabaseUnavailable extends Error {
  override readonly name = 'DatabaseUnavailable';
}
