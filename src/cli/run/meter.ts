// The gateway and its database run on a thread of their own: opening the database blocks a thread for seconds, and
// meanwhile this one must pass on signals, and be free to exit.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Bill } from './bill.ts';
import { type MeterSettings, type ToMeter, nextMessage } from './messages.ts';
import { say } from './report.ts';

export interface Meter {
  url: string;
  /** Waits for calls in flight, until `impatience` resolves. There is no bill if the meter failed, and said so. */
  finish(succeeded: boolean, impatience: Promise<unknown>): Promise<Bill | undefined>;
}

export async function startMeter(settings: MeterSettings): Promise<Meter> {
  const thread = new Worker(new URL('meter-thread.js', import.meta.url), { workerData: settings });
  const tell = (message: ToMeter): void => thread.postMessage(message);
  let phase: 'opening' | 'serving' | 'over' = 'opening';

  const crashed = once(thread, 'error').then(([error]) => ({ reason: (error as Error).message }));
  const failed = Promise.race([nextMessage(thread, 'failed'), crashed]).then(async ({ reason }) => {
    phase = 'over';
    await say(reason, 'No call can pass.');
    return undefined;
  });
  // The thread sends nothing upstream until it is told to, so before then there is nothing to wait for.
  void nextMessage(thread, 'opened').then(() => {
    if (phase !== 'opening') return;
    phase = 'serving';
    tell({ type: 'serve' });
  });
  void nextMessage(thread, 'waiting').then(() =>
    say('Waiting to learn the cost of calls in flight. Ctrl-C skips this.'),
  );

  const listening = await Promise.race([nextMessage(thread, 'listening'), crashed]);
  if ('reason' in listening) throw new Error('The command was not started.');

  async function finish(succeeded: boolean, impatience: Promise<unknown>): Promise<Bill | undefined> {
    const reached = phase;
    phase = 'over';
    if (reached === 'over') return failed;
    if (reached === 'opening') return { requests: 0, models: [], refusals: [] };
    tell({ type: 'finish', succeeded });
    void impatience.then(() => tell({ type: 'hurry' }));
    return (await Promise.race([nextMessage(thread, 'bill'), failed]))?.bill;
  }
  return { url: listening.url, finish };
}
