// Opens the database and serves the gateway, until the main thread says that the program has ended.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { type FromMeter, LOOPBACK, type MeterSettings, nextMessage } from './messages.ts';
import { type MeteredRun, startMeteredRun } from './metered-run.ts';

const NOTICEABLE_WAIT_MS = 1000;

const main = parentPort as MessagePort;
const settings = workerData as MeterSettings;
const tell = (message: FromMeter): void => main.postMessage(message);

const isToken = (given: unknown): boolean =>
  hash('sha256', String(given).replace(/^Bearer +/i, '')) === hash('sha256', settings.token);

/** In a shape that both providers' clients read. */
function refuse({ message }: Error, response: ServerResponse): void {
  response.writeHead(503, { 'content-type': 'application/json', 'x-should-retry': 'false' });
  response.end(JSON.stringify({ type: 'error', error: { type: 'api_error', code: 'unavailable', message } }));
}

function answer(run: MeteredRun, request: IncomingMessage, response: ServerResponse): void {
  const { headers } = request;
  if (isToken(headers['x-api-key']) || isToken(headers.authorization)) headers['x-api-key'] = run.token;
  // The Vercel AI SDK takes ANTHROPIC_BASE_URL to end in /v1.
  request.url = request.url?.replace(/^\/gateway\/anthropic\/(?!v1\/)/, '$&v1/');
  run.handle(request, response);
}

// By default V8 spends a second of processor time optimising PostgreSQL's start-up code, which never runs again.
setFlagsFromString('--wasm-tiering-budget=2000000000');
const run = await startMeteredRun(settings).catch((error: unknown) => error as Error);
if (run instanceof Error) tell({ type: 'failed', reason: run.message });

// Closing an idle connection would race with the program's next call on it.
const server = createServer({ keepAliveTimeout: 0 }, (request, response) =>
  run instanceof Error ? refuse(run, response) : answer(run, request, response),
);
await once(server.listen(0, LOOPBACK), 'listening');
tell({ type: 'listening', port: (server.address() as AddressInfo).port });

if (!(run instanceof Error)) {
  const [finish, hurry] = [nextMessage(main, 'finish'), nextMessage(main, 'hurry')];
  const { succeeded } = await finish;
  // Also those of anything that the program left running.
  server.close().closeAllConnections();
  const patience = setTimeout(() => tell({ type: 'waiting' }), NOTICEABLE_WAIT_MS);
  await Promise.race([run.settle(), hurry]);
  clearTimeout(patience);
  tell({ type: 'bill', bill: await run.finish(succeeded) });
}
