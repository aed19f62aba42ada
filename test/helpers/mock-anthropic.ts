// A mock of Anthropic's Messages on loopback, streamed or not. No real provider is called.
import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';

const USAGE = { input_tokens: 1000, output_tokens: 100, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };

/**
 * `rest` may have `usage` in Anthropic's shape, `earlyUsage` (what a stream's first event says instead), `searches`
 * (how many hosted ones), `isCutOff` (by the output cap), `drops` (the stream, before its end) and `before`
 * (awaited before the end).
 */
export const says = (text, rest) => ({ content: [{ type: 'text', text }], ...rest });

/** Each call is `[tool, arguments]`. */
export const calls = (...toolCalls) => ({
  content: toolCalls.map(([name, input], index) => ({ type: 'tool_use', id: `toolu_${index}`, name, input })),
});

const searchBlocks = (_, index) => [
  { type: 'server_tool_use', id: `srvtoolu_${index}`, name: 'web_search', input: { query: 'q' } },
  { type: 'web_search_tool_result', tool_use_id: `srvtoolu_${index}`, content: [] },
];

function blockEvents(block, index) {
  const [empty, delta] =
    block.type === 'text'
      ? [{ text: '' }, { type: 'text_delta', text: block.text }]
      : block.input
        ? [{ input: {} }, { type: 'input_json_delta', partial_json: JSON.stringify(block.input) }]
        : [];
  return [
    { type: 'content_block_start', index, content_block: { ...block, ...empty } },
    ...(delta ? [{ type: 'content_block_delta', index, delta }] : []),
    { type: 'content_block_stop', index },
  ];
}

function message({ model }, reply, number) {
  const { searches = 0, isCutOff, earlyUsage } = reply;
  const content = [...Array.from({ length: searches }, searchBlocks).flat(), ...reply.content];
  const usesTool = content.some(({ type }) => type === 'tool_use');
  const stop = { stop_reason: isCutOff ? 'max_tokens' : usesTool ? 'tool_use' : 'end_turn', stop_sequence: null };
  const usage = { ...reply.usage, ...(searches > 0 && { server_tool_use: { web_search_requests: searches } }) };
  const head = { id: `msg_${number}`, type: 'message', role: 'assistant', model };
  const started = {
    ...head,
    content: [],
    stop_reason: null,
    usage: { ...reply.usage, output_tokens: 1, ...earlyUsage },
  };
  return {
    body: { ...head, content, ...stop, usage },
    events: [{ type: 'message_start', message: started }, ...content.flatMap(blockEvents)],
    lastEvents: [{ type: 'message_delta', delta: stop, usage }, { type: 'message_stop' }],
  };
}

const eventText = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

/**
 * Answers each request with the next of `replies`, or else with `reply(request)`: `says`, `calls`, or
 * `{ status }` for an error, or `{ body }` as it is. `url` has no `/v1`, as Anthropic's own client wants it.
 */
export async function startMockAnthropic() {
  const mock = { replies: [], requests: [], reply: () => ({ status: 400 }) };
  const answer = async (request, response) => {
    mock.last = { url: request.url, headers: request.headers };
    const asked = request.method === 'GET' ? {} : await json(request);
    const number = mock.requests.push(asked);
    const reply = {
      status: 200,
      usage: USAGE,
      ...(mock.replies.shift() ?? (await Promise.resolve(mock.reply(asked)))),
    };
    const streams = asked.stream && reply.status === 200;
    const type = streams ? 'text/event-stream' : 'application/json';
    response.writeHead(reply.status, { 'content-type': type, 'request-id': `req_${number}` });
    const failure = { type: 'error', error: { type: 'api_error', message: 'mock failure' } };
    if (reply.body) return response.end(typeof reply.body === 'string' ? reply.body : JSON.stringify(reply.body));
    if (reply.status !== 200) return response.end(JSON.stringify(failure));

    const { body, events, lastEvents } = message(asked, reply, number);
    if (streams) await new Promise((written) => response.write(events.map(eventText).join(''), written));
    await reply.before?.();
    if (reply.drops) return response.destroy();
    return response.end(streams ? lastEvents.map(eventText).join('') : JSON.stringify(body));
  };
  const server = http.createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(mock, {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  });
}
