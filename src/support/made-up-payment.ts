// The mock provider has never heard of a team's own customers, so one who writes in is given something to refund.
import type { Sql } from '../api/definitions.ts';
import { addMockPayment } from '../providers/mock/payments.ts';

export type MakeUpPayment = (tenant: string, customerId: string) => Promise<void>;

export const madeUpPayments =
  (sql: Sql): MakeUpPayment =>
  (tenant, customer_id) =>
    addMockPayment(sql, tenant, {
      id: `pay_mock_${customer_id}`,
      customer_id,
      description: 'Made up by the mock provider, so that a refund can be tried',
      amount_minor: 50_000,
      currency: 'USD',
    });
