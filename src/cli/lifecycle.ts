// Starts the long-running commands, and stops them cleanly.
import type { AddressInfo } from 'node:net';
import type { FastifyInstance } from 'fastify';
import type { BursarRuntime } from '../runtime/create-bursar.ts';
import { createServer } from '../server/server.ts';
import { createStatusServer } from '../server/status.ts';
import { fail } from './fail.ts';
import { type Environment, serverOptionsFrom } from './settings.ts';

function closeOnSignal(close: () => Promise<void>): void {
  let closing: Promise<void> | undefined;
  // npm passes on a Ctrl-C that the terminal has already sent, so a second signal must not cut this short.
  const stop = (): void => void (closing ??= close().then(() => process.exit(0), fail));
  process.on('SIGINT', stop).on('SIGTERM', stop);
}

/** Returns the server's address. */
export async function listen(runtime: BursarRuntime, environment: Environment): Promise<string> {
  return open(await createServer(runtime, serverOptionsFrom(environment)), runtime, environment.HOST, environment.PORT);
}

/** A worker listens only if it is given a port, for its status. Returns that address. */
export async function attend(runtime: BursarRuntime, environment: Environment): Promise<string | undefined> {
  const { HOST: host, BURSAR_WORKER_PORT: port } = environment;
  if (port !== undefined)
    return open(createStatusServer(runtime.internals, serverOptionsFrom(environment)), runtime, host, port);
  closeOnSignal(() => runtime.close());
  return undefined;
}

async function open(server: FastifyInstance, runtime: BursarRuntime, host: string, port: number): Promise<string> {
  try {
    await server.listen({ host, port });
  } catch (error) {
    await runtime.close();
    const isTaken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    throw isTaken
      ? new Error(`Port ${port} is in use. Set PORT to another, or BURSAR_WORKER_PORT for a worker.`)
      : error;
  }
  closeOnSignal(async () => {
    await server.close();
    await runtime.close();
  });
  const reachable = ['0.0.0.0', '::'].includes(host) ? 'localhost' : host.replace(/^.*:.*$/, '[$&]');
  return `http://${reachable}:${(server.server.address() as AddressInfo).port}`;
}
