// A mock of OpenAI's Chat Completions on loopback. No real provider is called.
import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';

const USAGE = { prompt_tokens: 1000, completion_tokens: 100, total_tokens: 1100 };

export const says = (content, rest) => ({ message: { content }, ...rest });

/** Each call is `[tool, arguments]`. Ids start again at call_0 in every turn, as some providers' do. */
export const calls = (...toolCalls) => ({
  message: {
    content: null,
    tool_calls: toolCalls.map(([name, args], index) => ({
      id: `call_${index}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(args) },
    })),
  },
});

/** Answers each request with the next of `replies`: `says`, `calls`, or `{ status }` for an error. */
export async function startMockOpenAi() {
  const mock = { replies: [], requests: [] };
  const answer = async (request, response) => {
    mock.requests.push(await json(request));
    const { status, message, ...rest } = { status: 200, ...(mock.replies.shift() ?? { status: 400 }) };
    const choices = [{ index: 0, finish_reason: 'stop', message: { role: 'assistant', ...message } }];
    const body =
      status === 200 ? { id: 'chatcmpl_mock', choices, usage: USAGE, ...rest } : { error: { message: 'mock failure' } };
    response.writeHead(status, { 'content-type': 'application/json', 'x-request-id': `req_${mock.requests.length}` });
    response.end(JSON.stringify(body));
  };
  const server = http.createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(mock, {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** What the model was last told about its tool calls. */
    toolResults: () => mock.requests.at(-1).messages.flatMap(({ role, content }) => (role === 'tool' ? content : [])),
    close: () => server.close().closeAllConnections(),
  });
}
