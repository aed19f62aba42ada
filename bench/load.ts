// Closed-loop clients, and the pairs of calls that they repeat.
import { randomUUID } from 'node:crypto';
import { Client } from 'undici';

export const CLIENTS = 64;
/** What each pair settles, in 10^-8 dollars. */
export const PAIR_COST = 700n;

export const pairs = {
  async native(post, { runId }) {
    const { id } = await post(`/api/v1/runs/${runId}/reservations`, { idempotency_key: randomUUID(), usd: '0.00001' });
    await post(`/api/v1/reservations/${id}/settle`, { usd: '0.000007' });
  },
  async cycles(post, { agent }) {
    const { reservation_id } = await post('/v1/reservations', {
      idempotency_key: randomUUID(),
      subject: { workspace: 'w', agent },
      action: { kind: 'llm.completion', name: 'model' },
      estimate: { unit: 'USD_MICROCENTS', amount: 1000 },
    });
    await post(`/v1/reservations/${reservation_id}/commit`, {
      idempotency_key: randomUUID(),
      actual: { unit: 'USD_MICROCENTS', amount: 700 },
    });
  },
  async tool(post, { runId }) {
    const proposal = { idempotency_key: randomUUID(), tool: 'lookup', arguments: { order_id: 'o_1' }, claim: true };
    const { id, attempt } = await post(`/api/v1/runs/${runId}/actions`, proposal);
    await post(`/api/v1/actions/${id}/outcome`, { attempt, outcome: 'succeeded', result: { status: 'shipped' } });
  },
};

const posterFor =
  (connection, { token = '', tenant }) =>
  async (path, json) => {
    const key = path.startsWith('/v1') ? { 'x-cycles-api-key': token } : { authorization: `Bearer ${token}` };
    const headers = { ...key, 'bursar-tenant': tenant, 'content-type': 'application/json' };
    const { statusCode, body } = await connection.request({
      method: 'POST',
      path,
      headers,
      body: JSON.stringify(json),
    });
    const answer = await body.json();
    if (statusCode >= 300) throw new Error(`${path}: ${statusCode} ${JSON.stringify(answer)}`);
    return answer;
  };

/** Clients share the servers at `urls` evenly, and take the `callers` in turn. */
export async function measure({ urls, callers, pair, clients = CLIENTS }, seconds) {
  const timesMs = [];
  const startMs = performance.now();
  const loop = async (_, client) => {
    const connection = new Client(urls[client % urls.length]);
    for (let turn = client; performance.now() - startMs < seconds * 1000; turn += clients) {
      const caller = callers[turn % callers.length];
      const beganMs = performance.now();
      await pairs[pair](posterFor(connection, caller), caller);
      timesMs.push(performance.now() - beganMs);
    }
    await connection.close();
  };
  await Promise.all(Array.from({ length: clients }, loop));
  const perSecond = (timesMs.length * 1000) / (performance.now() - startMs);
  return { count: timesMs.length, perSecond, medianMs: median(timesMs) };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
