import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** Serves a `fetch`-style handler until the test ends. A throw is a 500, and no response drops the connection. */
export async function startHandler(handle) {
  async function answer(incoming, outgoing) {
    const { method, headers, url } = incoming;
    const body = method === 'GET' ? undefined : await buffer(incoming);
    const request = new Request(`http://${headers.host}${url}`, { method, headers, body });
    const response = await handle(request).catch(() => new Response(null, { status: 500 }));
    if (!response) return outgoing.destroy();
    return outgoing.writeHead(response.status, Object.fromEntries(response.headers)).end(await response.text());
  }
  const server = http.createServer((incoming, outgoing) => void answer(incoming, outgoing));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A mock of a backend's tool, which keeps the arguments that it ran with. */
export function mockTool(name, hooks) {
  const effects = [];
  return { name, effects, execute: (args) => effects.push(args) && 'done', ...hooks };
}
