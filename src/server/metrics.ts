// Prometheus metrics. No label names a tenant, so their number is fixed and they hold nothing private.
import { Gauge, Histogram, Registry, collectDefaultMetrics } from 'prom-client';
import { SECOND_MS } from '../core/time.ts';
import type { Internals } from './internals.ts';

const BUCKETS_SECONDS = [0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 20];

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

/** Starts counting, and returns the function that answers a scrape. */
export function startMetrics({ dispatcher, readBacklog }: Internals): () => Promise<string> {
  const registry = new Registry();
  const registers = [registry];
  const gauge = (name: string, help: string, labelNames: string[] = []): Gauge =>
    new Gauge({ name: `bursar_${name}`, help, labelNames, registers });
  const calls = new Histogram({
    name: 'bursar_call_seconds',
    help: 'Calls to this process through any door, by operation and by "ok" or the refusal\'s code.',
    labelNames: ['operation', 'code'],
    buckets: BUCKETS_SECONDS,
    registers,
  });
  dispatcher.onAnswer = (operation, code, tookMs) => calls.observe({ operation, code }, tookMs / SECOND_MS);
  const isUp = gauge('database_up', 'Whether the database answered this scrape.');
  const actions = gauge('open_actions', 'Actions that have not ended, in all tenants.', ['state']);
  const reservations = gauge('open_reservations', 'Reservations that still hold their amount, in all tenants.', [
    'state',
  ]);
  const overdue = gauge('overdue_seconds', 'How long the most overdue record has waited for a worker.');

  let hasBeenScraped = false;
  return async () => {
    // These sample the event loop all the time, so they wait until somebody wants them.
    if (!hasBeenScraped) collectDefaultMetrics({ register: registry });
    hasBeenScraped = true;
    const backlog = await readBacklog().catch(() => undefined);
    isUp.set(Number(backlog !== undefined));
    for (const { state, count } of backlog?.actions ?? []) actions.set({ state }, count);
    for (const { state, count } of backlog?.reservations ?? []) reservations.set({ state }, count);
    if (backlog) overdue.set(backlog.overdueMs / SECOND_MS);
    return registry.metrics();
  };
}
