// Follows each of an agent's tool calls from its proposal to what the model is told.
import { stringify } from 'safe-stable-stringify';
import { type Action, type Bursar, BursarError, type Json, type JsonObject } from '../../client/index.ts';
import { UNKNOWN_OUTCOME, stopsAgent, tellOutcome, tellRefusal, withEdit } from '../../client/tell-model.ts';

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

interface Tracked {
  action: Action;
  /** This process holds the claim and has not used it yet. */
  isClaimed: boolean;
}

/** Runs the tool itself. A throw means that the outcome is unknown. */
export type Perform = (approved: JsonObject) => Promise<unknown>;

// With its arguments, so that a call that was altered in a saved state is a new proposal.
const keyOf = (call: ToolCall): string => stringify([call.callId, call.tool, call.given]);

const refusalOf = (error: unknown): BursarError => {
  if (error instanceof BursarError && !stopsAgent(error)) return error;
  throw error;
};

async function hashOf(text: string): Promise<string> {
  const bytes = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text));
  return btoa(String.fromCharCode(...new Uint8Array(bytes)));
}

export class ToolCalls {
  readonly #bursar: Bursar;
  readonly #runId: string;
  readonly #stepId: string | undefined;
  readonly #saved: Map<string, string>;
  /** A call's action, or what the model is told in its place. */
  readonly #tracked = new Map<string, Tracked | string>();
  readonly #occurrences = new Map<string, number>();

  /** `saved` is what `waiting()` gave before the agent was suspended. */
  constructor(run: { bursar: Bursar; runId: string; stepId?: string | undefined }, saved: [string, string][]) {
    this.#bursar = run.bursar;
    this.#runId = run.runId;
    this.#stepId = run.stepId;
    this.#saved = new Map(saved);
  }

  /** Reads the present state of a call's action, if it was proposed before the agent was suspended. */
  async resume(call: ToolCall): Promise<Action | undefined> {
    const action_id = this.#saved.get(keyOf(call));
    if (action_id === undefined) return undefined;
    const action = await this.#latest(action_id);
    if (action.run_id !== this.#runId || action.tool !== call.tool) return undefined;
    this.#tracked.set(keyOf(call), { action, isClaimed: false });
    return action;
  }

  /** An action that a person edited lives on as its replacement. */
  async #latest(action_id: string): Promise<Action> {
    const action = await this.#bursar.getAction({ action_id });
    return action.replaced_by === null ? action : this.#latest(action.replaced_by);
  }

  has(call: ToolCall): boolean {
    return this.#tracked.has(keyOf(call));
  }

  actionOf(call: ToolCall): Action | undefined {
    const tracked = this.#tracked.get(keyOf(call));
    return typeof tracked === 'string' ? undefined : tracked?.action;
  }

  /** `args` is what the tool's own schema made of the call. A refusal is kept for the model. */
  async propose(call: ToolCall, args: JsonObject, claim: boolean): Promise<void> {
    const proposing =
      this.#stepId === undefined ? this.#proposeOnce(call, args, claim) : this.#proposeAgain(call, args);
    this.#tracked.set(keyOf(call), await proposing.catch((error: unknown) => tellRefusal(refusalOf(error))));
  }

  async #proposeOnce({ tool }: ToolCall, args: JsonObject, claim: boolean): Promise<Tracked> {
    const idempotency_key = crypto.randomUUID();
    const action = await this.#bursar.propose({ run_id: this.#runId, idempotency_key, tool, arguments: args, claim });
    return { action, isClaimed: action.provider_key !== undefined };
  }

  /** A step that is run again after its worker died makes the same calls, and finds their actions as they are now. */
  async #proposeAgain({ tool }: ToolCall, args: JsonObject): Promise<Tracked> {
    const sameCall = stringify([tool, args]);
    const occurrence = (this.#occurrences.get(sameCall) ?? 0) + 1;
    this.#occurrences.set(sameCall, occurrence);
    const idempotency_key = await hashOf(`${this.#stepId} ${occurrence} ${sameCall}`);
    const { id } = await this.#bursar.propose({ run_id: this.#runId, idempotency_key, tool, arguments: args });
    return { action: await this.#latest(id), isClaimed: false };
  }

  /** Leaves a denial in the record for a call that never gets as far as a proposal. */
  async recordRefusal(tool: string, reason: string): Promise<void> {
    const request = { run_id: this.#runId, idempotency_key: crypto.randomUUID(), tool, arguments: {} };
    await this.#bursar.propose({ ...request, ineligible: reason }).catch(refusalOf);
  }

  async refuse(call: ToolCall, reason: string, toldToModel: string): Promise<void> {
    this.#tracked.set(keyOf(call), toldToModel);
    await this.recordRefusal(call.tool, reason);
  }

  /** Returns what the model gets. The tool runs only under a claim that the server has just given. */
  async complete(call: ToolCall, perform: Perform): Promise<unknown> {
    const tracked = this.#tracked.get(keyOf(call)) as Tracked | string;
    this.#tracked.delete(keyOf(call));
    if (typeof tracked === 'string') return tracked;
    const { action, isClaimed } = tracked;
    return withEdit(action, await this.#finish(action, isClaimed, perform));
  }

  async #finish(action: Action, isClaimed: boolean, perform: Perform): Promise<unknown> {
    if (!isClaimed && (action.runs_in === 'bursar' || action.state !== 'approved')) return tellOutcome(action);

    const claiming = { action_id: action.id, idempotency_key: crypto.randomUUID() };
    const claim = isClaimed ? action : await this.#bursar.claim(claiming).catch(refusalOf);
    if (!(claim instanceof BursarError)) {
      return this.#perform(action.id, claim.attempt, () => perform(claim.arguments ?? {}));
    }
    // Another resumption of the same state may have got there first.
    if (claim.code !== 'wrong_state') return tellRefusal(claim);
    return tellOutcome(await this.#bursar.getAction({ action_id: action.id }));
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
      typeof tracked === 'string' || !tracked.action.waiting ? [] : [[key, tracked.action.id]],
    );
  }

  /** Gives back the claims of calls that the SDK never got to run. */
  async returnUnusedClaims(): Promise<void> {
    for (const tracked of this.#tracked.values()) {
      if (typeof tracked === 'string' || !tracked.isClaimed) continue;
      const { id: action_id, attempt } = tracked.action;
      await this.#bursar.reportOutcome({ action_id, attempt, outcome: 'not_executed' });
    }
  }
}
