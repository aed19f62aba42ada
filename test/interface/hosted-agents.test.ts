import { beforeEach, expect, test } from 'vitest';
import { z } from 'zod';
import { defineAgent, defineTool } from '../../src/index.ts';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { key, refusal } from '../helpers/tenants.ts';

let step;
let steps;
let effects;
beforeEach(() => {
  steps = [];
  effects = 0;
});

const agent = defineAgent({
  name: 'hosted',
  input: z.strictObject({ topic: z.string() }),
  labels: ({ topic }) => ({ topic }),
  step(context) {
    steps.push(context);
    return step(context);
  },
});
const pay = defineTool({
  name: 'pay',
  description: 'Pays.',
  schema: z.object({}),
  execute: () => ({ outcome: 'succeeded', result: ++effects }),
});

const proposePay = (bursar, run_id) => bursar.propose({ run_id, ...key(), tool: 'pay', arguments: {} });

/** Proposes a payment, waits for it, and answers with the state that it ended in. */
const payAndWait =
  (beforeSaving) =>
  async ({ bursar, runId, state }) => {
    if (state) return { status: 'succeeded', output: (await bursar.getAction({ action_id: state })).state };
    const action = await proposePay(bursar, runId);
    await beforeSaving?.(action);
    return { status: 'waiting', state: action.id, actionIds: [action.id] };
  };

async function startOn(bursar) {
  const tenant = await bursar.tenant({
    policy: { tools: { pay: { decision: 'approve', role: 'finance', usd: '0.01' } } },
  });
  return { tenant, run: await tenant.operator.startRun({ agent: 'hosted', input: { topic: 'tax' } }) };
}

