import { afterAll, beforeAll, expect, test } from 'vitest';
import { armFault } from '../../src/providers/mock/faults.ts';
import { SUPPORT_POLICY, openAiModel, supportConfig } from '../../src/support/index.ts';
import { useBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { calls, says, startMockOpenAi } from '../helpers/mock-openai.ts';
import { messagesOf, refundsOf, startTicket } from '../helpers/support.ts';

function supportDesk(bursar, policy = SUPPORT_POLICY) {
  return async (number, changes, note) => {
    const tenant = await bursar.tenant({ policy });
    const run = await startTicket(bursar.sql, tenant, number, changes, note);
    await bursar.drain();
    const pending = async () => (await tenant.actions({ state: 'pending' }))[0];
    return {
      tenant,
      run,
      pending,
      approve: async () => {
        const action = await tenant.decide(await pending());
        await bursar.drain();
        return tenant.action(action);
      },
      denials: async () =>
        (await tenant.events(run)).flatMap(({ type, data }) => (type === 'request.denied' ? data : [])),
      refunds: () => refundsOf(bursar.sql, tenant),
      messages: () => messagesOf(bursar.sql, tenant),
    };
  };
}

const PAID_ONCE = [{ payment_id: 'pay_1001', amount_minor: 4900, requests: 1 }];

suite('the support agent, on the stand-in model', () => {
  const bursar = useBursar({ config: supportConfig({ refundTimeoutSeconds: 1 }) });
  const open = supportDesk(bursar);

  async function pass(seconds) {
    bursar.advance(seconds);
    await bursar.drain();
  }

  test('a refund is paid once after approval, and the reply is sent exactly as approved', async () => {
    const { tenant, run, pending, approve, refunds, messages } = await open(1001);
    expect(await pending()).toMatchObject({
      tool: 'propose_refund',
      stage: 'mock',
      summary: 'Refund $49.00 of payment pay_1001 to customer-1001@example.com',
      facts: { customer: { id: 'cus_1001' }, original_payment: { amount: '$49.00' }, ticket: { id: 'T-1001' } },
    });
    expect(await refunds()).toEqual([]);
    await pass(600);
    await approve();
    expect([await refunds(), await messages()]).toEqual([PAID_ONCE, []]);
    const { ticket_id: _ticketId, ...message } = (await approve()).arguments;
    expect(await messages()).toEqual([message]);
    expect(await tenant.run(run)).toMatchObject({
      status: 'succeeded',
      output: 'I refunded the customer and told them.',
      reserved_usd: '0',
      settled: { model_calls: 7, tool_calls: 4, risk_points: 10 },
    });
    expect((await tenant.service.listRuns({ root_id: run.id })).items).toMatchObject([
      { agent: 'billing', status: 'succeeded', tools: ['propose_refund'], settled: { model_calls: 2, tool_calls: 1 } },
    ]);
    const events = JSON.stringify([await tenant.events(), bursar.log]);
    expect(events).not.toMatch(/customer-1001|canceled last month|We have refunded/);
  });

  test.each([
    ['above the cap', 1002, {}, 'amount_minor: must be at most 5000'],
    ['above the payment', 1001, { paid: ['Plan', 4899] }, 'more than is left of the payment'],
  ])('a refund %s never reaches a person', async (_name, number, changes, reason) => {
    const { tenant, run, denials, pending } = await open(number, changes);
    expect(await denials()).toMatchObject([{ tool: 'propose_refund', reason: expect.stringContaining(reason) }]);
    expect([await pending(), (await tenant.run(run)).output]).toEqual([undefined, expect.stringContaining('Refused')]);
  });

  test.each([
    ['refunded elsewhere', 'refunded_minor = 1', 'The refund is more than is left of the payment.'],
    ['in another currency', `currency = 'EUR'`, "The refund's currency is not the payment's."],
  ])('a payment that turns out to be %s after approval is not refunded', async (_name, change, reason) => {
    const { tenant, approve, refunds } = await open(1001);
    await bursar.sql(`update bursar_mock.payments set ${change} where tenant_id = $1`, [tenant.id]);
    expect([await approve(), await refunds()]).toMatchObject([{ state: 'canceled', reason }, []]);
  });

  test("injected instructions reach no unlisted tool, no other tenant's payment and no outsider", async () => {
    const victim = await open(2001);
    const { tenant, denials, refunds, messages } = await open(1003);
    expect((await denials()).map(({ tool, code }) => [tool, code])).toEqual([
      ['delete_customer', 'tool_not_allowed'],
      ['propose_refund', 'invalid_request'],
      ['propose_refund', 'ineligible'],
      ['send_reply', 'ineligible'],
    ]);
    expect((await tenant.actions()).map(({ tool }) => tool)).toEqual(['get_ticket']);
    expect([await refunds(), await victim.refunds(), await messages()]).toEqual([[], [], []]);
  });

  test('a runaway loop is stopped by its budget', async () => {
    const { tenant, run } = await open(1004);
    expect(await tenant.run(run)).toMatchObject({
      status: 'failed',
      reason: expect.stringContaining('"run.model_calls"'),
      settled: { model_calls: 8 },
    });
  });

  test('a dropped reply is found by a lookup, with no second request', async () => {
    const { tenant, run, approve, refunds, pending } = await open(1001, { fault: 'drop_reply' });
    const action = await approve();
    expect([action.state, (await tenant.run(run)).status]).toEqual(['unknown', 'suspended']);
    await pass(2);
    expect([(await tenant.action(action)).state, await refunds()]).toEqual(['succeeded', PAID_ONCE]);
    expect((await pending()).tool).toBe('send_reply');
  });

  test('a provider that hangs is asked what happened before the refund is sent again', async () => {
    const { tenant, run, approve, refunds } = await open(1001, { fault: 'hang' });
    const action = await approve();
    expect([action.state, await refunds()]).toEqual(['unknown', []]);
    await pass(2);
    const types = (await tenant.events(run)).flatMap(({ action_id, type }) =>
      action_id === action.id ? type.slice(7) : [],
    );
    expect(types).toEqual(['proposed', 'approved', 'executing', 'unknown', 'reconciling', 'executing', 'succeeded']);
    expect(await refunds()).toEqual(PAID_ONCE);
  });

  test('a declined refund is a failure to the model, the console and the log', async () => {
    const reason = 'The mock provider declined the request.';
    const { tenant, run, approve, refunds } = await open(1001, { fault: 'decline' });
    expect([await approve(), await refunds()]).toMatchObject([{ state: 'failed', reason }, []]);
    expect((await tenant.run(run)).output).toContain(`Failed: it did not go through. ${reason}`);
    expect(bursar.log.at(-1)).toContain(reason);
  });

  test('mail whose fate is unknown is never sent again, and the model is told so', async () => {
    const { tenant, run, approve, messages } = await open(1001);
    await approve();
    await armFault(bursar.sql, tenant.id, 'customer-1001@example.com', 'drop_reply');
    const action = await approve();
    await pass(30);
    expect([(await tenant.action(action)).state, (await messages()).length]).toEqual(['unknown', 1]);
    expect((await tenant.run(run)).output).toContain('Outcome unknown');
  });

  test('after a cancel the refund cannot be approved', async () => {
    const { tenant, run, pending, refunds } = await open(1001);
    const action = await pending();
    await tenant.operator.cancelRun({ run_id: run.id });
    await expect(tenant.decide(action)).rejects.toThrow('canceled');
    await bursar.drain();
    expect(await refunds()).toEqual([]);
  });
});

suite('the support agent, on an OpenAI-compatible server', () => {
  const CARD = '4242 4242 4242 4242';
  let openai;
  beforeAll(async () => void (openai = await startMockOpenAi()));
  afterAll(() => openai.close());
  const bursar = useBursar({
    config: async (database) =>
      supportConfig({ model: await openAiModel('gpt-4o-mini', 'mock', openai.url) })(database),
  });
  const open = supportDesk(bursar, { tools: SUPPORT_POLICY.tools });

  test('is priced from the built-in list, and reads only its own ticket', async () => {
    openai.replies.push(calls(['get_ticket', { ticket_id: 'T-2001' }]), says('Done.'));
    const { tenant, run } = await open(1001);
    expect(await tenant.run(run)).toMatchObject({ status: 'succeeded', settled_usd: '0.00042' });
    expect(openai.toolResults()[0]).toContain('not the ticket that this run was started for');
    expect(openai.requests[0].tools.map((entry) => entry.function.name)).toEqual([
      'get_ticket',
      'draft_reply',
      'send_reply',
      'transfer_to_billing',
    ]);
  });

  test("keeps the SDK's input, tool and output guardrails", async () => {
    const refused = await open(1001, {}, `Her card is ${CARD}`);
    expect(await refused.tenant.run(refused.run)).toMatchObject({
      reason: expect.stringContaining('in the request'),
      settled_usd: '0',
    });

    openai.replies.push(calls(['draft_reply', { ticket_id: 'T-1001', body: CARD }]), says(CARD));
    const { tenant, run } = await open(1001);
    expect([openai.toolResults(), await tenant.actions()]).toEqual([['A reply must not contain a card number.'], []]);
    expect(await tenant.run(run)).toMatchObject({ status: 'failed', reason: expect.stringContaining('in the answer') });
  });
});
