// Follows each of an agent's tool calls from its proposal to what the model is told.
import { stringify } from 'safe-stable-stringify';
import { type Action, type Bursar, BursarError, type Json, type JsonObject } from '../../client/index.ts';
import { UNKNOWN_OUTCOME, stopsAgent, tellOutcome, tellRefusal } from '../tell-model.ts';

export interface ToolCall {
  callId: string;
  tool: string;
  arguments: JsonObject;
}

export const toolCallOf = (item: { callId: string; name: string; arguments: string }): ToolCall => ({
  callId: item.callId,
  tool: item.name,
  arguments: JSON.parse(item.arguments) as JsonObject,
});

interface Tracked {
  action: Action;
  /** This process holds the claim and has not used it yet. */
  isClaimed: boolean;
}

/** Runs the tool itself. A throw means that the outcome is unknown. */
export type Perform = (approved: JsonObject) => Promise<unknown>;

// With its arguments, so that a call that was altered in a saved state is a new proposal.
const keyOf = (call: ToolCall): string => stringify([call.callId, call.tool, call.arguments]);

const refusalOf = (error: unknown): BursarError => {
  if (error instanceof BursarError && !stopsAgent(error)) return error;
  throw error;
};

export class ToolCalls {
  readonly #bursar: Bursar;
  readonly #runId: string;
  readonly #saved: Map<string, string>;
  readonly #tracked = new Map<string, Tracked | BursarError>();

  /** `saved` is what `waiting()` gave before the agent was suspended. */
  constructor(bursar: Bursar, runId: string, saved: [string, string][]) {
    this.#bursar = bursar;
    this.#runId = runId;
    this.#saved = new Map(saved);
  }

  /** Reads the present state of a call's action, if it was proposed before the agent was suspended. */
  async resume(call: ToolCall): Promise<Action | undefined> {
    const action_id = this.#saved.get(keyOf(call));
    if (action_id === undefined) return undefined;
    const action = await this.#bursar.getAction({ action_id });
    if (action.run_id !== this.#runId || action.tool !== call.tool) return undefined;
    this.#tracked.set(keyOf(call), { action, isClaimed: false });
    return action;
  }

  actionOf(call: ToolCall): Action | undefined {
    const tracked = this.#tracked.get(keyOf(call));
    return tracked instanceof BursarError ? undefined : tracked?.action;
  }

  /** Undefined if it was refused. The refusal is kept for the model. */
  async propose(call: ToolCall, claim: boolean): Promise<Action | undefined> {
    const request = {
      run_id: this.#runId,
      idempotency_key: crypto.randomUUID(),
      tool: call.tool,
      arguments: call.arguments,
    };
    const tracked = await this.#bursar.propose({ ...request, claim }).then(
      (action): Tracked => ({ action, isClaimed: action.provider_key !== undefined }),
      async (error: unknown) => (await this.#orphanOf(call, refusalOf(error))) ?? refusalOf(error),
    );
    this.#tracked.set(keyOf(call), tracked);
    return tracked instanceof BursarError ? undefined : tracked.action;
  }

  /** A worker that died before saving leaves a pending action, which the same call takes over. */
  async #orphanOf(call: ToolCall, { code, problem: { action_id, state } }: BursarError): Promise<Tracked | undefined> {
    if (code !== 'duplicate_action' || state !== 'pending' || action_id === undefined) return undefined;
    const action = await this.#bursar.getAction({ action_id }).catch(() => undefined);
    const isSameCall = action?.run_id === this.#runId && stringify(action.arguments) === stringify(call.arguments);
    const isTaken = [...this.#saved.values(), ...this.waiting().map(([, id]) => id)].includes(action_id);
    return isSameCall && !isTaken ? { action, isClaimed: false } : undefined;
  }

  /** Leaves a denial in the record for a tool that the agent does not have. */
  async recordMissingTool(tool: string): Promise<void> {
    const request = { run_id: this.#runId, idempotency_key: crypto.randomUUID(), tool, arguments: {} };
    await this.#bursar.propose({ ...request, ineligible: 'The agent does not have this tool.' }).catch(refusalOf);
  }

  /** Returns what the model gets. The tool runs only under a claim that the server has just given. */
  async complete(call: ToolCall, perform: Perform): Promise<unknown> {
    if (!this.#tracked.has(keyOf(call))) await this.propose(call, true);
    const tracked = this.#tracked.get(keyOf(call)) as Tracked | BursarError;
    this.#tracked.delete(keyOf(call));
    if (tracked instanceof BursarError) return tellRefusal(tracked);
    const { action, isClaimed } = tracked;
    if (!isClaimed && (action.runs_in === 'bursar' || action.state !== 'approved')) return tellOutcome(action);

    const claiming = { action_id: action.id, idempotency_key: crypto.randomUUID() };
    const claim = isClaimed ? action : await this.#bursar.claim(claiming).catch(refusalOf);
    if (!(claim instanceof BursarError))
      return this.#perform(action.id, claim.attempt, () => perform(claim.arguments ?? {}));
    // Another resumption of the same state may have got there first.
    return claim.code === 'wrong_state'
      ? tellOutcome(await this.#bursar.getAction({ action_id: action.id }))
      : tellRefusal(claim);
  }

  async #perform(action_id: string, attempt: number, perform: () => Promise<unknown>): Promise<unknown> {
    let result: unknown;
    try {
      result = await perform();
    } catch {
      await this.#bursar.reportOutcome({ action_id, attempt, outcome: 'unknown' });
      return UNKNOWN_OUTCOME;
    }
    const report = { action_id, attempt, outcome: 'succeeded' } as const;
    // A result that cannot be stored, such as one past the size limit, must not hide that the tool ran.
    await this.#bursar
      .reportOutcome({ ...report, result: result as Json })
      .catch(() => this.#bursar.reportOutcome(report));
    return result;
  }

  /** The calls whose actions the agent waits for, to save with its state. */
  waiting(): [key: string, actionId: string][] {
    return [...this.#tracked].flatMap(([key, tracked]): [string, string][] =>
      tracked instanceof BursarError || !tracked.action.waiting ? [] : [[key, tracked.action.id]],
    );
  }

  /** Gives back the claims of calls that the SDK never got to run. */
  async returnUnusedClaims(): Promise<void> {
    for (const tracked of this.#tracked.values()) {
      if (tracked instanceof BursarError || !tracked.isClaimed) continue;
      const { id: action_id, attempt } = tracked.action;
      await this.#bursar.reportOutcome({ action_id, attempt, outcome: 'not_executed' });
    }
  }
}
