// The gateway and its database run on a thread of their own, since opening the database blocks a thread for seconds.
// This one listens at once and relays each connection, and so stays free to pass on signals and to exit.
import { once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';
import { Worker } from 'node:worker_threads';
import type { Bill } from './bill.ts';
import { LOOPBACK, type MeterSettings, type ToMeter, nextMessage } from './messages.ts';
import { say } from './report.ts';

export interface Meter {
  url: string;
  /** Waits for calls in flight, until `impatience` resolves. With no bill, it has said why. */
  finish(succeeded: boolean, impatience: Promise<unknown>): Promise<Bill | undefined>;
}

function relay(program: Socket, port: number): void {
  const gateway = connect({ host: LOOPBACK, port, noDelay: true });
  program.on('close', () => gateway.destroy()).pipe(gateway);
  gateway.on('error', () => program.destroy()).pipe(program);
}

export async function startMeter(settings: MeterSettings): Promise<Meter> {
  const thread = new Worker(new URL('meter-thread.js', import.meta.url), { workerData: settings });
  const tell = (message: ToMeter): void => thread.postMessage(message);
  const state = { wasCalled: false, isReady: false, hasFailed: false };

  const crashed = once(thread, 'error').then(([error]) => ({ reason: (error as Error).message, port: undefined }));
  const ready = Promise.race([nextMessage(thread, 'listening'), crashed]).finally(() => (state.isReady = true));
  const failed = Promise.race([nextMessage(thread, 'failed'), crashed]).then(async ({ reason }) => {
    state.hasFailed = true;
    await say(reason, 'No call can pass.');
    return undefined;
  });
  void nextMessage(thread, 'waiting').then(() =>
    say('Waiting to learn the cost of calls in flight. Ctrl-C skips this.'),
  );

  const server = createServer({ noDelay: true }, (program) => {
    state.wasCalled = true;
    program.on('error', () => program.destroy());
    void ready.then(({ port }) =>
      port && server.listening && !program.destroyed ? relay(program, port) : program.destroy(),
    );
  });
  await once(server.listen(0, LOOPBACK), 'listening');

  async function finish(succeeded: boolean, impatience: Promise<unknown>): Promise<Bill | undefined> {
    server.close();
    if (state.hasFailed) return failed;
    if (state.isReady) {
      tell({ type: 'finish', succeeded });
      void impatience.then(() => tell({ type: 'hurry' }));
      return (await Promise.race([nextMessage(thread, 'bill'), failed]))?.bill;
    }
    // Stopping the thread is as safe as a crash, which the database is built to survive.
    if (!state.wasCalled) return { requests: 0, models: [], refusals: [] };
    // Or a program with a short timeout would never let the database be created.
    await say('No call was sent: the program ended while the database was opening. Finishing that for next time.');
    await Promise.race([ready.then(() => finish(succeeded, impatience)), impatience]);
    return undefined;
  }
  return { url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`, finish };
}
