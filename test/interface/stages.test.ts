import { expect, test } from 'vitest';
import { z } from 'zod';
import { callTool } from '../../src/client/index.ts';
import { defineTool } from '../../src/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { REFUND, key, refusal, withRefund } from '../helpers/tenants.ts';

suite('rollout stages', () => {
  const calls = [];
  let onCheck;
  const record = (step, { tenant, stage }) => void calls.push({ tenant, did: `${step} ${stage}` });
  const credit = (name, stage) =>
    defineTool({
      name,
      description: 'Adds credit.',
      schema: z.object({ account: z.string() }),
      stage,
      uniqueBy: ['account'],
      check: async (_args, context) => (record('check', context), await onCheck?.(), undefined),
      execute: (_args, context) => (record('execute', context), { outcome: 'succeeded' }),
    });
  const bursar = useBursar({ config: { tools: [credit('credit', ['mock', 'live']), credit('mock_credit', 'mock')] } });

  async function start(entry, runOptions) {
    const policyOf = (changes) => {
      const listed = { decision: 'approve', role: 'finance', ...changes };
      return { tools: { credit: listed, mock_credit: listed } };
    };
    const tenant = await bursar.tenant({ policy: policyOf(entry) });
    const run = await tenant.startRun(runOptions);
    return {
      tenant,
      run,
      restage: (changes) => tenant.putPolicy(policyOf(changes)),
      propose: (tool = 'credit') =>
        tenant.service.propose({ run_id: run.id, ...key(), tool, arguments: { account: 'a' } }),
      approve: async (action) => (await tenant.decide(action), await bursar.drain(), tenant.action(action)),
      done: () => calls.flatMap((call) => (call.tenant === tenant.id ? call.did : [])),
    };
  }

  const LIVE = ['check live', 'check live', 'execute live'];
  test.each([
    [{}, 'operator', 'mock', 'succeeded', ['check mock', 'check mock', 'execute mock']],
    [{ stage: 'propose_only' }, 'operator', 'propose_only', 'canceled', ['check live']],
    [{ stage: 'live' }, undefined, 'live', 'succeeded', LIVE],
    [{ stage: 'live', live_for: ['operator'] }, 'operator', 'live', 'succeeded', LIVE],
    [{ stage: 'live', live_for: ['operator'] }, 'viewer', 'propose_only', 'canceled', ['check live']],
    [{ stage: 'live', live_for: ['operator'] }, undefined, 'propose_only', 'canceled', ['check live']],
  ])('under %j, a call for %s is %s and ends %s', async (entry, user, stage, state, steps) => {
    const { propose, approve, done } = await start(entry, { user });
    expect([await approve(await propose()), done()]).toMatchObject([{ stage, state }, steps]);
  });

  test.each(['mock', 'propose_only'])('an approval at the stage %s never runs live', async (stage) => {
    const { propose, approve, restage, done } = await start({ stage });
    const action = await propose();
    await restage({ stage: 'live' });
    expect([(await approve(action)).state, done().filter((step) => step.startsWith('execute'))]).toEqual([
      'canceled',
      [],
    ]);
  });

  test('a live approval does not run once its user has lost the role', async () => {
    const { tenant, propose, approve, done } = await start({ stage: 'live', live_for: ['operator'] });
    const action = await propose();
    await tenant.setRoles('operator', []);
    expect(await approve(action)).toMatchObject({
      state: 'canceled',
      reason: expect.stringContaining('now propose_only'),
    });
    expect(done()).not.toContain('execute live');
  });

  test("a mock's facts never stand for a live call, when policy changes during the check", async () => {
    const { propose, restage } = await start({});
    onCheck = () => ((onCheck = undefined), restage({ stage: 'live' }));
    expect(await refusal(propose())).toMatchObject({ code: 'stage_mismatch' });
  });

  test.each(['propose_only', 'live'])('code that is only a mock is refused at the stage %s', async (stage) => {
    const { propose, done } = await start({ stage });
    expect([await refusal(propose('mock_credit')), done()]).toMatchObject([{ code: 'stage_mismatch' }, []]);
  });

  test.each([{ stage: 'mock' }, { stage: 'propose_only' }, { live_for: ['admin'] }])(
    "a provider's own tool is refused under %j",
    async (entry) => {
      const { tenant, run } = await start({ decision: 'allow', usd: '0.01', ...entry });
      const call = {
        model: 'gpt-4o-mini',
        input_tokens: 1,
        max_output_tokens: 1,
        hosted_tools: ['credit'],
        max_hosted_calls: 1,
      };
      expect(await refusal(tenant.reserve(run, call))).toMatchObject({ code: 'stage_mismatch' });
    },
  );

  test('an allowed call that is only proposed does not run, in Bursar or in a backend', async () => {
    const { tenant, run, propose, done } = await start({ decision: 'allow', stage: 'propose_only' });
    expect([(await propose()).state, done()]).toEqual(['canceled', ['check live']]);
    await tenant.putPolicy(withRefund({ decision: 'allow', stage: 'propose_only' }));
    const refund = { name: 'refund', execute: () => calls.push({ tenant: tenant.id, did: 'refund' }) };
    const { message, action } = await callTool(tenant.service, refund, { run_id: run.id, arguments: REFUND });
    expect([message, done()]).toEqual([expect.stringMatching(/^Not done.*only proposed/), ['check live']]);
    expect([(await refusal(tenant.claim(action))).code, (await tenant.run(run)).status]).toEqual([
      'wrong_state',
      'running',
    ]);
  });
});
