// Follows each tool call from the SDK's question, whether it needs approval, to what the model is told.
import type { ModelMessage } from 'ai';
import { stringify } from 'safe-stable-stringify';
import type { BackendTool, JsonObject, ToolResult } from '../../client/index.ts';
import { withEdit } from '../../client/tell-model.ts';
import { type Proposal, complete, giveBack, propose } from '../../client/tools.ts';
import { hooksFor } from '../options.ts';
import { type Reviewed, review } from './approvals.ts';
import { askedCalls } from './history.ts';
import type { RunOptions } from './model.ts';

const NEVER_PROPOSED =
  'Refused: nobody approved this call with these arguments, and nothing was done. It needs a new approval.';
const NOT_CONFIRMED = 'Waiting: the user has not confirmed it, so it has not run. Do not propose it again.';

/** The `error` of a tool call that did not succeed. Its message is what the model is told. */
export class ToolNotCompleted extends Error {
  override readonly name = 'ToolNotCompleted';
  readonly status: Exclude<ToolResult['status'], 'succeeded'>;
  readonly actionId: string | undefined;

  constructor(status: ToolNotCompleted['status'], message: string, about: { actionId?: string; cause?: unknown } = {}) {
    super(message, about);
    this.status = status;
    this.actionId = about.actionId;
  }

  override toString(): string {
    return this.message;
  }
}

export interface ToolCall {
  name: string;
  input: unknown;
  toolCallId: string;
  messages: ModelMessage[];
}

const keyOf = ({ toolCallId, name, input }: ToolCall): string => stringify([toolCallId, name, input]);

export class ToolCalls {
  /** An error that stops the agent. The SDK would only pass it on to the model. */
  failure: { error: unknown } | undefined;
  hasAsked = false;
  readonly #options: RunOptions;
  readonly #reviewed: Map<string, Reviewed> | undefined;
  readonly #reviews = new WeakMap<ModelMessage[], Promise<Map<string, Reviewed>>>();
  /** Proposed, and about to be executed. */
  readonly #ready: { key: string; proposing: Promise<Proposal> }[] = [];
  /** Resumed calls for which the application's own rule wants the user's answer. */
  readonly #needingAnswer = new Set<string>();

  /** Without `reviewed`, a conversation is reviewed when the SDK first resumes one of its calls. */
  constructor(options: RunOptions, reviewed?: Map<string, Reviewed>) {
    this.#options = options;
    this.#reviewed = reviewed;
  }

  #isResumed({ messages, toolCallId }: ToolCall): boolean {
    return askedCalls(messages).some(({ call, approved }) => approved && call?.toolCallId === toolCallId);
  }

  #propose({ name, input }: ToolCall, claim: boolean): Promise<Proposal> {
    const { bursar, runId } = this.#options;
    const args = JSON.parse(stringify(input) ?? '{}') as JsonObject;
    return propose(bursar, { ...hooksFor(this.#options, name), name }, { run_id: runId, arguments: args }, claim);
  }

  /** Whether the SDK should stop and ask. `asksUser` is what the application's own rule says. */
  async needsApproval(call: ToolCall, asksUser: boolean): Promise<boolean> {
    if (this.#isResumed(call)) {
      if (asksUser) this.#needingAnswer.add(keyOf(call));
      return true;
    }
    const ready = { key: keyOf(call), proposing: this.#propose(call, !asksUser) };
    this.#ready.push(ready);
    const action = (await ready.proposing.catch(() => undefined))?.action;
    const waits = action && (asksUser || action.state === 'pending' || (action.runs_in === 'bursar' && action.waiting));
    if (!waits) return false;
    this.#take((other) => other === ready);
    this.hasAsked = true;
    return true;
  }

  #take(isWanted: (ready: { key: string }) => boolean): { proposing: Promise<Proposal> } | undefined {
    const index = this.#ready.findIndex(isWanted);
    return index < 0 ? undefined : this.#ready.splice(index, 1)[0];
  }

  #review(messages: ModelMessage[]): Promise<Map<string, Reviewed>> {
    const reviewing = this.#reviews.get(messages) ?? review(this.#options, askedCalls(messages), this.#options.runId);
    this.#reviews.set(messages, reviewing);
    return reviewing;
  }

  async #proposalOf(call: ToolCall): Promise<Proposal> {
    const key = keyOf(call);
    if (!this.#isResumed(call)) return this.#take((ready) => ready.key === key)?.proposing ?? this.#propose(call, true);
    const { action, isAnswered } = (this.#reviewed ?? (await this.#review(call.messages))).get(call.toolCallId) ?? {};
    if (action?.tool !== call.name) throw new ToolNotCompleted('refused', NEVER_PROPOSED);
    if (!isAnswered && this.#needingAnswer.has(key) && action.state === 'approved') {
      throw new ToolNotCompleted('waiting', NOT_CONFIRMED, { actionId: action.id });
    }
    return { action };
  }

  /** Returns the tool's result. `execute` is called only under a claim that the server has just given. */
  async run(call: ToolCall, execute: BackendTool['execute']): Promise<{ output: unknown; isEdited: boolean }> {
    const tool = { ...hooksFor(this.#options, call.name), name: call.name, execute };
    let done: ToolResult;
    try {
      done = await complete(this.#options.bursar, tool, await this.#proposalOf(call));
    } catch (error) {
      if (!(error instanceof ToolNotCompleted)) this.failure ??= { error };
      throw error;
    }
    if (done.status === 'succeeded') {
      return { output: withEdit(done.action, done.result), isEdited: done.action.edited_from !== null };
    }
    const message = done.action ? (withEdit(done.action, done.message) as string) : done.message;
    const cause = done.status === 'refused' ? done.problem : done.thrown;
    throw new ToolNotCompleted(done.status, message, { actionId: done.action?.id, cause });
  }

  /** For the calls that the SDK never got to run. */
  async returnUnusedClaims(): Promise<void> {
    const unused = this.#ready.splice(0);
    await Promise.allSettled(unused.map(async ({ proposing }) => giveBack(this.#options.bursar, await proposing)));
  }
}
