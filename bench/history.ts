// Gives a tenant a long past by copying its rows. The copies are bulk: they are in no budget's balance and no chain.
const SAMPLE = 50;

const copy = (table, { tenant, where = 'true', count, changes }) => `
  insert into bursar.${table} select copy.*
  from (select *, row_number() over () as nth from bursar.${table} where tenant_id = '${tenant}' and ${where} limit ${SAMPLE}) sample,
    generate_series(0, ${count / SAMPLE - 1}) round, lateral (select round * ${SAMPLE} + nth as n) numbered,
    jsonb_populate_record(null::bursar.${table}, to_jsonb(sample) || jsonb_build_object(${changes})) copy
  order by n;`;

/** Sorts before every real id. */
const oldId = (prefix, number = 'n') => `'${prefix}_00' || lpad(to_hex(${number}), 26, '0')`;

export const addReservations = (deployment, tenant, count) =>
  deployment.sql(`
    ${copy('agent_usage', { tenant, count, where: `state = 'settled'`, changes: `'id', ${oldId('res')}` })}
    ${copy('receipts', { tenant, count, where: 'answer is not null', changes: `'id', md5(n::text)` })}
    ${copy('agent_events', { tenant, count: 2 * count, where: `type like 'reservation.%'`, changes: `'seq', -n` })}
    analyze; checkpoint`);

/** Copies `model`'s finished runs into the new `tenant`, each with an action, a reservation and ten events, over 90 days. */
export function addRuns(deployment, model, tenant, count) {
  const into = (table, rows, where, changes) =>
    copy(table, { tenant: model, count: rows, where, changes: `'tenant_id', '${tenant}', ${changes}` });
  const events = 10 * count;
  return deployment.sql(`
    ${into('agent_runs', count, `status = 'succeeded'`, `'id', ${oldId('run')}`)}
    ${into('balances', count, `id like 'run%'`, `'id', ${oldId('run')}`)}
    ${into('agent_usage', count, `state = 'settled'`, `'id', ${oldId('res')}, 'run_id', ${oldId('run')}`)}
    ${into('agent_actions', count, `state = 'succeeded'`, `'id', ${oldId('act')}, 'run_id', ${oldId('run')}, 'payload_ids', '[]'::jsonb`)}
    ${into(
      'agent_events',
      events,
      'run_id is not null',
      `'seq', n + 100, 'run_id', ${oldId('run', '1 + (n - 1) / 10')},
       'action_id', case when sample.action_id is not null then ${oldId('act', '1 + (n - 1) / 10')} end,
       'at', now() - (${events} - n) * interval '90 days' / ${events}`,
    )}
    update bursar.tenants set event_seq = ${events + 100}, revision = 'copied' where tenant_id = '${tenant}';
    analyze; checkpoint`);
}
