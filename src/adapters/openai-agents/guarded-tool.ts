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
import type { ToolDefinition } from '../../api/definitions.ts';
import type { JsonObject } from '../../client/index.ts';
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
  const execute = (): never => {
    throw new UserError(`"${name}" runs in Bursar, whose config does not define it.`);
  };
  return {
    ...tool({ name, description, parameters: parameters as never, strict: false, execute }),
    ...guardrails,
    name,
  };
}

export function guardTool(original: FunctionTool, agent: Agent, calls: ToolCalls): FunctionTool {
  const guardrails = original.inputGuardrails ?? [];
  const verdicts = new Map<string, ToolGuardrailFunctionOutput[]>();

  // The SDK asks these only after approval, when a tool in Bursar has already run. So they are asked
  // before the proposal, and the SDK gets the same answers.
  async function passesGuardrails(context: RunContext, call: ToolCall): Promise<boolean> {
    const toolCall = {
      type: 'function_call',
      callId: call.callId,
      name: call.tool,
      arguments: JSON.stringify(call.arguments),
    } as const;
    const given: ToolGuardrailFunctionOutput[] = [];
    verdicts.set(call.callId, given);
    for (const guardrail of guardrails) {
      const verdict = await guardrail.run({ context, agent, toolCall });
      given.push(verdict);
      if ((verdict.behavior?.type ?? 'allow') !== 'allow') return false;
    }
    return true;
  }

  async function needsApproval(context: RunContext, input: unknown, callId = ''): Promise<boolean> {
    const call = { callId, tool: original.name, arguments: input as JsonObject };
    const resumed = calls.actionOf(call);
    if (resumed) return resumed.waiting;
    if (!(await passesGuardrails(context, call))) return false;

    const toolWantsApproval = await original.needsApproval(context, input as never, callId);
    const action = await calls.propose(call, !toolWantsApproval);
    if (toolWantsApproval && action?.role === null) {
      throw new UserError(`"${original.name}" asks for approval, but policy allows it. Set its decision to "approve".`);
    }
    return action?.waiting ?? false;
  }

  return {
    ...original,
    needsApproval,
    inputGuardrails: guardrails.map((guardrail, index) => ({
      ...guardrail,
      async run(data) {
        const given = verdicts.get(data.toolCall.callId)?.[index];
        // Refusing after a resume would only hide from the model what Bursar has done.
        const isOver = calls.actionOf(toolCallOf(data.toolCall))?.runs_in === 'bursar';
        return given ?? (isOver ? ToolGuardrailFunctionOutputFactory.allow() : guardrail.run(data));
      },
    })),
    invoke(context, input, details) {
      const call = toolCallOf({ callId: details?.toolCall?.callId ?? '', name: original.name, arguments: input });
      return calls.complete(call, async (approved) => {
        const result = await original.invoke(context, JSON.stringify(approved), details);
        if (typeof result === 'string' && result.startsWith(SWALLOWED_ERROR)) throw new Error(result);
        return result;
      });
    },
  };
}
