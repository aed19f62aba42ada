// What is waiting, across all tenants. Each figure follows an index over open records, so none grows with history.
import type { Sql } from '../api/definitions.ts';
import { DATABASE_NOW_MS } from './load.ts';

const countsOf = (table: string, states: string[]): string => `
  select wanted.state, coalesce(sum(found.count), 0)::bigint as count
  from unnest(array['${states.join("', '")}']) as wanted (state), bursar.tenants, lateral (
    select count(*) from bursar.${table}
    where tenant_id = tenants.tenant_id and state = wanted.state and state <> 'settled'
  ) found group by 1`;

const EARLIEST_DUE = ['agent_runs', 'agent_actions', 'agent_usage', 'deliveries']
  .map((table) => `(select min(due_at_ms) from bursar.${table})`)
  .join();

export interface Backlog {
  actions: { state: string; count: number }[];
  reservations: { state: string; count: number }[];
  /** How long the most overdue record has waited for a worker. */
  overdueMs: number;
}

export async function readBacklog(sql: Sql): Promise<Backlog> {
  const [actions, reservations, [overdue]] = await Promise.all([
    sql<Backlog['actions'][number]>(
      countsOf('agent_actions', ['pending', 'approved', 'executing', 'submitted', 'unknown']),
    ),
    sql<Backlog['reservations'][number]>(countsOf('agent_usage', ['reserved', 'unknown'])),
    sql<{ ms: number }>(`select greatest(0, ${DATABASE_NOW_MS} - least(${EARLIEST_DUE}))::bigint as ms`),
  ]);
  return { actions, reservations, overdueMs: overdue?.ms ?? 0 };
}
