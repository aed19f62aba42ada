// Listens at once, and has requests wait until the database is open. Whatever is slow to load is imported after that.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';

import type { MeteredRun } from './metered-run.ts';
import { type FromMeter, type MeterSettings, nextMessage } from './messages.ts';

const NOTICEABLE_WAIT_MS = 1000;

const port = parentPort as MessagePort;
const settings = workerData as MeterSettings;
const tell = (message: FromMeter): void => port.postMessage(message);

const isToken = (given: unknown): boolean =>
  hash('sha256', String(given).replace(/^Bearer +/i, '')) === hash('sha256', settings.token);

/** In a shape that both providers' clients read. */
function refuse(response: ServerResponse, { message }: Error): void {
  response.writeHead(503, { 'content-type': 'application/json', 'x-should-retry': 'false' });
  response.end(JSON.stringify({ type: 'error', error: { type: 'api_error', code: 'unavailable', message } }));
}

async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const run = await opening;
  if (run instanceof Error) return refuse(response, run);
  // The program gave up while it waited.
  if (request.destroyed) return;
  const { headers } = request;
  if (isToken(headers['x-api-key']) || isToken(headers.authorization)) headers['x-api-key'] = run.token;
  // The Vercel AI SDK takes ANTHROPIC_BASE_URL to end in /v1.
  request.url = request.url?.replace(/^\/gateway\/anthropic\/(?!v1\/)/, '$&v1/');
  run.handle(request, response);
}

async function open(): Promise<MeteredRun | Error> {
  try {
    // By default V8 spends a second of processor time optimising PostgreSQL's start-up code, which never runs again.
    setFlagsFromString('--wasm-tiering-budget=2000000000');
    const { startMeteredRun } = await import('./metered-run.ts');
    const run = await startMeteredRun(settings);
    tell({ type: 'opened' });
    await nextMessage(port, 'serve');
    return run;
  } catch (error) {
    tell({ type: 'failed', reason: (error as Error).message });
    return error as Error;
  }
}

// Closing an idle connection would race with the program's next call on it.
const server = createServer({ keepAliveTimeout: 0 }, (request, response) => void answer(request, response));
await once(server.listen(0, '127.0.0.1'), 'listening');
tell({ type: 'listening', url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
const opening = open();

const [finish, hurry] = [nextMessage(port, 'finish'), nextMessage(port, 'hurry')];
const { succeeded } = await finish;
// Also those of anything that the program left running.
server.close().closeAllConnections();
const run = (await opening) as MeteredRun;
const patience = setTimeout(() => tell({ type: 'waiting' }), NOTICEABLE_WAIT_MS);
await Promise.race([run.settle(), hurry]);
clearTimeout(patience);
tell({ type: 'bill', bill: await run.finish(succeeded) });
