// `bursar serve` processes under a supervisor, and a client that fails over between them.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROUTES, implementBursar } from '../../src/api/routes.ts';
import { createClient } from '../../src/client/index.ts';
import { spawnBursar } from '../helpers/processes.ts';

const CONFIG = path.resolve('test/chaos/bursar.config.mjs');
const CALL_TIMEOUT_MS = 8000;
const AVOID_MS = 1000;

export function startWorkers(count, options) {
  const ended = new AbortController();
  /** What went wrong that no fault excuses. */
  const surprises = [];

  async function supervise(worker) {
    while (!ended.signal.aborted) {
      const started = spawnBursar(['serve', '--config', CONFIG], options);
      worker.child = started.child;
      worker.url = (await started.printed(/listening on (\S+)\n/).catch(() => []))[1];
      const code = await started.exited;
      // Without its database a process refuses to start. Once started, it must outlive any outage.
      const isExcused = code === null || (!worker.url && /PostgreSQL is unavailable/.test(started.output()));
      if (!isExcused) surprises.push(`A worker exited with ${code}: ${started.output().slice(-1500)}`);
      worker.url = undefined;
    }
  }
  const workers = Array.from({ length: count }, () => ({ avoidUntilMs: 0 }));
  const supervising = workers.map(supervise);

  let turn = 0;
  /** Repeats a call, under one idempotency key, until some worker gives an answer. */
  async function send(token, name, request, favourite) {
    const keyed = ROUTES[name].method === 'POST' ? { idempotency_key: randomUUID(), ...request } : request;
    for (;;) {
      ended.signal.throwIfAborted();
      const healthy = workers.filter(({ url, avoidUntilMs }) => url && Date.now() >= avoidUntilMs);
      const worker = healthy[(favourite ?? turn++) % healthy.length];
      try {
        if (worker)
          return await createClient({ url: worker.url, token, retries: 0, timeoutMs: CALL_TIMEOUT_MS })[name](keyed);
      } catch (error) {
        if (error.status === 500) surprises.push(`${name} answered 500`);
        else if (error.status !== 503 && error.status !== 429) throw error;
        if (error.cause) worker.avoidUntilMs = Date.now() + AVOID_MS;
      }
      await sleep(300);
    }
  }

  return {
    all: workers,
    surprises,
    /** With a `favourite`, calls stay with one worker while it answers. */
    as: (token, favourite) => implementBursar((name, request) => send(token, name, request, favourite)),
    async stop() {
      ended.abort();
      for (const { child } of workers) child.kill('SIGKILL');
      await Promise.all(supervising);
    },
  };
}
