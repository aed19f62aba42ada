import pg from 'pg';
import type { Sql } from '../api/definitions.ts';
import { type Database, DatabaseUnavailable, sqlState } from './database.ts';

const MAX_CONNECTIONS = 12;
const CONNECT_TIMEOUT_MS = 5000;
/** A database that stops answering must become an error, not a hang. */
const QUERY_TIMEOUT_MS = 30_000;

/** SQLSTATE classes for a connection, its resources or the server's state. */
const OUTAGE = /^(08|25|28|3D|53|57|58)/;

const SUPABASE_HOST = /\.supabase\.(co|com)$/i;
const UNKNOWN_AUTHORITY = /SELF_SIGNED_CERT|^UNABLE_TO_(VERIFY_LEAF|GET_ISSUER)/;
const NAME_THE_AUTHORITY = "Add sslmode=verify-full&sslrootcert=<file> to the database's URL, with its CA certificate.";

const ignore = (): void => {};

function rethrow(error: unknown): never {
  if (error instanceof pg.DatabaseError && !OUTAGE.test(sqlState(error))) throw error;
  // Failing to reach a host on each of its addresses gives an error with a code and no message.
  const cause = (error as Error).message || sqlState(error);
  const advice = UNKNOWN_AUTHORITY.test(sqlState(error)) ? `. ${NAME_THE_AUTHORITY}` : '';
  throw new DatabaseUnavailable(`PostgreSQL is unavailable: ${cause}${advice}`, { cause: error });
}

/** The URLs that Supabase hands out name no `sslmode`, and the driver would then cross the internet in the clear. */
function checkEncryption(url: string): void {
  const { host, ssl } = new pg.Client(url);
  if (!ssl && SUPABASE_HOST.test(host)) throw new Error(`Supabase must be reached over TLS. ${NAME_THE_AUTHORITY}`);
}

/** Where a URL leads, without its credentials. */
export function addressOf(url: string): string {
  const { host, port, database } = new pg.Client(url);
  return `${host}:${port}/${database}`;
}

const sendAtOnce =
  (client: pg.PoolClient): Sql =>
  async (statement, values) => {
    const results = await client.query(statement, values).catch(rethrow);
    return Array.isArray(results) ? results.flatMap(({ rows }) => rows) : results.rows;
  };

function takeTurns(sql: Sql): Sql {
  let turn: Promise<unknown> = Promise.resolve();
  return <Row>(statement: string, values?: unknown[]) => {
    const result = turn.then(() => sql<Row>(statement, values));
    turn = result.catch(ignore);
    return result;
  };
}

/**
 * A transaction pooler can give the server's connection to another client as soon as one statement is answered, with
 * half of the next already written to it. So statements overlap only where the process that greeted us is the server's.
 */
async function senderFor(client: pg.PoolClient & { processID?: number }): Promise<Sql> {
  const sql = sendAtOnce(client);
  const [server] = await sql<{ pid: number }>('select pg_backend_pid() as pid');
  return server?.pid === client.processID ? sql : takeTurns(sql);
}

export function openPostgres(url: string): Database {
  checkEncryption(url);
  // Every bigint column holds a count or a time that a number represents exactly.
  const types = new pg.TypeOverrides();
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    application_name: 'bursar',
    max: MAX_CONNECTIONS,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    query_timeout: QUERY_TIMEOUT_MS,
    keepAlive: true,
    pipeline: true,
    types,
  });
  // A broken connection fails its statements, and the pool replaces it.
  pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
  const senders = new WeakMap<pg.PoolClient, Sql>();

  return {
    kind: 'postgres',
    async connect(work) {
      const client = await pool.connect().catch(rethrow);
      let sql = senders.get(client);
      try {
        if (!sql) senders.set(client, (sql = await senderFor(client)));
        const result = await work(sql);
        client.release();
        return result;
      } catch (error) {
        await (sql ?? sendAtOnce(client))('rollback').then(
          () => client.release(),
          () => client.release(true),
        );
        throw error;
      }
    },
    close: () => pool.end(),
  };
}
