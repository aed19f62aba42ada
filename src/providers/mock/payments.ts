// A mock payment provider. It moves no money.
import type { Sql } from '../../api/definitions.ts';
import type { Payment, Payments, Refund, RefundRequest } from '../payments.ts';
import { withFault } from './faults.ts';

const CHECK_VIOLATION = '23514';

// A repeated key counts as a request and refunds nothing more.
const REFUND = `
  with refund as (
    insert into bursar_mock.refunds as known (tenant_id, key, payment_id, amount_minor) values ($1, $2, $3, $4)
    on conflict (tenant_id, key) do update set requests = known.requests + 1 returning id, requests
  ), paid as (
    update bursar_mock.payments set refunded_minor = refunded_minor + $4
    from refund where tenant_id = $1 and payments.id = $3 and refund.requests = 1
  )
  select id from refund`;

const PAYMENTS = `
  select id, customer_id, description, amount_minor, refunded_minor, currency
  from bursar_mock.payments where tenant_id = $1 and customer_id = $2`;

async function pay(sql: Sql, { tenant, key, paymentId, money }: RefundRequest): Promise<Refund> {
  try {
    const [{ id }] = (await sql(REFUND, [tenant, key, paymentId, money.amount_minor])) as [{ id: string }];
    return { status: 'succeeded', id };
  } catch (error) {
    if ((error as { code?: string }).code !== CHECK_VIOLATION) throw error;
    return { status: 'declined', reason: 'The refund is more than is left of the payment.' };
  }
}

export const mockPayments = (sql: Sql): Payments => ({
  listPayments: (tenant, customerId) => sql<Payment>(`${PAYMENTS} order by id`, [tenant, customerId]),
  findPayment: async (tenant, customerId, paymentId) =>
    (await sql<Payment>(`${PAYMENTS} and id = $3`, [tenant, customerId, paymentId]))[0],
  refund: (request) => withFault(sql, { ...request, target: request.paymentId }, () => pay(sql, request)),
  async findRefund({ tenant, key }) {
    const find = 'select id from bursar_mock.refunds where tenant_id = $1 and key = $2';
    const [found] = await sql<{ id: string }>(find, [tenant, key]);
    return found && { status: 'succeeded', id: found.id };
  },
});

export async function addMockPayment(
  sql: Sql,
  tenant: string,
  payment: Omit<Payment, 'refunded_minor'>,
): Promise<void> {
  const { id, customer_id, description, amount_minor, currency } = payment;
  await sql(
    `insert into bursar_mock.payments (tenant_id, id, customer_id, description, amount_minor, currency)
     values ($1, $2, $3, $4, $5, $6) on conflict do nothing`,
    [tenant, id, customer_id, description, amount_minor, currency],
  );
}
