// One run on the local database, with a gateway in front of it.
import type { Problem } from '../../api/problem.ts';
import { openLocal } from '../../runtime/local.ts';
import type { Gateway } from '../../server/gateway/index.ts';
import { type Bill, type Refusal, totalsByModel } from './bill.ts';
import type { MeterSettings } from './messages.ts';

/** A program that loops on ever new mistakes must not fill the memory, or the screen. */
const MAX_KINDS_OF_REFUSAL = 20;

export interface MeteredRun {
  token: string;
  handle: Gateway['handle'];
  /** Waits for the calls in flight. */
  settle(): Promise<void>;
  /** What is still in flight is billed as unknown. Closes the database. */
  finish(succeeded: boolean): Promise<Bill>;
}

export async function startMeteredRun({ plan, upstreams, program }: MeterSettings): Promise<MeteredRun> {
  const [local, { createGateway }] = await Promise.all([
    openLocal({ folder: plan.folder }),
    import('../../server/gateway/index.ts'),
  ]);
  const { bursar } = await local.connect(plan.policy);
  const { id: run_id, token } = await bursar.startRun({ agent: program, limits: plan.limits });

  let requests = 0;
  const refusals = new Map<string, Refusal>();
  const gateway = createGateway(local.runtime.internals, upstreams, (problem: Problem) => {
    const kind = problem.budget ? `${problem.budget} ${problem.unit}` : problem.detail;
    const { calls = 0 } = refusals.get(kind) ?? {};
    if (calls > 0 || problem.budget || refusals.size < MAX_KINDS_OF_REFUSAL) {
      refusals.set(kind, { problem, calls: calls + 1 });
    }
  });

  return {
    token,
    handle(request, response) {
      requests++;
      gateway.handle(request, response);
    },
    settle: () => gateway.close(),
    async finish(succeeded) {
      if ((await bursar.getRun({ run_id })).ended_at === null) {
        await bursar.finishRun({ run_id, status: succeeded ? 'succeeded' : 'failed' });
      }
      const models = await totalsByModel(bursar, run_id);
      await local.runtime.close();
      return { requests, models, refusals: [...refusals.values()] };
    },
  };
}
