// Puts a function tool behind Bursar. The SDK's approval only pauses the run: the claim is what lets it execute.
import {
  type Agent,
  type FunctionTool,
  type RunContext,
  type ToolGuardrailFunctionOutput,
  ToolGuardrailFunctionOutputFactory,
  UserError,
} from '@openai/agents';
import { type FunctionToolPreparedInput, prepareFunctionToolInput } from '@openai/agents-core/utils/internal';
import { type JsonObject, NothingHappened, type ToolResult, findBursarError } from '../../client/index.ts';
import { INVALID_ARGUMENTS, UNKNOWN_OUTCOME, stopsAgent, withEdit } from '../../client/tell-model.ts';
import { isAgentTool } from './graph.ts';
import { type Details, invoke } from './invoke.ts';
import { type Invocation, currentScope, within } from './scope.ts';
import { UNREADABLE } from './tidy-calls.ts';
import { type ToolCall, keyOf, toolCallOf } from './tool-calls.ts';

/** Says which fields are wrong, when the tool's schema is Zod's. */
function tellInvalid(error: unknown): string {
  const issues = (error as { issues?: { path: PropertyKey[]; message: string }[] }).issues ?? [];
  return `${INVALID_ARGUMENTS} ${issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('; ')}`.trim();
}

const tell = ({ action }: ToolResult, told: unknown): unknown => (action ? withEdit(action, told) : told);

const tellStopped = (why: string): string =>
  `Stopped: ${why} The agent may have done part of its work. Do not ask it again.`;

/** Runs the agent behind an agent tool. Its own limits end only its part of the work. */
export async function delegate(threadKey: string, work: () => Promise<unknown>): Promise<unknown> {
  const { thread } = currentScope();
  const invocation: Invocation = { threadKey };
  const [outcome] = await Promise.allSettled([within({ thread, invocation }, work)]);
  const refusal = findBursarError(invocation.failure);
  const isOwn = refusal?.code === 'run_ended' && !thread.frames.some(({ runId }) => runId === refusal.problem.run_id);
  if (refusal && (isOwn || !stopsAgent(refusal))) return tellStopped(refusal.message);
  if (refusal || invocation.failure instanceof UserError) throw refusal ?? invocation.failure;
  if (outcome.status === 'rejected') throw outcome.reason;
  // The SDK's "try again" would repeat whatever the agent's tools had already done.
  return invocation.failure && !thread.session.options.modelsOnly ? tellStopped('It failed.') : outcome.value;
}

/** Made anew for each turn, so what it remembers is about that turn's calls. */
class GuardedTool {
  readonly #original: FunctionTool;
  readonly #agent: Agent;
  readonly #parsed = new Map<string, FunctionToolPreparedInput | undefined>();
  readonly #verdicts = new Map<string, ToolGuardrailFunctionOutput[]>();

  constructor(original: FunctionTool, agent: Agent) {
    this.#original = original;
    this.#agent = agent;
  }

  #parse({ callId, given }: ToolCall): FunctionToolPreparedInput | undefined {
    if (!this.#parsed.has(callId))
      this.#parsed.set(callId, prepareFunctionToolInput(this.#original, JSON.stringify(given)));
    return this.#parsed.get(callId);
  }

