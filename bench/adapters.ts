// npm run bench adapters: the time that each adapter adds to a model call, against a bare reserve and settle.
// The models are mocks that answer at once, in memory, so that only Bursar's share is left.
import assert from 'node:assert/strict';
import { Agent, Runner, Usage } from '@openai/agents';
import { generateText } from 'ai';
import { guarded } from '../dist/adapters/ai-sdk/index.js';
import { runGuarded } from '../dist/adapters/openai-agents/index.js';
import { deploy } from './deployment.ts';
import { median } from './load.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 500);
const WARM_UP = 100;
const MODEL = 'gpt-4.1';

const runner = new Runner({ tracingDisabled: true });
const content = [{ type: 'output_text', text: 'Done.' }];
const getResponse = async () => ({
  output: [{ type: 'message', role: 'assistant', status: 'completed', content }],
  usage: new Usage({ inputTokens: 10, outputTokens: 5 }),
});
const agent = new Agent({ name: 'bench', model: { getResponse } });
const model = {
  specificationVersion: 'v3',
  provider: 'openai.responses',
  modelId: MODEL,
  supportedUrls: {},
  doGenerate: async () => ({
    content: [{ type: 'text', text: 'Done.' }],
    finishReason: { unified: 'stop' },
    usage: { inputTokens: { total: 10 }, outputTokens: { total: 5 } },
    warnings: [],
  }),
};

const ADAPTERS = {
  'OpenAI Agents': [
    (prompt) => runner.run(agent, prompt),
    (prompt, options) => runGuarded(agent, prompt, { ...options, runner, modelName: MODEL }),
  ],
  'AI SDK': [
    (prompt) => generateText({ model, prompt }),
    async (prompt, options) => generateText(await guarded({ model, prompt }, options)),
  ],
};

async function bare({ bursar, runId }) {
  const call = { run_id: runId, model: MODEL, input_tokens: 10, max_output_tokens: 5 };
  const { id } = await bursar.reserve({ ...call, idempotency_key: crypto.randomUUID() });
  await bursar.settle({ reservation_id: id, usage: { input_tokens: 10, output_tokens: 5 } });
}

async function timeMs(work) {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

const deployment = await deploy();
const runtime = await deployment.library();
const inProcess = async (tenant) => runtime.as((await deployment.admin.createKey({ tenant, kind: 'service' })).token);
const rows = {};
for (const [door, connect] of Object.entries({ 'in-process': inProcess, remote: deployment.backendOf })) {
  await deployment.admin.createTenant({ id: door });
  const bursar = await connect(door);
  for (const [name, [plain, guard]] of Object.entries(ADAPTERS)) {
    for (const [size, bytes] of Object.entries({ '1 kB': 1e3, '1 MB': 1e6 })) {
      const prompt = 'The lamp arrived broken. '.repeat(bytes / 25);
      const options = { bursar, runId: (await bursar.startRun({ agent: 'bench', limits: { model_calls: null } })).id };
      const rounds = [];
      for (let round = 0; round < WARM_UP + ROUNDS; round++) {
        const plainMs = await timeMs(() => plain(prompt));
        const addedMs = (await timeMs(() => guard(prompt, options))) - plainMs;
        if (round >= WARM_UP) rounds.push({ addedMs, bareMs: await timeMs(() => bare(options)) });
      }
      const { settled } = await bursar.getRun({ run_id: options.runId });
      assert.equal(settled.model_calls, WARM_UP + 2 * ROUNDS, 'every guarded call must be settled');
      const [addedMs, bareMs] = ['addedMs', 'bareMs'].map((figure) => median(rounds.map((round) => round[figure])));
      const figures = Object.entries({ 'added ms': addedMs, 'bare ms': bareMs, ratio: addedMs / bareMs });
      rows[`${name}, ${door}, ${size}`] = Object.fromEntries(figures.map(([key, value]) => [key, +value.toFixed(2)]));
    }
  }
}
console.table(rows);
process.exit(0);
