// Follows each of an agent's tool calls from its proposal to what the model is told.
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'safe-stable-stringify';
import type { Action, BackendTool, JsonObject, ToolResult } from '../../client/index.ts';
import { type Proposal, complete, giveBack, latestAction, propose, recordRefusal } from '../../client/tools.ts';
import { hooksFor } from '../options.ts';
import type { Session } from './session.ts';
import type { Thread } from './thread.ts';

const RIVAL_WAIT_MS = 30_000;
const RIVAL_POLL_MS = 250;

/** A call as the model wrote it. */
export interface ToolCall {
  callId: string;
  tool: string;
  given: JsonObject;
}

export const toolCallOf = (item: { callId: string; name: string; arguments: string }): ToolCall => ({
  callId: item.callId,
  tool: item.name,
  given: JSON.parse(item.arguments) as JsonObject,
});

// With its arguments, so that a call that was altered in a saved state is a new proposal.
export const keyOf = (call: ToolCall): string => stringify([call.callId, call.tool, call.given]);

export class ToolCalls {
  readonly #session: Session;
  readonly #saved: Map<string, string>;
  /** A call's proposal, or what the model is told in its place. */
  readonly #tracked = new Map<string, Proposal | string>();

  /** `saved` is what `waiting()` gave before the agent was suspended. */
  constructor(session: Session, saved: [string, string][]) {
    this.#session = session;
    this.#saved = new Map(saved);
  }

  /** Reads the present state of a call's action, if it was proposed before the agent was suspended. */
  async resume(call: ToolCall): Promise<Action | undefined> {
    const actionId = this.#saved.get(keyOf(call));
    if (actionId === undefined) return undefined;
    const { options, frames, suspended } = this.#session;
    const action = await latestAction(options.bursar, actionId);
    const runIds = [frames, ...suspended.values()].flat().flatMap(({ runId, successorId }) => [runId, successorId]);
    if (!runIds.includes(action.run_id) || action.tool !== call.tool) return undefined;
    this.#tracked.set(keyOf(call), { action });
    return action;
  }

  has(call: ToolCall): boolean {
    return this.#tracked.has(keyOf(call));
  }

  actionOf(call: ToolCall): Action | undefined {
    const tracked = this.#tracked.get(keyOf(call));
    return typeof tracked === 'string' ? undefined : tracked?.action;
  }

  /** `args` is what the tool's own schema made of the call. */
  async propose(thread: Thread, call: ToolCall, args: JsonObject, claim: boolean): Promise<void> {
    const { options } = this.#session;
    const tool = { ...hooksFor(options, call.tool), name: call.tool };
    const idempotency_key = await this.#session.repeatableKey(thread.frames.at(-1)?.runId, call.tool, args);
    const proposal = await thread.inRun((run_id) =>
      propose(options.bursar, tool, { run_id, arguments: args, idempotency_key }, claim),
    );
    this.#tracked.set(keyOf(call), proposal);
  }

  /** Leaves a denial in the record for a call that never gets as far as a proposal. */
  recordRefusal(thread: Thread, tool: string, reason: string): Promise<void> {
    return thread.inRun((runId) => recordRefusal(this.#session.options.bursar, runId, tool, reason));
  }

  async refuse(thread: Thread, call: ToolCall, reason: string, toldToModel: string): Promise<void> {
    this.#tracked.set(keyOf(call), toldToModel);
    await this.recordRefusal(thread, call.tool, reason);
  }

  /** `execute` runs only under a claim that the server has just given. */
  async complete(call: ToolCall, execute: BackendTool['execute']): Promise<ToolResult> {
    const { options } = this.#session;
    const tracked = this.#tracked.get(keyOf(call)) as Proposal | string;
    this.#tracked.delete(keyOf(call));
    if (typeof tracked === 'string') return { status: 'refused', message: tracked };
    const tool = { ...hooksFor(options, call.tool), name: call.tool, execute };
    let outcome = await complete(options.bursar, tool, tracked);
    // Two decisions at once mean two resumes. The outcome of what the other is running is late, not unknown.
    const deadlineMs = Date.now() + (options.stepId === undefined ? RIVAL_WAIT_MS : 0);
    while (outcome.action?.state === 'executing' && Date.now() < deadlineMs) {
      await sleep(RIVAL_POLL_MS);
      outcome = await complete(options.bursar, tool, { action: await latestAction(options.bursar, outcome.action.id) });
    }
    return outcome;
  }

  /** The calls whose actions the agent waits for, to save with its state. */
  waiting(): [key: string, actionId: string][] {
    return [...this.#tracked].flatMap(([key, tracked]): [string, string][] =>
      typeof tracked !== 'string' && tracked.action?.waiting ? [[key, tracked.action.id]] : [],
    );
  }

  /** Gives back the claims of calls that the SDK never got to run. */
  async returnUnusedClaims(): Promise<void> {
    for (const tracked of this.#tracked.values()) {
      if (typeof tracked !== 'string') await giveBack(this.#session.options.bursar, tracked);
    }
  }
}
