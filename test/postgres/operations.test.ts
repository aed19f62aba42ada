import { EventEmitter, once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { ROOT_CONTEXT, context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { createClient } from '../../src/client/index.ts';
import { defineAgent, defineTool } from '../../src/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { newDatabase, scratchFolder, suite } from '../helpers/databases.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { listenOnLoopback } from '../helpers/sign-in.ts';
import { ADMIN_TOKEN, createTenant, key, refusal } from '../helpers/tenants.ts';

const METRICS_TOKEN = 'test-metrics-token-0123456789abcdef';
const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const traceparent = `00-${TRACE_ID}-00f067aa0ba902b7-01`;
const POLICY = { tools: { call: { decision: 'approve', role: 'finance' } } };
const scrape = (url, token) => fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } });

suite('metrics and traces', () => {
  const call = defineTool({
    name: 'call',
    description: 'Says which trace it ran in.',
    schema: z.object({}),
    execute: (_args, attempt) => ({
      outcome: 'succeeded',
      result: [attempt.traceparent, trace.getActiveSpan()?.spanContext().traceId],
    }),
  });
  const caller = defineAgent({
    name: 'caller',
    input: z.object({}),
    async step({ bursar, runId, state }) {
      if (state) return { status: 'succeeded' };
      const { id } = await bursar.propose({ run_id: runId, ...key(), tool: 'call', arguments: {} });
      return { status: 'waiting', state: 'asked', actionIds: [id] };
    },
  });
  const bursar = useBursar({ config: { tools: [call], agents: [caller] }, server: { metricsToken: METRICS_TOKEN } });

  test('metrics count calls and what waits, for their own token or the admin, and name no tenant', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    await tenant.propose(run);
    await tenant.service.markUnknown({ reservation_id: (await tenant.reserve(run, { usd: '0.01' })).id });
    await refusal(tenant.reserve(run, { usd: '1' }));
    const text = await (await scrape(bursar.url, METRICS_TOKEN)).text();
    expect(text.split('\n')).toEqual(
      expect.arrayContaining([
        'bursar_call_seconds_count{operation="reserve",code="ok"} 1',
        'bursar_call_seconds_count{operation="reserve",code="budget_exceeded"} 1',
        'bursar_open_actions{state="pending"} 1',
        'bursar_open_reservations{state="unknown"} 1',
        'bursar_database_up 1',
        expect.stringMatching(/^process_resident_memory_bytes \d+$/),
      ]),
    );
    expect(text).not.toContain(tenant.id);
    const statuses = await Promise.all(
      [ADMIN_TOKEN, tenant.tokens.owner, ''].map(async (token) => (await scrape(bursar.url, token)).status),
    );
    expect(statuses).toEqual([200, 401, 401]);
    expect(await refusal(bursar.as(METRICS_TOKEN).listTenants())).toMatchObject({ status: 401 });
  });

  test.each(['a header', 'the active span'])(
    'a trace from %s reaches the agent, and its tool after the approval',
    async (source) => {
      context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
      onTestFinished(() => context.disable());
      const tenant = await bursar.tenant({ policy: POLICY });
      const [token, request] = [tenant.tokens.service, { agent: 'caller', input: {} }];
      const span = trace.setSpanContext(ROOT_CONTEXT, { traceId: TRACE_ID, spanId: '00f067aa0ba902b7', traceFlags: 1 });
      const run = await (source === 'a header'
        ? createClient({ url: bursar.url, token, headers: { traceparent } }).startRun(request)
        : context.with(span, () => bursar.runtime.as(token).startRun(request)));
      await bursar.drain();
      const action = await tenant.decide((await tenant.actions())[0]);
      await bursar.drain();
      expect((await tenant.action(action)).result).toEqual([traceparent, TRACE_ID]);
      const traced = (await tenant.events(run))
        .filter(({ data }) => data.trace_id === TRACE_ID)
        .map(({ type }) => type);
      expect(traced).toEqual(
        expect.arrayContaining(['run.started', 'action.proposed', 'action.executing', 'action.succeeded']),
      );
    },
  );
});

suite('stopping', () => {
  afterAll(stopProcesses);

  test('a server and a worker each finish the tool that they are running, and exit cleanly', async () => {
    const provider = new EventEmitter();
    const { url, close } = await listenOnLoopback((_request, response) => provider.emit('call', response));
    onTestFinished(close);
    const config = path.join(scratchFolder(), 'config.mjs');
    const execute = `async () => ({ outcome: 'succeeded', result: await (await fetch('${url}')).text() })`;
    fs.writeFileSync(
      config,
      `import { z } from '${path.resolve('dist/index.js')}';
      export default { tools: [{ name: 'call', description: '', schema: z.object({}), execute: ${execute} }] };`,
    );
    const database = await newDatabase();
    const worker = spawnBursar(['worker', '-c', config], { ...database, env: { BURSAR_WORKER_PORT: '0' } });
    const server = await serve(database, '-c', config, '--no-worker');
    const [, workerUrl] = await worker.printed(/status is at (\S+)\/readyz/);
    const tenant = await createTenant(server.as, { policy: POLICY });
    const run = await tenant.startRun();
    const propose = () => tenant.propose(run, {}, { tool: 'call', arguments: {} });

    /** Answers the tool only once the process has stopped listening. */
    async function stopDuring(start, process, statusUrl) {
      const [called, started] = [once(provider, 'call'), start()];
      const [response] = await called;
      expect((await fetch(`${statusUrl}/readyz`)).status).toBe(200);
      const exited = process.stop('SIGTERM');
      await expect
        .poll(() =>
          fetch(`${statusUrl}/readyz`).then(
            ({ ok }) => ok,
            () => false,
          ),
        )
        .toBe(false);
      response.end('late');
      expect(await exited).toBe(0);
      return started;
    }
    const approved = await stopDuring(async () => tenant.decide(await propose()), worker, workerUrl);
    expect(await tenant.action(approved)).toMatchObject({ state: 'succeeded', result: 'late' });
    await tenant.putPolicy({ tools: { call: { decision: 'allow' } } });
    expect(await stopDuring(propose, server, server.url)).toMatchObject({ state: 'succeeded', result: 'late' });
  });
});