  /** The SDK asks input guardrails only after approval, when a tool in Bursar has already run. */
  async #passesGuardrails(context: RunContext, { callId, tool: name, given }: ToolCall): Promise<boolean> {
    const toolCall = { type: 'function_call', callId, name, arguments: JSON.stringify(given) } as const;
    const verdicts: ToolGuardrailFunctionOutput[] = [];
    this.#verdicts.set(callId, verdicts);
    for (const guardrail of this.#original.inputGuardrails ?? []) {
      const verdict = await guardrail.run({ context, agent: this.#agent, toolCall });
      verdicts.push(verdict);
      if ((verdict.behavior?.type ?? 'allow') !== 'allow') return false;
    }
    return true;
  }

  /** They repeat the answers that were given before the proposal. */
  get inputGuardrails(): FunctionTool['inputGuardrails'] {
    return this.#original.inputGuardrails?.map((guardrail, index) => ({
      ...guardrail,
      run: async (data) => {
        // Refusing after a resume would only hide from the model what Bursar has done.
        const isOver = currentScope().thread.session.calls.actionOf(toolCallOf(data.toolCall))?.runs_in === 'bursar';
        const early = this.#verdicts.get(data.toolCall.callId)?.[index];
        return early ?? (isOver ? ToolGuardrailFunctionOutputFactory.allow() : guardrail.run(data));
      },
    }));
  }

  async #propose(context: RunContext, call: ToolCall): Promise<void> {
    const { thread } = currentScope();
    const { calls, suspended } = thread.session;
    if (suspended.has(keyOf(call))) return;
    if (UNREADABLE in call.given) {
      const told = `${INVALID_ARGUMENTS} They must be a JSON object.`;
      return calls.refuse(thread, call, 'The arguments are not a JSON object.', told);
    }
    const result = this.#parse(call)?.result ?? { success: true, value: call.given };
    if (!result.success) {
      return calls.refuse(thread, call, "The arguments do not fit the tool's schema.", tellInvalid(result.error));
    }
    const toolWantsApproval = await this.#original.needsApproval(context, result.value as never, call.callId);
    // Asking another agent has no effect of its own, so it is an action only if it is to be approved.
    if (isAgentTool(this.#original) && !toolWantsApproval) return;
    await calls.propose(thread, call, result.value as JsonObject, !toolWantsApproval);
    if (toolWantsApproval && calls.actionOf(call)?.role === null) {
      throw new UserError(`"${call.tool}" asks for approval, but policy allows it. Set its decision to "approve".`);
    }
  }

  async needsApproval(context: RunContext, given: unknown, callId = ''): Promise<boolean> {
    const { calls } = currentScope().thread.session;
    const call = { callId, tool: this.#original.name, given: given as JsonObject };
    if (!calls.has(call) && (await this.#passesGuardrails(context, call))) await this.#propose(context, call);
    return calls.actionOf(call)?.waiting ?? false;
  }

  async invoke(context: RunContext, input: string, details: Details): Promise<unknown> {
    const { thread } = currentScope();
    const { calls } = thread.session;
    const original = this.#original;
    const call = toolCallOf({ callId: details?.toolCall?.callId ?? '', name: original.name, arguments: input });
    if (!calls.has(call)) await this.#propose(context, call);
    if (isAgentTool(original)) return this.#askAgent(call, context, input, details);

    const invocation: Invocation = {};
    let output: unknown;
    const outcome = await calls.complete(call, async (approved, attempt) => {
      const invoking = { context, details, parsed: this.#parse(call) };
      output = await within({ thread, invocation }, () => invoke(original, invoking, approved, attempt));
      if (invocation.wasDeclined) throw new NothingHappened('The MCP server answered with an error.');
      return output;
    });
    if (outcome.status === 'succeeded' && output !== undefined) return tell(outcome, output);
    return tell(outcome, invocation.wasDeclined ? `${outcome.message} ${JSON.stringify(output)}` : outcome.message);
  }

  /** The action, if there is one, is only the go-ahead, since the agent may itself have to wait. */
  async #askAgent(call: ToolCall, context: RunContext, input: string, details: Details): Promise<unknown> {
    const { calls } = currentScope().thread.session;
    let approved: JsonObject | undefined;
    if (calls.has(call)) {
      const outcome = await calls.complete(call, (args) => ((approved = args), 'Started earlier.'));
      if (!approved) return tell(outcome, outcome.message);
    }
    const invoking = { context, details, parsed: this.#parse(call) };
    return delegate(keyOf(call), () =>
      approved ? invoke(this.#original, invoking, approved) : this.#original.invoke(context, input, details),
    );
  }
}

export function guardTool(original: FunctionTool, agent: Agent): FunctionTool {
  const guarded = new GuardedTool(original, agent);
  return {
    ...original,
    inputGuardrails: guarded.inputGuardrails,
    needsApproval: (...args) => guarded.needsApproval(...args),
    invoke: (context, input, details) => guarded.invoke(context, input, details),
    // The call goes on after the SDK has stopped waiting for it.
    timeoutErrorFunction: () => UNKNOWN_OUTCOME,
  };
}
