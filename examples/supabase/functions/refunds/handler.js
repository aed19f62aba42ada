// POST /refunds          a signed-in user asks for a refund, with {payment_id, complaint}
// POST /refunds/webhook  Bursar says that it was decided
import { BursarError, NothingHappened, callTool, createClient, decisionHandler, withBudget } from 'bursar/client';
import { findPayment, refundPayment } from './shop.js';

const MAX_COMPLAINT_LENGTH = 2000;
// Any origin may call, since the credential is a header and never a cookie.
const CORS = { 'access-control-allow-origin': '*', 'access-control-allow-headers': 'authorization, *' };
const reply = (status, body) => Response.json(body, { status, headers: CORS });

const refund = {
  name: 'refund',
  // Runs when the refund is proposed, and again just before it is paid.
  async check({ payment_id, amount_minor }) {
    const payment = await findPayment(payment_id);
    return payment && amount_minor <= payment.amount_minor ? undefined : 'No payment covers this refund.';
  },
  describe: async ({ payment_id }) => ({ facts: await findPayment(payment_id) }),
  execute: (approved, { providerKey }) => refundPayment(approved, providerKey),
};

async function askModel(env, bursar, run_id, content) {
  const request = { model: 'gpt-4o-mini', max_completion_tokens: 100, messages: [{ role: 'user', content }] };
  const body = JSON.stringify(request);
  const spending = {
    run_id,
    model: request.model,
    input_tokens: new TextEncoder().encode(body).length, // A token of text is at least one byte.
    max_output_tokens: request.max_completion_tokens,
    cost: ({ usage }) => ({
      usage: {
        input_tokens: usage.prompt_tokens,
        output_tokens: usage.completion_tokens,
        cache_read_tokens: usage.prompt_tokens_details?.cached_tokens,
      },
    }),
  };
  const { choices } = await withBudget(bursar, spending, async () => {
    const response = await fetch(`${env.OPENAI_BASE_URL ?? 'https://api.openai.com/v1'}/chat/completions`, {
      method: 'POST',
      headers: { authorization: `Bearer ${env.OPENAI_API_KEY}`, 'content-type': 'application/json' },
      body,
      signal: AbortSignal.timeout(60_000),
    });
    if (response.ok) return response.json();
    // Only a refusal is certainly free. Any other error leaves the money reserved, as unknown.
    const Failure = [400, 401, 403, 404, 429].includes(response.status) ? NothingHappened : Error;
    throw new Failure(`The model answered ${response.status}.`);
  });
  return choices[0].message.content;
}

/** Finishing a run cancels what it waits for, so it stays open until its refund has an ending. */
async function finishIfOver(bursar, run_id, { status, action }) {
  if (action && !['succeeded', 'failed', 'rejected', 'expired', 'canceled'].includes(action.state)) return;
  await bursar.finishRun({ run_id, status: status === 'succeeded' ? 'succeeded' : 'failed' }).catch((error) => {
    if (error.code !== 'run_ended') throw error;
  });
}

async function askForRefund(env, bursar, request) {
  // Bursar checks the Supabase JWT, and that its user is a member of the tenant.
  const token = request.headers.get('authorization')?.replace(/^Bearer /i, '');
  const { member } = await createClient({ url: env.BURSAR_URL, tenant: env.BURSAR_TENANT, token }).whoAmI();
  if (!member) return reply(401, { message: 'Sign in first.' });

  const { payment_id, complaint } = (await request.json().catch(() => null)) ?? {};
  if (typeof complaint !== 'string' || complaint.length > MAX_COMPLAINT_LENGTH) {
    return reply(400, { message: `complaint must be text of at most ${MAX_COMPLAINT_LENGTH} characters.` });
  }
  const payment = await findPayment(payment_id);
  if (!payment) return reply(404, { message: 'No payment has this payment_id.' });

  // Naming the user applies their budgets, and keeps them from approving their own refund.
  const { id: run_id } = await bursar.startRun({ agent: 'refunds', user: member });
  let result = { status: 'failed' };
  try {
    const reason = await askModel(env, bursar, run_id, `Give the reason for this refund in one sentence: ${complaint}`);
    const { amount_minor, currency } = payment;
    result = await callTool(bursar, refund, { run_id, arguments: { payment_id, amount_minor, currency, reason } });
    return reply(200, { status: result.status, message: result.message, action_id: result.action?.id });
  } finally {
    await finishIfOver(bursar, run_id, result);
  }
}

export function createHandler(env) {
  const bursar = createClient({ url: env.BURSAR_URL, token: env.BURSAR_TOKEN });
  const resume = decisionHandler({
    bursar,
    secret: env.BURSAR_WEBHOOK_SECRET,
    tools: [refund],
    onDecision: ({ action, result }) => result && finishIfOver(bursar, action.run_id, { ...result, action }),
  });
  return async (request) => {
    if (request.method === 'OPTIONS') return new Response(null, { status: 204, headers: CORS });
    if (new URL(request.url).pathname.endsWith('/webhook')) return resume(request);
    return askForRefund(env, bursar, request).catch((error) => {
      if (error instanceof BursarError) return reply(error.status, { code: error.code, message: error.message });
      console.error(error);
      return reply(502, { message: 'The refund could not be prepared.' });
    });
  };
}
