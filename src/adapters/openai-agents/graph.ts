// What an agent can reach.
import {
  type Agent,
  Handoff,
  type RunContext,
  type RunResult,
  type StreamedRunResult,
  type Tool,
} from '@openai/agents';
import type { Policy } from '../../client/index.ts';
import { type DraftedTool, policyOf } from '../draft-policy.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- the SDK's types accept nothing narrower
export type AnyAgent = Agent<any, any>;
export type AnyResult = RunResult<unknown, AnyAgent> | StreamedRunResult<unknown, AnyAgent>;

/** The agent and those that it can hand off to, in any number of steps, without passing through `excluded`. */
export function reachableFrom(start: Agent, excluded: string[] = []): Agent[] {
  const found = new Set([start]);
  for (const { handoffs } of found) {
    for (const entry of handoffs) {
      const agent = (entry instanceof Handoff ? entry.agent : entry) as Agent;
      if (!excluded.includes(agent.name)) found.add(agent);
    }
  }
  return [...found];
}

export const isAgentTool = (tool: Tool): boolean => tool.type === 'function' && 'on' in tool;

interface AnyTool {
  type: string;
  name: string;
  providerData?: Record<string, unknown> | undefined;
  environment?: unknown;
}

/** Policy's name for a tool that the provider runs. Undefined for any other. */
export function hostedNameOf({ type, name, providerData, environment }: AnyTool): string | undefined {
  if (type === 'shell') return (environment as { type?: string })?.type?.startsWith('container') ? type : undefined;
  if (type !== 'hosted_tool') return undefined;
  return ((providerData?.type as string | undefined) ?? name).replace(/_preview.*/, '');
}

async function toolsOf(agents: Agent[], context: RunContext): Promise<Tool[]> {
  const listed = await Promise.all(agents.map((agent) => agent.getMcpTools(context)));
  return [...agents.flatMap(({ tools }) => tools), ...listed.flat()];
}

/** Undefined if there is an agent tool among them, whose own tools the SDK does not show. */
export async function toolNamesOf(agents: Agent[], context: RunContext): Promise<string[] | undefined> {
  const tools = await toolsOf(agents, context);
  return tools.some(isAgentTool) ? undefined : [...new Set(tools.map((tool) => hostedNameOf(tool) ?? tool.name))];
}

interface Schema {
  type?: string | string[];
  anyOf?: Schema[];
  required?: unknown;
  properties?: Record<string, Schema>;
}

const allowsNull = ({ type, anyOf = [] }: Schema = {}): boolean =>
  [type].flat().includes('null') || anyOf.some(allowsNull);

/** A strict schema has the model write null for an optional argument, which the SDK drops before policy sees it. */
function withOptionals(_key: string, schema: Schema | null): unknown {
  if (!Array.isArray(schema?.required)) return schema;
  return { ...schema, required: schema.required.filter((name: string) => !allowsNull(schema.properties?.[name])) };
}

export async function policyFor(agents: Agent[], context: RunContext): Promise<Policy> {
  const tools = await toolsOf([...new Set(agents.flatMap((agent) => reachableFrom(agent)))], context);
  return policyOf(
    tools.flatMap((tool): DraftedTool[] => {
      const hosted = hostedNameOf(tool);
      if (hosted) return [{ hosted }];
      if (tool.type !== 'function' || isAgentTool(tool)) return [];
      const schema = JSON.parse(JSON.stringify(tool.parameters), tool.strict ? withOptionals : undefined);
      return [{ name: tool.name, schema }];
    }),
  );
}
