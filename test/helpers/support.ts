import { DEMO_TICKETS, addDemoTicket } from '../../src/support/demo-data.ts';

/** Adds one of the demo's tickets to a tenant, and starts the support agent on it. */
export async function startTicket(sql, tenant, number, changes, note) {
  const ticket = Object.values(DEMO_TICKETS)
    .flat()
    .find((entry) => entry.number === number);
  const ticket_id = await addDemoTicket(sql, tenant.id, { ...ticket, ...changes });
  return tenant.operator.startRun({ agent: 'support', input: { ticket_id, note } });
}

/** What the mock providers really did. */
export const refundsOf = (sql, tenant) =>
  sql('select payment_id, amount_minor, requests from bursar_mock.refunds where tenant_id = $1 order by 1', [
    tenant.id,
  ]);

export const messagesOf = async (sql, tenant) =>
  (await sql('select message from bursar_mock.messages where tenant_id = $1', [tenant.id])).map(
    ({ message }) => message,
  );
