import { expect, test } from 'vitest';
import { z } from 'zod';
import { defineTool } from '../../src/index.ts';
import { HOUR, useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { startHandler } from '../helpers/loopback.ts';
import { POLICY, REFUND } from '../helpers/tenants.ts';

const mockPay = defineTool({
  name: 'pay',
  description: 'A mock that ends as it is told to.',
  schema: z.object({ outcome: z.string() }),
  execute: ({ outcome }) => ({ outcome }),
  reconcile: () => ({ outcome: 'succeeded' }),
});

suite('action.ready', () => {
  const bursar = useBursar({ allowPrivateWebhooks: true, config: { tools: [mockPay] } });

  async function start(pay = { decision: 'allow' }) {
    const tenant = await bursar.tenant({ policy: { tools: { ...POLICY.tools, pay } } });
    const received = [];
    const url = await startHandler(async (request) => new Response(void received.push((await request.json()).data)));
    await tenant.owner.putDestination({ tenant: tenant.id, name: 'a', kind: 'webhook', url, topics: ['action.ready'] });
    const root = await tenant.startRun();
    const run = await tenant.service.startRun({ agent: 'child', parent_id: root.id });
    return {
      tenant,
      root,
      run,
      pay: (outcome) => tenant.propose(run, {}, { tool: 'pay', arguments: { outcome } }),
      /** What has arrived since it was last asked. */
      heard: async (afterSeconds = 0) => {
        bursar.advance(afterSeconds);
        await bursar.drain();
        return received.splice(0);
      },
    };
  }

  test("is sent once for a backend's tool, however its wait ends, and not for an edit", async () => {
    const { tenant, root, run, heard } = await start();
    const refund = (payment_id) => tenant.propose(run, { payment_id });
    const old = await refund(REFUND.payment_id);
    const edit = { action_id: old.id, hash: old.hash, arguments: { ...REFUND, amount_minor: 5 } };
    const edited = await tenant.finance2.editAction(edit);
    await tenant.propose(run, {}, { tool: 'lookup_order', arguments: { order_id: '1' }, claim: true });
    expect(await heard()).toEqual([]);

    await tenant.claim(await tenant.decide(edited));
    await tenant.report(edited, 'succeeded');
    expect(await heard()).toMatchObject([
      { tenant: tenant.id, action_id: edited.id, run_id: run.id, root_run_id: root.id, state: 'approved' },
    ]);
    await tenant.decide(await refund('b'), 'reject');
    expect(await heard()).toMatchObject([{ state: 'rejected' }]);
    await tenant.service.cancelAction({ action_id: (await refund('c')).id, reason: 'Not needed.' });
    expect(await heard()).toMatchObject([{ state: 'canceled' }]);
    const last = await refund('d');
    expect(await heard(24 * HOUR)).toMatchObject([
      { action_id: last.id, state: expect.stringMatching(/expired|cancel/) },
    ]);
  });

  test('is sent for an approved tool that runs in Bursar when it has its outcome', async () => {
    const { tenant, pay, heard } = await start({ decision: 'approve', role: 'finance' });
    await tenant.decide(await pay('succeeded'));
    expect(await heard()).toMatchObject([{ state: 'succeeded' }]);
  });

  test('is sent for an allowed call only if its proposal was answered with a wait', async () => {
    const { pay, heard } = await start();
    expect([(await pay('succeeded')).waiting, await heard()]).toEqual([false, []]);
    expect([(await pay('unknown')).waiting, await heard()]).toEqual([true, []]);
    expect(await heard(2)).toMatchObject([{ state: 'succeeded' }]);
  });
});
