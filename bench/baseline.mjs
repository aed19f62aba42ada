// The usual design, to compare with: a transaction for each request, which locks three budgets and logs an event.
import { randomUUID } from 'node:crypto';
import Fastify from 'fastify';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await pool.query(`
  create table budgets (name text primary key, cap bigint default 1e14, settled bigint default 0, reserved bigint default 0);
  create table holds (id uuid primary key, key text unique, budgets text[], estimate bigint, actual bigint);
  create table events (seq bigserial primary key, type text, hold uuid, at timestamptz default now());
  insert into budgets (name) select 'agent' || n from generate_series(0, 63) n union values ('tenant'), ('workspace')`);

/** `first` writes the hold, and `move` then changes its budgets. */
async function transact(type, id, first, move) {
  const client = await pool.connect();
  const run = (name, [text, ...values]) => client.query({ name, text, values });
  await client.query('begin');
  const [{ budgets, estimate }] = (await run(type, first)).rows;
  await run('log', ['insert into events (type, hold) values ($1, $2)', type, id]);
  await run('lock', ['select from budgets where name = any($1) order by name for update', budgets]);
  await run(`${type} budgets`, [move[0], budgets, estimate, ...move.slice(1)]);
  await client.query('commit');
  client.release();
  return { reservation_id: id };
}

const app = Fastify();
app.post('/v1/reservations', ({ body: { idempotency_key, subject, estimate } }) => {
  const id = randomUUID();
  const hold = [id, idempotency_key, ['tenant', 'workspace', subject.agent], estimate.amount];
  return transact(
    'reserved',
    id,
    ['insert into holds values ($1, $2, $3, $4) returning *', ...hold],
    ['update budgets set reserved = reserved + $2 where name = any($1) and settled + reserved + $2 <= cap'],
  );
});
app.post('/v1/reservations/:id/commit', ({ params: { id }, body: { actual } }) =>
  transact(
    'settled',
    id,
    ['update holds set actual = $2 where id = $1 returning *', id, actual.amount],
    ['update budgets set reserved = reserved - $2, settled = settled + $3 where name = any($1)', actual.amount],
  ),
);
console.log(`listening on ${await app.listen({ host: '127.0.0.1', port: 0 })}`);
