import { type FunctionTool, UserError, tool } from '@openai/agents';
import type { ToolDefinition } from '../../api/definitions.ts';

type Guardrails = Pick<FunctionTool, 'inputGuardrails' | 'outputGuardrails'>;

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
