// An agent with a billing specialist, guarded by Bursar. The order and the refund are mocks.
// Run it, approve the refund, and run it again: node examples/openai-agents.mjs [state file]
import fs from 'node:fs';
import { Agent, setTracingDisabled, tool } from '@openai/agents';
import { createClient } from 'bursar/client';
import { attemptOf, runGuarded } from 'bursar/openai-agents';
import { z } from 'zod';

setTracingDisabled(true);

const lookupOrder = tool({
  name: 'lookup_order',
  description: 'Read an order.',
  parameters: z.object({ order_id: z.string() }),
  execute: ({ order_id }) => ({ order_id, payment_id: 'pay_1001', amount_minor: 4900, currency: 'USD' }),
});

const refund = tool({
  name: 'refund',
  description: 'Refund a payment.',
  parameters: z.object({ payment_id: z.string(), amount_minor: z.int(), currency: z.string(), reason: z.string() }),
  execute({ amount_minor }, _context, details) {
    // A real provider would get this as its idempotency key.
    console.log(`Mock refund of ${amount_minor} under the key ${attemptOf(details).providerKey}`);
    return 'Refunded.';
  },
});

const model = 'gpt-4o-mini';
const billing = new Agent({ name: 'billing', model, instructions: 'Refund what is owed.', tools: [refund] });
const triage = new Agent({
  name: 'triage',
  model,
  instructions: 'Look up the order, then hand refunds to billing.',
  tools: [lookupOrder],
  handoffs: [billing],
});

// The state holds the conversation. A real backend keeps it in its database.
const stateFile = process.argv[2] ?? 'agent-state.json';
const outcome = await runGuarded(triage, 'The lamp in order o_1001 arrived broken. Please refund it.', {
  bursar: createClient({ url: process.env.BURSAR_URL, token: process.env.BURSAR_TOKEN }),
  delegates: { billing: { limits: { usd: '0.05' } } },
  state: fs.existsSync(stateFile) ? fs.readFileSync(stateFile, 'utf8') : undefined,
});

if (outcome.status === 'waiting') {
  fs.writeFileSync(stateFile, outcome.state, { mode: 0o600 });
  console.log(`Waiting for ${outcome.actionIds.join(', ')}.`);
} else {
  fs.rmSync(stateFile, { force: true });
  console.log(outcome.output);
}
