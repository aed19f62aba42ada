// What every adapter is given, and the run that it works in.
import type { Bursar, Labels, Limits, ToolHooks } from '../client/index.ts';

export interface GuardOptions {
  /** In-process or remote, with a service key. */
  bursar: Bursar;
  /** A run that you start and finish yourself. Without it, the adapter does both. */
  runId?: string | undefined;
  /** For the run that the adapter starts. */
  limits?: Limits | undefined;
  user?: string | undefined;
  labels?: Labels | undefined;
  /** Guards model calls and leaves tools as they are: no policy applies to them, and nothing is approved. */
  modelsOnly?: boolean | undefined;
  /** By tool name: eligibility checks, facts for approvers, and costs. */
  hooks?: Record<string, ToolHooks<never, never>> | undefined;
  /** The name to price by, for a model whose own name Bursar cannot see or does not know. */
  modelName?: string | undefined;
  /** The output cap for a call that sets none. The default is the model's longest answer that the budget allows. */
  maxOutputTokens?: number | undefined;
  /** How many hosted tool calls one model call may make, if it sets no cap. The default is 5. */
  maxHostedCalls?: number | undefined;
}

/** The id of the caller's run, or of a new one. */
export async function openRun(options: GuardOptions, agent: string, parent_id?: string): Promise<string> {
  const { bursar, runId, limits, user, labels } = options;
  if (runId === undefined) return (await bursar.startRun({ agent, limits, user, labels, parent_id })).id;
  if (limits ?? user ?? labels) throw new TypeError('With runId, give limits, user and labels to startRun instead.');
  return runId;
}

/** Never rejects: a run that could not be told still expires, and the agent's own result or error matters more. */
export async function closeRun(bursar: Bursar, run_id: string, status: 'succeeded' | 'failed'): Promise<void> {
  await bursar.finishRun({ run_id, status }).catch(() => {});
}

export const hooksFor = ({ hooks = {} }: GuardOptions, tool: string): ToolHooks =>
  (Object.hasOwn(hooks, tool) ? hooks[tool] : {}) as ToolHooks;
