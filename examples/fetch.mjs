// Bursar over plain HTTP, with no package. Set-up is in README.md.
//   node fetch.mjs          makes a budgeted model call, and proposes a refund
//   node fetch.mjs act_…    pays that refund, once a person has approved it
import { randomUUID } from 'node:crypto';
import { setTimeout as wait } from 'node:timers/promises';

const { BURSAR_URL, BURSAR_TOKEN, OPENAI_API_KEY, OPENAI_BASE_URL = 'https://api.openai.com/v1' } = process.env;

const post = (url, token, body) =>
  fetch(url, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    redirect: 'manual', // A followed redirect becomes a GET, whose 200 would read as a yes.
    signal: AbortSignal.timeout(60_000),
  });

/** Throws unless Bursar says yes. A call that got no answer is sent again under the same key, so it counts once. */
async function bursar(path, fields) {
  const body = { ...fields, idempotency_key: randomUUID() };
  for (const delayMs of [0, 200, 800]) {
    await wait(delayMs);
    const response = await post(`${BURSAR_URL}/api/v1${path}`, BURSAR_TOKEN, body).catch(() => undefined);
    const answer = await response?.json().catch(() => undefined);
    if (answer && response.ok) return answer;
    if (answer && response.status < 500) throw new Error(`${answer.code}: ${answer.detail}`);
  }
  throw new Error(`Bursar at ${BURSAR_URL} did not answer POST ${path}.`);
}

/** A lost report must not hide what happened. Bursar then keeps the money reserved, as unknown. */
const report = (path, fields) => bursar(path, fields).catch((error) => console.error(`Not recorded. ${error.message}`));

async function askModel(runId, content) {
  const request = { model: 'gpt-4o-mini', max_completion_tokens: 100, messages: [{ role: 'user', content }] };
  const { id } = await bursar(`/runs/${runId}/reservations`, {
    model: request.model,
    input_tokens: Buffer.byteLength(JSON.stringify(request)), // A token of text is at least one byte.
    max_output_tokens: request.max_completion_tokens,
  });
  let response;
  try {
    response = await post(`${OPENAI_BASE_URL}/chat/completions`, OPENAI_API_KEY, request);
    if (!response.ok) throw new Error(`The model answered ${response.status}.`);
    const { choices, usage } = await response.json();
    await report(`/reservations/${id}/settle`, {
      usage: {
        input_tokens: usage.prompt_tokens,
        output_tokens: usage.completion_tokens,
        cache_read_tokens: usage.prompt_tokens_details?.cached_tokens,
      },
    });
    return choices[0].message.content;
  } catch (error) {
    // Only a refusal is certainly free. A timeout or a 5xx may have been billed.
    const isFree = [400, 401, 403, 404, 429].includes(response?.status);
    await report(`/reservations/${id}/${isFree ? 'release' : 'unknown'}`);
    throw error;
  }
}

async function proposeRefund() {
  const run = await bursar('/runs', { agent: 'refunds' });
  try {
    const reason = await askModel(run.id, 'Give the reason for this refund in one sentence: "My lamp came in pieces."');
    const refund = { payment_id: 'pay_1001', amount_minor: 4900, currency: 'USD', reason };
    const action = await bursar(`/runs/${run.id}/actions`, { tool: 'refund', arguments: refund });
    console.log(`${action.id} is ${action.state}.`); // The run stays open: finishing it would cancel the refund.
  } catch (error) {
    await report(`/runs/${run.id}/finish`, { status: 'failed' });
    throw error;
  }
}

/** A mock that moves no money. Set MOCK_PAYMENTS to `decline` or `timeout` to see the other outcomes. */
async function mockRefund({ amount_minor }, idempotencyKey) {
  if (process.env.MOCK_PAYMENTS === 'timeout') throw new Error('The payment provider did not answer.');
  return { isDeclined: process.env.MOCK_PAYMENTS === 'decline', amount_minor, reference: idempotencyKey };
}

async function payRefund(actionId) {
  // Only a claim gives the right to pay, and only with the arguments that come with it.
  const claim = await bursar(`/actions/${encodeURIComponent(actionId)}/claim`);
  const ending = await mockRefund(claim.arguments, claim.provider_key).then(
    (result) => ({ outcome: result.isDeclined ? 'failed' : 'succeeded', result }),
    (error) => ({ outcome: 'unknown', error: { reason: error.message } }), // It may have been paid: never repeat it.
  );
  const action = await report(`/actions/${actionId}/outcome`, { attempt: claim.attempt, ...ending });
  console.log(`Outcome: ${ending.outcome}.`);
  // An unknown outcome keeps its run open until someone finds out.
  if (action && ending.outcome !== 'unknown') await report(`/runs/${action.run_id}/finish`, { status: ending.outcome });
}

const actionId = process.argv[2];
await (actionId ? payRefund(actionId) : proposeRefund()).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
