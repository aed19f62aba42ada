// The tools and the agent that the workers host. Their provider is a mock.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';

export const TIMEOUT_SECONDS = 2;

/** One tool for each combination. */
export const TOOLS = ['bursar', 'backend'].flatMap((runsIn) =>
  ['allow', 'approve'].flatMap((decision) =>
    [true, false].map((idempotent) => ({
      name: `${runsIn}_${decision}_${idempotent ? 'keyed' : 'unkeyed'}`,
      runsIn,
      decision,
      idempotent,
    })),
  ),
);

/** `ref` names one intended effect. `verdict` tells the test's people what to do with it. */
export const Arguments = z.object({ ref: z.string(), amount: z.int(), verdict: z.string() });

export async function askProvider(url, body, signal) {
  return (await fetch(url, { method: 'POST', body: JSON.stringify(body), signal })).json();
}

const hostedTool = ({ name, decision, idempotent }) => ({
  name,
  description: 'Has an effect at the mock provider.',
  schema: Arguments,
  idempotent,
  timeoutSeconds: TIMEOUT_SECONDS,
  async execute(args, { actionId, providerKey: key, signal }) {
    await askProvider(`${process.env.PROVIDER_URL}/act`, { actionId, key, args, isIdempotent: idempotent }, signal);
    return { outcome: 'succeeded' };
  },
  // Only some providers can be asked what happened.
  ...(decision === 'approve' && {
    async reconcile(_args, { actionId, signal }) {
      const hasActed = await askProvider(`${process.env.PROVIDER_URL}/lookup`, { actionId }, signal);
      return hasActed ? { outcome: 'succeeded' } : undefined;
    },
  }),
});

const clerk = {
  name: 'clerk',
  input: z.array(z.object({ tool: z.string(), arguments: Arguments })),
  async step({ bursar, runId: run_id, input: calls, state = '0' }) {
    const hold = await bursar.reserve({ run_id, idempotency_key: randomUUID(), usd: '0.005' });
    await bursar.settle({ reservation_id: hold.id, usd: '0.002' });
    for (let index = Number(state); index < calls.length; index++) {
      const { id } = await bursar.propose({ run_id, idempotency_key: calls[index].arguments.ref, ...calls[index] });
      const { waiting } = await bursar.getAction({ action_id: id });
      if (waiting) return { status: 'waiting', state: String(index), actionIds: [id] };
    }
    return { status: 'succeeded' };
  },
};

export default { tools: TOOLS.filter(({ runsIn }) => runsIn === 'bursar').map(hostedTool), agents: [clerk] };
