// The policy that a team starts from, whichever SDK its tools are written for.
import type { Policy } from '../client/index.ts';

/** A tool of the application's with its JSON Schema, or one that the provider runs, by policy's name for it. */
export type DraftedTool = { name: string; schema: unknown } | { hosted: string };

type Rule = NonNullable<Policy['tools']>[string];

function ruleFor(tool: DraftedTool): [string, Rule] {
  if ('hosted' in tool) return [tool.hosted, { decision: 'allow' }];
  const { $schema: _dialect, ...schema } = JSON.parse(JSON.stringify(tool.schema));
  return [tool.name, { decision: 'approve', schema }];
}

export const policyOf = (tools: DraftedTool[]): Policy => ({ tools: Object.fromEntries(tools.map(ruleFor)) });
