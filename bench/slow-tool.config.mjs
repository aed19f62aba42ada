// A mock tool whose provider takes 200 ms. Its result says when it started and ended.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, z } from '../dist/index.js';

export const PROVIDER_MS = 200;

const slow = defineTool({
  name: 'slow',
  description: 'Waits.',
  stage: 'mock',
  schema: z.object({}),
  async execute() {
    const startedAtMs = Date.now();
    await sleep(PROVIDER_MS);
    return { outcome: 'succeeded', result: { startedAtMs, endedAtMs: Date.now() } };
  },
});

export default { tools: [slow] };