suite('hosted agents', () => {
  const bursar = useBursar({ config: { agents: [agent], tools: [pay] } });

  const start = () => startOn(bursar);

  test('a waiting run holds no worker, and a decision resumes it once', async () => {
    step = payAndWait();
    const { tenant, run } = await start();
    await bursar.drain();
    expect(await tenant.run(run)).toMatchObject({ status: 'suspended', hosted: true, labels: { topic: 'tax' } });
    bursar.advance(HOUR);
    await bursar.drain();
    await tenant.decide((await tenant.actions())[0]);
    await bursar.drain();
    expect(await tenant.run(run)).toMatchObject({ status: 'succeeded', output: 'succeeded', active_seconds: 0 });
    expect([steps.length, effects]).toEqual([2, 1]);
    expect(await tenant.viewer.getRun({ run_id: run.id })).not.toHaveProperty('output');
  });

  test.each([
    ['approve', 'succeeded'],
    ['reject', 'rejected'],
  ])('a decision to %s that arrives before the run is saved still resumes it, once', async (decision, output) => {
    const { tenant, run } = await start();
    step = payAndWait((action) => tenant.decide(action, decision));
    await bursar.drain();
    expect(await tenant.run(run)).toMatchObject({ status: 'succeeded', output });
    expect(steps).toHaveLength(2);
  });

  test('an approval that lapses wakes the run', async () => {
    step = payAndWait();
    const { tenant, run } = await start();
    await bursar.drain();
    await tenant.decide((await tenant.actions())[0]);
    await tenant.setRoles('finance', []);
    await bursar.drain();
    bursar.advance(HOUR);
    await bursar.drain();
    expect([(await tenant.run(run)).output, effects]).toEqual(['expired', 0]);
  });

  test("a sub-agent's action wakes the root, and is charged to child and parent", async () => {
    step = async (context) => {
      const child = context.state
        ? undefined
        : await context.bursar.startRun({ agent: 'helper', parent_id: context.runId });
      return payAndWait()({ ...context, runId: child?.id });
    };
    const { tenant, run } = await start();
    await bursar.drain();
    const [action] = await tenant.actions();
    await tenant.decide(action);
    await bursar.drain();
    expect(await tenant.run(run)).toMatchObject({ output: 'succeeded', settled_usd: '0.01' });
    expect([(await tenant.run({ id: action.run_id })).settled_usd, effects]).toEqual(['0.01', 1]);
  });

  test('an agent that waits again for what it has already heard is not woken again', async () => {
    const { tenant, run } = await start();
    step = (context) =>
      context.state ? { status: 'waiting', state: context.state, actionIds: [context.state] } : payAndWait()(context);
    await bursar.drain();
    await tenant.decide((await tenant.actions())[0], 'reject');
    await bursar.drain();
    expect([steps.map(({ stepId }) => stepId), (await tenant.run(run)).status]).toEqual([['0', '1'], 'suspended']);
  });

  test('an agent reaches only its own run tree', async () => {
    const { tenant, run } = await start();
    const other = await tenant.startRun();
    const hold = await tenant.reserve(other, { usd: '0.01' });
    step = async ({ bursar: held }) => {
      const calls = [
        proposePay(held, other.id),
        held.release({ reservation_id: hold.id }),
        held.startRun({ agent: 'fresh' }),
        held.listRuns(),
      ];
      return { status: 'succeeded', output: (await Promise.all(calls.map(refusal))).map(({ status }) => status) };
    };
    await bursar.drain();
    expect((await tenant.run(run)).output).toEqual([404, 404, 403, 403]);
  });

  test('a run canceled before a worker takes it never starts', async () => {
    const { tenant, run } = await start();
    await tenant.operator.cancelRun({ run_id: run.id });
    await bursar.drain();
    expect(steps).toEqual([]);
  });

  test("an agent that throws fails its run, without the error's text", async () => {
    step = () => Promise.reject(new TypeError('the customer wrote: hunter2'));
    const { tenant, run } = await start();
    await bursar.drain();
    expect(await tenant.run(run)).toMatchObject({ status: 'failed', reason: 'The agent stopped with TypeError.' });
    expect(bursar.log.join()).toContain('TypeError');
    expect(bursar.log.join()).not.toContain('hunter2');
  });

  test('its input is checked before the run starts', async () => {
    const tenant = await bursar.tenant();
    expect(await refusal(tenant.startRun({ agent: 'hosted', input: { topic: 1 } }))).toMatchObject({
      errors: [{ field: 'input.topic' }],
    });
    expect(await refusal(tenant.startRun({ agent: 'absent', input: {} }))).toMatchObject({
      errors: [{ field: 'agent' }],
    });
  });
});

suite('leases', () => {
  const bursar = useBursar({ config: { agents: [agent], tools: [pay] }, worker: true });

  test('a worker whose lease lapsed can report its costs, but dispatches and finishes nothing', async () => {
    let stale;
    step = async ({ bursar: held, runId }) => {
      const hold = await held.reserve({ run_id: runId, ...key(), usd: '0.1' });
      step = () => new Promise((resolve) => (stale.finishSecond = resolve));
      return new Promise((resolve) => (stale = { held, hold, finishFirst: resolve }));
    };
    const { tenant, run } = await startOn(bursar);
    await expect.poll(() => stale).toBeDefined();
    bursar.advance(30);
    await expect.poll(() => stale.finishSecond).toBeDefined();

    expect(await refusal(proposePay(stale.held, run.id))).toMatchObject({ code: 'lease_lost' });
    expect(await refusal(stale.held.reserve({ run_id: run.id, ...key(), usd: '0.01' }))).toMatchObject({
      code: 'lease_lost',
    });
    await stale.held.settle({ reservation_id: stale.hold.id, usd: '0.02' });
    stale.finishFirst({ status: 'succeeded', output: 'first' });
    await expect.poll(async () => (await tenant.events(run)).at(-1).data.command).toBe('endLease');
    stale.finishSecond({ status: 'succeeded', output: 'second' });
    await bursar.drain();
    expect(await tenant.run(run)).toMatchObject({ output: 'second', settled_usd: '0.02' });
  });
});
