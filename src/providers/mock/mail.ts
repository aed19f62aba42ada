// A mock mail provider. It delivers nothing.
import type { Sql } from '../../api/definitions.ts';
import type { Delivery, Mail } from '../mail.ts';
import { withFault } from './faults.ts';

export const mockMail = (sql: Sql): Mail => ({
  send: (message, { tenant, actionId, signal }) =>
    withFault(sql, { tenant, target: message.to, signal }, async (): Promise<Delivery> => {
      const keep =
        'insert into bursar_mock.messages (tenant_id, action_id, message) values ($1, $2, $3::text::json) returning id';
      const [{ id }] = (await sql(keep, [tenant, actionId, JSON.stringify(message)])) as [{ id: string }];
      return { status: 'sent', id };
    }),
});
