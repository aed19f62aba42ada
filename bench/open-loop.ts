// Load that arrives on time whether or not earlier calls have been answered, and what a server's process uses, on Linux.
import fs from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

/** Calls `send` with each call's due time, from which its latency counts. Ends when all are answered. */
export async function arrive(perSecond, seconds, send) {
  const startMs = performance.now();
  const open = new Set();
  for (let sent = 0; sent < perSecond * seconds;) {
    const dueMs = startMs + (sent * 1000) / perSecond;
    if (dueMs > performance.now()) await sleep(dueMs - performance.now());
    else {
      const call = send(dueMs, sent++).finally(() => open.delete(call));
      open.add(call);
      // A generator that has fallen behind must still read its answers.
      if (sent % 50 === 0) await nextTurn();
    }
  }
  await Promise.all(open);
}

export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

export const rounded = (value, digits = 0) => (value === undefined ? '-' : Number(value.toFixed(digits)));

export const residentMb = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

/** Linux counts in hundredths of a second. */
export function cpuMs(pid) {
  const fields = fs.readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}
