// A mock of OpenAI's Chat Completions and Responses on loopback, streamed or not. No real provider is called.
import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';

const USAGE = { prompt_tokens: 1000, completion_tokens: 100, total_tokens: 1100 };

/**
 * `rest` may have `usage` in Chat's shape (`undefined` for none), `service_tier`, `searches` (how many hosted
 * ones), `isCutOff` (by the output cap), `drops` (the stream, before its end) and `before` (awaited before the end).
 */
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

function chat({ model, stream_options }, { message, usage, service_tier, isCutOff }) {
  const head = { id: 'chatcmpl_mock', created: 1, model, service_tier };
  const finish_reason = isCutOff ? 'length' : message.tool_calls ? 'tool_calls' : 'stop';
  const tool_calls = message.tool_calls?.map((call, index) => ({ index, ...call }));
  return {
    body: { ...head, choices: [{ index: 0, finish_reason, message: { role: 'assistant', ...message } }], usage },
    events: [
      { ...head, choices: [{ index: 0, delta: { role: 'assistant', content: message.content, tool_calls } }] },
      { ...head, choices: [{ index: 0, delta: {}, finish_reason }] },
    ],
    lastEvents: [...(stream_options?.include_usage && usage ? [{ ...head, choices: [], usage }] : []), '[DONE]'],
  };
}

function responses({ model }, { message, usage, service_tier, isCutOff, searches = 0 }, number) {
  const text = { type: 'output_text', text: message.content, annotations: [] };
  const output = [
    ...Array.from({ length: searches }, () => ({ type: 'web_search_call', action: { type: 'search', query: 'q' } })),
    ...(message.tool_calls ?? []).map((call) => ({ type: 'function_call', call_id: call.id, ...call.function })),
    ...(message.content === null ? [] : [{ type: 'message', role: 'assistant', content: [text] }]),
  ].map((item, index) => ({ id: `item_${number}_${index}`, status: 'completed', ...item }));
  const status = isCutOff ? 'incomplete' : 'completed';
  const head = { id: `resp_${number}`, object: 'response', created_at: 1, model, service_tier };
  const body = {
    ...head,
    status,
    incomplete_details: isCutOff ? { reason: 'max_output_tokens' } : null,
    output,
    usage: usage && {
      input_tokens: usage.prompt_tokens,
      output_tokens: usage.completion_tokens,
      total_tokens: usage.prompt_tokens + usage.completion_tokens,
      input_tokens_details: { cached_tokens: 0, ...usage.prompt_tokens_details },
      output_tokens_details: { reasoning_tokens: 0, ...usage.completion_tokens_details },
    },
  };
  const itemEvents = output.flatMap((item, output_index) => [
    { type: 'response.output_item.added', output_index, item },
    ...(item.type === 'message'
      ? [{ type: 'response.output_text.delta', output_index, item_id: item.id, content_index: 0, delta: text.text }]
      : []),
    { type: 'response.output_item.done', output_index, item },
  ]);
  return {
    body,
    events: [{ type: 'response.created', response: { ...head, status: 'in_progress', output: [] } }, ...itemEvents],
    lastEvents: [{ type: `response.${status}`, response: body }],
  };
}

const eventText = (event) =>
  `${event.type ? `event: ${event.type}\n` : ''}data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`;

/**
 * Answers each request with the next of `replies`, or else with `reply(request)`: `says`, `calls`, or
 * `{ status }` for an error, or `{ body }` as it is.
 */
export async function startMockOpenAi() {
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
    response.writeHead(reply.status, { 'content-type': type, 'x-request-id': `req_${number}` });
    if (reply.body) return response.end(typeof reply.body === 'string' ? reply.body : JSON.stringify(reply.body));
    if (reply.status !== 200) return response.end(JSON.stringify({ error: { message: 'mock failure' } }));

    const { body, events, lastEvents } = (request.url.endsWith('/responses') ? responses : chat)(asked, reply, number);
    if (streams) await new Promise((written) => response.write(events.map(eventText).join(''), written));
    await reply.before?.();
    if (reply.drops) return response.destroy();
    return response.end(streams ? lastEvents.map(eventText).join('') : JSON.stringify(body));
  };
  const server = http.createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(mock, {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** What the model was told about its tool calls, by default in the last request. */
    toolResults: ({ messages, input } = mock.requests.at(-1)) =>
      (messages ?? input).flatMap((item) => (item.role === 'tool' ? item.content : (item.output ?? []))),
    close: () => server.close().closeAllConnections(),
  });
}
