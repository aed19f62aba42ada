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

/** Commits what `work` did, unless it throws. */
export const inTransaction = <Result>(database: Database, work: (sql: Sql) => Promise<Result>): Promise<Result> =>
  database.connect(async (sql) => {
    await sql(BEGIN);
    const result = await work(sql);
    await sql('commit');
    return result;
  });

const PAGE_ROWS = 1000;

/** A query's rows as they were when it began, a page at a time. Call it in a transaction, one query after another. */
export async function* pagesOf<Row>(
  sql: Sql,
  query: string,
  values?: unknown[],
  pageRows = PAGE_ROWS,
): AsyncGenerator<Row[]> {
  const fetch = (): Promise<Row[]> => sql(`fetch ${pageRows} from pages`);
  await sql(`declare pages no scroll cursor for ${query}`, values);
  for (let page = await fetch(); page.length > 0; page = await fetch()) yield page;
  await sql('close pages');
}

export const UNIQUE_VIOLATION = '23505';
export const LOCK_TIMEOUT = '55P03';

export const sqlState = (error: unknown): string => (error as { code?: string } | undefined)?.code ?? '';

/** The database could not be reached, or would not work, as opposed to refusing a statement. */
export class DatabaseUnavailable extends Error {
  override readonly name: string = 'DatabaseUnavailable';
}

/** Work was turned away before it reached the database. The message is for the caller. */
export class Overloaded extends DatabaseUnavailable {
  override readonly name = 'Overloaded';
}
