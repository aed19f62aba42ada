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

export const UNIQUE_VIOLATION = '23505';

export const sqlState = (error: unknown): string => (error as { code?: string } | undefined)?.code ?? '';

/** The database could not be reached, or would not work, as opposed to refusing a statement. */
export class DatabaseUnavailable extends Error {
  override readonly name = 'DatabaseUnavailable';
}
