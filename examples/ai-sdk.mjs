// A refund agent on the Vercel AI SDK. Its tenant has policy.yaml, and BURSAR_TOKEN is a service key.
//   node ai-sdk.mjs            asks for a refund, and saves the conversation while it waits
//   node ai-sdk.mjs --resume   goes on, once someone has decided in Bursar
import fs from 'node:fs';
import { openai } from '@ai-sdk/openai'; // reads OPENAI_API_KEY and OPENAI_BASE_URL
import { generateText, stepCountIs, tool } from 'ai';
import { attemptOf, guarded, runIdOf } from 'bursar/ai-sdk';
import { createClient } from 'bursar/client';
import { z } from 'zod';

const SAVED = 'conversation.json';
const bursar = createClient({ url: process.env.BURSAR_URL, token: process.env.BURSAR_TOKEN });

// Both tools are mocks.
const tools = {
  lookup_order: tool({
    description: 'Look up an order',
    inputSchema: z.object({ order_id: z.string() }),
    execute: ({ order_id }) => ({ order_id, payment_id: 'pay_1', amount_minor: 4900, currency: 'USD' }),
  }),
  refund: tool({
    description: 'Refund a payment',
    inputSchema: z.object({ payment_id: z.string(), amount_minor: z.int(), currency: z.string(), reason: z.string() }),
    execute: ({ payment_id }, options) => {
      // Send this key to your payment provider, so that a retry cannot pay twice.
      console.log(`Refunding ${payment_id} with the key ${attemptOf(options).providerKey}`);
      return 'Refunded.';
    },
  }),
};

const messages = process.argv.includes('--resume')
  ? JSON.parse(fs.readFileSync(SAVED, 'utf8'))
  : [{ role: 'user', content: 'Order A-100 arrived broken. Please refund it.' }];

const settings = { model: openai('gpt-4o-mini'), tools, messages, stopWhen: stepCountIs(5) };
const result = await generateText(await guarded(settings, { bursar, agent: 'refunds', limits: { usd: '0.10' } }));

messages.push(...result.response.messages);
const waitingRunId = runIdOf(messages);
if (waitingRunId) fs.writeFileSync(SAVED, JSON.stringify(messages));
console.log(waitingRunId ? `Waiting for approval in ${waitingRunId}. Decide, then run with --resume.` : result.text);
