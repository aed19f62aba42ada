import { expect, test } from 'vitest';
import { z } from 'zod';
import { defineTool } from '../../src/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { POLICY, REFUND, refusal, tally, withRefund } from '../helpers/tenants.ts';

const DAY = 86_400;
const tool = (name, stage) =>
  defineTool({ name, stage, description: name, schema: z.object({}), execute: () => ({ outcome: 'succeeded' }) });

suite('the tool report', () => {
  const bursar = useBursar({ config: { tools: [tool('both', ['mock', 'live']), tool('fake', 'mock')] } });
  const refundsOf = async (tenant, days) =>
    (await tenant.viewer.getToolReport({ days })).tools.find(({ name }) => name === 'refund');
  const openRun = (tenant, user) => tenant.startRun({ user, limits: { active_seconds: null } });

  test('counts what became of the calls, in the stage that each had', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ live_for: ['operator'] }) });
    const run = await openRun(tenant, 'operator');
    const propose = (payment_id, changes) => tenant.propose(run, { payment_id, ...changes });
    for (const outcome of ['succeeded', 'failed', 'unknown']) {
      const action = await tenant.decide(await propose(outcome));
      await tenant.claim(action);
      await tenant.report(action, outcome);
    }
    await tenant.decide(await propose('rejected'), 'reject');
    const { id: action_id, hash } = await propose('edited');
    await tenant.finance.editAction({
      action_id,
      hash,
      arguments: { ...REFUND, payment_id: 'edited', amount_minor: 1 },
    });
    await tally([propose('big', { amount_minor: 5001 }), propose('unknown'), propose('edited')]);
    await tenant.decide(await tenant.propose(await openRun(tenant, 'viewer')));
    await tenant.decide(await propose('unclaimed'));
    bursar.advance(DAY / 2);
    await bursar.drain();
    await tenant.service.cancelRun({ run_id: run.id });
    await refusal(propose('late'));

    expect(await refundsOf(tenant)).toMatchObject({
      decision: 'approve',
      stage: 'live',
      live_for: ['operator'],
      totals: [
        { stage: 'propose_only', proposed: 1, approved: 1, succeeded: 0, usd: '0', denials: [] },
        {
          stage: 'live',
          proposed: 6,
          denials: [
            { code: 'duplicate_action', count: 2 },
            { code: 'invalid_request', count: 1 },
          ],
          approved: 4,
          rejected: 1,
          edited: 1,
          expired: 1,
          succeeded: 1,
          failed: 1,
          ever_unknown: 1,
          still_unknown: 1,
          usd: '0.02',
        },
        { stage: null, proposed: 0, denials: [{ code: 'run_ended', count: 1 }] },
      ],
    });
    bursar.advance(2 * DAY);
    await tenant.putPolicy({});
    expect(await refundsOf(tenant, 1)).toMatchObject({
      decision: null,
      totals: [{ stage: 'live', proposed: 0, ever_unknown: 0, still_unknown: 1 }],
    });
    expect((await refundsOf(await bursar.tenant())).totals).toEqual([]);
    expect(await refusal(bursar.as(run.token).getToolReport())).toMatchObject({ code: 'forbidden' });
  });

  test('an action counts once, however often it was in doubt or its outcome changed', async () => {
    const tenant = await bursar.tenant({ policy: withRefund({ idempotent: true }) });
    const { action } = await tenant.approvedRefund();
    for (const attempt of [1, 2]) {
      await tenant.claim(action);
      await tenant.report(action, 'unknown', { attempt });
    }
    await tenant.report(action, 'succeeded', { attempt: 2 });
    expect((await refundsOf(tenant)).totals).toMatchObject([{ ever_unknown: 1, still_unknown: 0, succeeded: 1 }]);
    bursar.advance(DAY);
    await tenant.report(action, 'failed', { attempt: 2 });
    expect((await refundsOf(tenant)).totals).toMatchObject([{ succeeded: 0, failed: 1, usd: '0.01' }]);
    expect((await refundsOf(tenant, 1)).totals).toMatchObject([{ succeeded: 0, failed: 1 }]);
  });

  test("counts the calls and fees of a tool that the model's provider runs", async () => {
    const tools = { search: { decision: 'allow', usd: '0.01' }, unused: { decision: 'allow', usd: '0.01' } };
    const tenant = await bursar.tenant({ policy: { ...POLICY, tools } });
    const call = { model: 'house-model', input_tokens: 10, max_output_tokens: 10, max_hosted_calls: 3 };
    const hold = await tenant.reserve(await tenant.startRun(), { ...call, hosted_tools: ['search', 'unused'] });
    const usage = { input_tokens: 10, output_tokens: 10, hosted_tool_calls: { search: 2, invented: 0 } };
    await tenant.service.settle({ reservation_id: hold.id, usage });
    expect((await tenant.viewer.getToolReport()).tools).toMatchObject([
      { name: 'search', totals: [{ stage: 'live', succeeded: 2, usd: '0.02' }] },
      { name: 'unused', totals: [] },
    ]);
  });

  test('lists unused tools with what their code supports, and keeps invented names in one total', async () => {
    const tools = {
      both: { decision: 'allow' },
      fake: { decision: 'deny', stage: 'live' },
      refund: POLICY.tools.refund,
    };
    const tenant = await bursar.tenant({ policy: { tools } });
    const run = await tenant.startRun();
    await tally(['a', 'b', 'constructor'].map((name) => tenant.propose(run, {}, { tool: name })));
    await tenant.service.cancelRun({ run_id: run.id });
    await refusal(tenant.propose(run, {}, { tool: 'd' }));
    expect(await tenant.service.getToolReport()).toMatchObject({
      tools: [
        { name: 'both', stage: 'mock', supported_stages: ['mock', 'propose_only', 'live'], totals: [] },
        { name: 'fake', decision: 'deny', stage: 'live', supported_stages: ['mock'] },
        { name: 'refund', stage: 'live', supported_stages: null },
      ],
      unlisted_denials: 4,
    });
    const kept = `select from bursar.daily_totals where tenant_id = $1 and dimension = 'tool_stage'`;
    expect(await bursar.sql(kept, [tenant.id])).toHaveLength(2);
  });
});
