// One process stalls at the worst moment, and another goes on. Several wait out a real timeout, so they run together.
import { setTimeout as sleep } from 'node:timers/promises';
import { test } from 'vitest';
import { z } from 'zod';
import { defineTool } from '../../src/index.ts';
import { startBursar } from '../helpers/bursar.ts';
import { newDatabase, suite } from '../helpers/databases.ts';
import { key } from '../helpers/tenants.ts';
import { startProxy } from './proxy.ts';

/** Two ways to start Bursar on one database: directly, and through a proxy. */
async function setUp(onTestFinished, options) {
  const database = await newDatabase();
  const proxy = await startProxy(database.databaseUrl);
  const started = [];
  const startOn = async (databaseUrl) => {
    const bursar = await startBursar({ ...options, database: { databaseUrl } });
    return started.push(bursar) && bursar;
  };
  onTestFinished(async () => {
    proxy.close();
    await Promise.all(started.map((bursar) => bursar.close()));
  });
  return { proxy, startDirect: () => startOn(database.databaseUrl), startProxied: () => startOn(proxy.url) };
}

suite('a stalled process', { concurrent: true }, () => {
  test.for([
    ['its migrations', 'bursar migrations bursar'],
    ['the write function', 'create function bursar.write_'],
    ['the job queue', 'bursar migrations bursar_jobs'],
  ])('that is starting, and has locked %s, lets another start', async ([, text], { expect, onTestFinished }) => {
    const { proxy, startDirect, startProxied } = await setUp(onTestFinished);
    const silenced = proxy.silenceAfter(text);
    startProxied().catch(() => {});
    await silenced;
    expect(await (await startDirect()).admin.createTenant({ id: 'acme' })).toMatchObject({ id: 'acme' });
  });

  test("that has sent half of a write loses its tenant's lock", async ({ expect, onTestFinished }) => {
    const { proxy, startDirect, startProxied } = await setUp(onTestFinished);
    const [healthy, stalled] = [await startDirect(), await startProxied()];
    const tenant = await healthy.tenant();
    const run = await tenant.startRun();
    const silenced = proxy.silenceInWrite();
    const service = stalled.as(tenant.tokens.service);
    service.reserve({ run_id: run.id, ...key(), usd: '0.2' }).catch(() => {});
    await silenced;
    await expect.poll(() => tenant.reserve(run, { usd: '0.1' }), { timeout: 40_000 }).toHaveProperty('id');
    expect(await tenant.run(run)).toMatchObject({ reserved_usd: '0.1' });
  });

  test.for([
    ['does not act once a person has called it failed', true, { state: 'failed', effects: 0 }],
    ['acts if the claim is still live', false, { state: 'succeeded', effects: 1 }],
  ])('that hears of its claim late %s', async ([, isResolved, expected], { expect, onTestFinished }) => {
    let effects = 0;
    const execute = () => ({ outcome: 'succeeded', result: ++effects });
    const tools = [defineTool({ name: 'pay', description: 'Pays.', schema: z.object({}), execute })];
    const { proxy, startDirect, startProxied } = await setUp(onTestFinished, { config: { tools } });
    const [healthy, stalled] = [await startDirect(), await startProxied()];
    const tenant = await healthy.tenant({ policy: { tools: { pay: { decision: 'approve', role: 'finance' } } } });
    const action = await tenant.propose(await tenant.startRun(), {}, { tool: 'pay', arguments: {} });
    await tenant.decide(action);

    const holding = proxy.holdAnswerTo('action.executing');
    const draining = stalled.drain();
    const letGo = await holding;
    await expect.poll(() => tenant.action(action)).toMatchObject({ state: 'executing' });
    if (isResolved) {
      healthy.advance(61);
      await healthy.drain();
      await tenant.owner.resolveAction({ action_id: action.id, outcome: 'failed', reason: 'Nothing arrived.' });
    }
    // No claim is shorter than a second.
    await sleep(1100);
    letGo();
    await draining;
    expect({ state: (await tenant.action(action)).state, effects }).toEqual(expected);
  });
});
