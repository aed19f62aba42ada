import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';

/** A mock MCP server on loopback, in the 2025 protocol with sessions. A test sets its `tools` and its `answer`. */
export async function startMockMcp() {
  const mock = {
    reset: () =>
      Object.assign(mock, {
        tools: [{ name: 'act', description: 'Acts.', inputSchema: { type: 'object', properties: { text: {} } } }],
        answer: () => ({ result: { content: [{ type: 'text', text: `effect ${mock.calls.length}` }] } }),
        calls: [],
        isDown: false,
        session: crypto.randomUUID(),
      }),
  };
  const serverInfo = { name: 'mock', version: '1' };
  const methods = {
    initialize: () => ({ result: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo } }),
    'tools/list': () => ({ result: { tools: mock.tools } }),
    'tools/call': (params, response) => mock.calls.push(params.arguments) && mock.answer(response),
  };
  async function serve(request, response) {
    if (mock.isDown) return response.destroy();
    if (request.method !== 'POST') return response.writeHead(405).end();
    mock.headers = request.headers;
    const { id, method, params } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    if (!methods[method]) return response.writeHead(400).end();
    if (method !== 'initialize' && request.headers['mcp-session-id'] !== mock.session) {
      return response.writeHead(404).end();
    }
    const body = await methods[method](params, response);
    if (!body) return undefined;
    response.writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': mock.session });
    return response.end(JSON.stringify({ jsonrpc: '2.0', id, ...body }));
  }
  const server = http.createServer((request, response) => void serve(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(mock.reset(), {
    url: `http://127.0.0.1:${server.address().port}/mcp`,
    close: () => server.close().closeAllConnections(),
  });
}
