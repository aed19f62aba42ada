// Moves the database's clock, which is the one that Bursar goes by, so that an hour's patience takes a moment.

/** Shadows PostgreSQL's own function, for connections made from now on. */
export const installClock = (client) =>
  client.query(`
    create schema chaos;
    create table chaos.clock as select interval '0' as ahead;
    create function chaos.clock_timestamp() returns timestamptz language sql security definer
      as 'select pg_catalog.clock_timestamp() + ahead from chaos.clock';
    grant usage on schema chaos to public;
    alter database ${client.database} set search_path = public, chaos, pg_catalog;
    set search_path = public, chaos, pg_catalog;
    checkpoint`);

export const advanceClockTo = (client, atMs) =>
  client.query(`update chaos.clock set ahead = greatest(ahead, to_timestamp($1 / 1000.0) - now())`, [atMs]);

const NOW_MS = 'extract(epoch from clock_timestamp()) * 1000';

/** Whether the workers have something to do, or are doing it, with no more time passing. */
export async function isBusy(client) {
  const { rowCount } = await client.query(`
    select from bursar.agent_runs where due_at_ms <= ${NOW_MS}
    union all select from bursar.agent_actions where due_at_ms <= ${NOW_MS}
    union all select from bursar.agent_usage where due_at_ms <= ${NOW_MS}
    union all select from bursar_jobs.job
      where state = 'created' or state = 'active' and started_on > now() - interval '1 second'`);
  return rowCount > 0;
}
