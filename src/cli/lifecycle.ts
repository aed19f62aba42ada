// Starts the long-running commands, and stops them cleanly.
import type { AddressInfo } from 'node:net';
import type { BursarRuntime } from '../runtime/create-bursar.ts';
import { createServer } from '../server/server.ts';
import { fail } from './fail.ts';
import { type Environment, serverOptionsFrom } from './settings.ts';

export function closeOnSignal(close: () => Promise<void>): void {
  let closing: Promise<void> | undefined;
  // npm passes on a Ctrl-C that the terminal has already sent, so a second signal must not cut this short.
  const stop = (): void => void (closing ??= close().then(() => process.exit(0), fail));
  process.on('SIGINT', stop).on('SIGTERM', stop);
}

/** Returns the server's address. */
export async function listen(runtime: BursarRuntime, environment: Environment): Promise<string> {
  const { HOST: host, PORT: port } = environment;
  const server = await createServer(runtime, serverOptionsFrom(environment));
  try {
    await server.listen({ host, port });
  } catch (error) {
    await runtime.close();
    const isTaken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    throw isTaken ? new Error(`Port ${port} is in use. Set PORT to another.`) : error;
  }
  closeOnSignal(async () => {
    await server.close();
    await runtime.close();
  });
  const reachable = ['0.0.0.0', '::'].includes(host) ? 'localhost' : host.replace(/^.*:.*$/, '[$&]');
  return `http://${reachable}:${(server.server.address() as AddressInfo).port}`;
}
