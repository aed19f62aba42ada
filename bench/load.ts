// Closed-loop clients, and the pairs of calls that they repeat.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';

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

// A bare socket: an HTTP library would take a third of the cores that the server and PostgreSQL need.
async function connect(url) {
  const socket = net.connect({ host: '127.0.0.1', port: new URL(url).port, noDelay: true }).setEncoding('latin1');
  await once(socket, 'connect');
  let [reply, onReply] = ['', undefined];
  socket.on('data', (text) => {
    reply += text;
    const [head, body] = reply.split('\r\n\r\n');
    if (body?.length !== Number(/content-length: (\d+)/.exec(head)?.[1])) return;
    if (!head.startsWith('HTTP/1.1 2')) throw new Error(reply);
    reply = '';
    onReply(JSON.parse(body));
  });
  const posterFor =
    ({ token, tenant }) =>
    (path, json) => {
      const body = JSON.stringify(json);
      const key = path.startsWith('/v1') ? `x-cycles-api-key: ${token}` : `authorization: Bearer ${token}`;
      const headers = `host: bench\r\n${key}\r\nbursar-tenant: ${tenant}\r\ncontent-type: application/json`;
      socket.write(`POST ${path} HTTP/1.1\r\n${headers}\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
      return new Promise((resolve) => (onReply = resolve));
    };
  return { posterFor, close: () => socket.destroy() };
}

/** Clients share the servers at `urls` evenly, and take the `callers` in turn. */
export async function measure({ urls, callers, pair, clients = CLIENTS }, seconds) {
  const timesMs = [];
  const startMs = performance.now();
  const loop = async (_, client) => {
    const connection = await connect(urls[client % urls.length]);
    for (let turn = client; performance.now() - startMs < seconds * 1000; turn += clients) {
      const caller = callers[turn % callers.length];
      const beganMs = performance.now();
      await pairs[pair](connection.posterFor(caller), caller);
      timesMs.push(performance.now() - beganMs);
    }
    connection.close();
  };
  await Promise.all(Array.from({ length: clients }, loop));
  const perSecond = (timesMs.length * 1000) / (performance.now() - startMs);
  return { count: timesMs.length, perSecond, medianMs: median(timesMs) };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
