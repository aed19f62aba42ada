// A mock of Chat Completions that answers at once. For the user "slow" it streams 1 kB every 50 ms for five seconds.
import http from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const usage = { prompt_tokens: 10, completion_tokens: 5 };
const event = (value) => `data: ${JSON.stringify(value)}\n\n`;

async function answer(request, response) {
  const { stream, user } = await json(request);
  response.writeHead(200, { 'content-type': stream ? 'text/event-stream' : 'application/json' });
  if (!stream) return response.end(JSON.stringify({ choices: [{ message: { content: 'Done.' } }], usage }));
  for (let chunk = 0; chunk < (user === 'slow' ? 100 : 1); chunk++) {
    if (chunk > 0) await sleep(50);
    response.write(event({ choices: [{ delta: { content: 'word '.repeat(200) } }] }));
  }
  return response.end(`${event({ choices: [], usage })}data: [DONE]\n\n`);
}

const server = http.createServer((request, response) => void answer(request, response));
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
