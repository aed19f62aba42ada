// Bounded waiting.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Refusable, isRefusal } from '../core/refusal.ts';

export const TIMED_OUT = Symbol('timed out');

/** Stops waiting after a time. The work itself goes on. */
export async function within<Value>(limitMs: number, work: Promise<Value>): Promise<Value | typeof TIMED_OUT> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<typeof TIMED_OUT>((resolve) => {
    timer = setTimeout(resolve, limitMs, TIMED_OUT);
  });
  try {
    return await Promise.race([work, deadline]);
  } finally {
    clearTimeout(timer);
  }
}

export const isUnavailable = (result: unknown): boolean => isRefusal(result) && result.problem.code === 'unavailable';

const RETRY_DELAYS_MS = [100, 500, 2000, 5000, 10_000, 30_000];

/** Repeats a command through an outage, for reports that exist nowhere but in this process. */
export async function insist<Value>(
  send: () => Promise<Refusable<Value>>,
  stopped: AbortSignal,
): Promise<Refusable<Value>> {
  let result = await send();
  for (const delayMs of RETRY_DELAYS_MS) {
    if (!isUnavailable(result) || stopped.aborted) break;
    await sleep(delayMs, undefined, { signal: stopped }).catch(() => {});
    result = await send();
  }
  return result;
}
