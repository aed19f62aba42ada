// Puts a function tool behind Bursar. The SDK's approval only pauses the run: the claim is what lets it execute.
import {
  type Agent,
  type FunctionTool,
  type RunContext,
  ToolGuardrailFunctionOutputFactory,
  type ToolGuardrailFunctionOutput,
  UserError,
  tool,
} from '@openai/agents';
import { prepareFunctionToolInput, setFunctionToolPreparedInput } from '@openai/agents-core/utils/internal';
import { stringify } from 'safe-stable-stringify';
import type { ToolDefinition } from '../../api/definitions.ts';
import type { JsonObject } from '../../client/index.ts';
import { INVALID_ARGUMENTS } from '../../client/tell-model.ts';
import { UNREADABLE } from './tidy-calls.ts';
import { type ToolCall, type ToolCalls, toolCallOf } from './tool-calls.ts';

type Guardrails = Pick<FunctionTool, 'inputGuardrails' | 'outputGuardrails'>;

/** What `tool()` returns in place of whatever `execute` threw. */
const SWALLOWED_ERROR = 'An error occurred while running the tool.';

/** Offers the model a tool that runs in Bursar, where its secrets stay. */
export function bursarTool(
  definition: Pick<ToolDefinition, 'name' | 'description' | 'schema'>,
  guardrails?: Guardrails,
): FunctionTool {
  const { name, description, schema } = definition;
  const { $schema: _dialect, ...parameters } = schema.toJSONSchema({ io: 'input', unrepresentable: 'any' });
  const refuseToRun = (): never => {
    throw new UserError(`"${name}" runs in Bursar, whose config does not define it.`);
  };
  return {
    ...tool({ name, description, parameters: parameters as never, strict: false, execute: refuseToRun }),
    ...guardrails,
    name,
  };
}

type Parsed = ReturnType<typeof prepareFunctionToolInput>;

/** Says which fields are wrong, when the tool's schema is Zod's. */
function tellInvalid(error: unknown): string {
  const issues = (error as { issues?: { path: PropertyKey[]; message: string }[] }).issues ?? [];
  return `${INVALID_ARGUMENTS} ${issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('; ')}`.trim();
}

/** Has the tool execute the approved value, where it would otherwise parse the model's text a second time. */
async function execute(
  original: FunctionTool,
  parsed: Parsed,
  approved: JsonObject,
  context: RunContext,
  details = {},
): Promise<unknown> {
  if (parsed) {
    // The parsed value itself may hold more than JSON can, such as a Date.
    const isSame = parsed.result.success && stringify(parsed.result.value) === stringify(approved);
    setFunctionToolPreparedInput(details, isSame ? parsed : { ...parsed, result: { success: true, value: approved } });
  }
  const result = await original.invoke(context, parsed?.input ?? JSON.stringify(approved), details);
  if (typeof result === 'string' && result.startsWith(SWALLOWED_ERROR)) throw new Error(result);
  return result;
}

/**
 * The SDK asks a tool's input guardrails only after approval, when a tool in Bursar has already run.
 * So `pass` asks them before the proposal, and `forSdk` repeats their answers.
 */
function earlyGuardrails(
  original: FunctionTool,
  agent: Agent,
  calls: ToolCalls,
): {
  pass: (context: RunContext, call: ToolCall) => Promise<boolean>;
  forSdk: FunctionTool['inputGuardrails'];
} {
  const guardrails = original.inputGuardrails ?? [];
  const verdicts = new Map<string, ToolGuardrailFunctionOutput[]>();
  return {
    async pass(context, { callId, tool: name, given }) {
      const toolCall = { type: 'function_call', callId, name, arguments: JSON.stringify(given) } as const;
      const answers: ToolGuardrailFunctionOutput[] = [];
      verdicts.set(callId, answers);
      for (const guardrail of guardrails) {
        const verdict = await guardrail.run({ context, agent, toolCall });
        answers.push(verdict);
        if ((verdict.behavior?.type ?? 'allow') !== 'allow') return false;
      }
      return true;
    },
    forSdk: guardrails.map((guardrail, index) => ({
      ...guardrail,
      async run(data) {
        // Refusing after a resume would only hide from the model what Bursar has done.
        const isOver = calls.actionOf(toolCallOf(data.toolCall))?.runs_in === 'bursar';
        const early = verdicts.get(data.toolCall.callId)?.[index];
        return early ?? (isOver ? ToolGuardrailFunctionOutputFactory.allow() : guardrail.run(data));
      },
    })),
  };
}

export function guardTool(original: FunctionTool, agent: Agent, calls: ToolCalls): FunctionTool {
  const guardrails = earlyGuardrails(original, agent, calls);
  const parsedCalls = new Map<string, Parsed>();

  function parse({ callId, given }: ToolCall): Parsed {
    if (!parsedCalls.has(callId)) parsedCalls.set(callId, prepareFunctionToolInput(original, JSON.stringify(given)));
    return parsedCalls.get(callId);
  }

  async function propose(context: RunContext, call: ToolCall): Promise<void> {
    if (UNREADABLE in call.given) {
      await calls.refuse(
        call,
        'The arguments are not a JSON object.',
        `${INVALID_ARGUMENTS} They must be a JSON object.`,
      );
      return;
    }
    const result = parse(call)?.result ?? { success: true, value: call.given };
    if (!result.success) {
      await calls.refuse(call, "The arguments do not fit the tool's schema.", tellInvalid(result.error));
      return;
    }
    const toolWantsApproval = await original.needsApproval(context, result.value as never, call.callId);
    await calls.propose(call, result.value as JsonObject, !toolWantsApproval);
    if (toolWantsApproval && calls.actionOf(call)?.role === null) {
      throw new UserError(`"${original.name}" asks for approval, but policy allows it. Set its decision to "approve".`);
    }
  }

  return {
    ...original,
    inputGuardrails: guardrails.forSdk,
    async needsApproval(context, given: unknown, callId = '') {
      const call = { callId, tool: original.name, given: given as JsonObject };
      if (!calls.has(call) && (await guardrails.pass(context, call))) await propose(context, call);
      return calls.actionOf(call)?.waiting ?? false;
    },
    async invoke(context, input, details) {
      const call = toolCallOf({ callId: details?.toolCall?.callId ?? '', name: original.name, arguments: input });
      if (!calls.has(call)) await propose(context, call);
      return calls.complete(call, (approved) => execute(original, parse(call), approved, context, details));
    },
  };
}
