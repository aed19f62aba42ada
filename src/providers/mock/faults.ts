// Makes a mock provider misbehave once.
import { once } from 'node:events';
import type { Sql } from '../../api/definitions.ts';

export type Fault = 'decline' | 'hang' | 'drop_reply';

/** Arms a fault for the next request about `target`: a payment's id, or a recipient. */
export async function armFault(sql: Sql, tenant: string, target: string, fault: Fault): Promise<void> {
  const upsert =
    'insert into bursar_mock.faults values ($1, $2, $3) on conflict (tenant_id, target) do update set fault = $3';
  await sql(upsert, [tenant, target, fault]);
}

export async function withFault<Result>(
  sql: Sql,
  request: { tenant: string; target: string; signal: AbortSignal },
  act: () => Promise<Result>,
): Promise<Result | { status: 'declined'; reason: string }> {
  const take = 'delete from bursar_mock.faults where tenant_id = $1 and target = $2 returning fault';
  const [armed] = await sql<{ fault: Fault }>(take, [request.tenant, request.target]);
  if (armed?.fault === 'decline') return { status: 'declined', reason: 'The mock provider declined the request.' };
  if (armed?.fault === 'hang') {
    if (!request.signal.aborted) await once(request.signal, 'abort');
    throw new Error('The mock provider never answered.');
  }
  const result = await act();
  if (armed?.fault === 'drop_reply') throw new Error('The mock provider acted, and dropped its reply.');
  return result;
}
