import { expect, test } from 'vitest';
import { SUPPORT_POLICY, supportConfig } from '../../src/support/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { messagesOf, refundsOf, startTicket } from '../helpers/support.ts';
import { key, refusal, tally } from '../helpers/tenants.ts';

const TICKET = {
  id: 'ZD-7',
  customer_id: 'cus_7',
  customer_email: 'private@example.com',
  subject: 'A secret subject',
  body: 'A secret message. Please refund $20.',
};

suite('a ticket that comes in with a run', () => {
  const bursar = useBursar({ config: supportConfig() });
  const newTenant = () => bursar.tenant({ policy: SUPPORT_POLICY });
  const send = (tenant, changes, options) =>
    tenant.startRun({ agent: 'support', input: { ticket: { ...TICKET, ...changes } }, ...options });

  test('is refunded from a payment that says it is made up, and is nowhere in plain text', async () => {
    const [tenant, once] = [await newTenant(), key()];
    const run = await send(tenant, {}, once);
    expect((await send(tenant, {}, once)).id).toBe(run.id);
    const approve = async () => {
      await bursar.drain();
      const action = await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
      await bursar.drain();
      return action;
    };
    expect((await approve()).facts).toMatchObject({
      ticket: { body: TICKET.body },
      original_payment: { description: expect.stringContaining('Made up') },
    });
    expect(await refundsOf(bursar.sql, tenant)).toMatchObject([{ payment_id: 'pay_mock_cus_7', amount_minor: 2000 }]);

    const tables = await bursar.sql(
      `select schemaname || '.' || tablename as name from pg_tables where schemaname like 'bursar%'`,
    );
    const rows = await Promise.all(tables.map(({ name }) => bursar.sql(`select stored::text from ${name} stored`)));
    const everything = JSON.stringify([rows, bursar.log]);
    expect(everything).toContain('ZD-7');
    expect(everything).not.toMatch(/A secret|private@|We have refunded/);
    await approve();
    expect(await messagesOf(bursar.sql, tenant)).toMatchObject([{ to: TICKET.customer_email }]);
  });

  test('keeps its id for the same content alone, within its tenant', async () => {
    const tenant = await newTenant();
    await refusal(send(tenant, { body: 'Never started' }, { user: 'stranger' }));
    expect(await tally([send(tenant), send(tenant), send(tenant, { customer_id: 'cus_8' })])).toEqual({
      ok: 2,
      invalid_request: 1,
    });
    await send(await newTenant(), { body: 'Another tenant' });
    await startTicket(bursar.sql, tenant, 1001);
    expect((await refusal(send(tenant, { id: 'T-1001' }))).detail).toBe(
      'input.ticket.id: is already in use, with different content',
    );
    expect(await refusal(tenant.viewer.startRun({ agent: 'support', input: { ticket: TICKET } }))).toMatchObject({
      code: 'forbidden',
    });
  });

  test('is refused by field', async () => {
    const tenant = await newTenant();
    const flaws = { id: 'two words', customer_id: undefined, customer_email: 'nobody', subject: 'a\nb', body: ' ' };
    expect((await refusal(send(tenant, flaws))).errors.map(({ field }) => field)).toEqual(
      Object.keys(flaws).map((field) => `input.ticket.${field}`),
    );
    for (const input of [{}, { ticket: TICKET, ticket_id: 'T-1' }])
      expect((await refusal(send(tenant, {}, { input }))).detail).toContain('either "ticket" or "ticket_id"');
  });
});
