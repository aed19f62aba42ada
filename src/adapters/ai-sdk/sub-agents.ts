// Lets a tool run an agent of its own within the caller's limits.
import type { Tool, ToolSet } from 'ai';
import type { GuardOptions } from '../options.ts';
import type { RunOptions } from './model.ts';

const CHILD = Symbol('child');

type ChildOptions = Pick<GuardOptions, 'bursar' | 'modelsOnly' | 'hooks'> & { parentId: string };

/** Inside a tool, from `execute`'s second argument: the options for a sub-agent, in a child of the caller's run. */
export function childOf(options: object): ChildOptions {
  if (CHILD in options) return options[CHILD] as ChildOptions;
  throw new TypeError('This tool was not called through Bursar, so it has no run.');
}

export function withChildOptions(tools: ToolSet, { bursar, modelsOnly, hooks, runId }: RunOptions): ToolSet {
  const child: ChildOptions = { bursar, modelsOnly, hooks, parentId: runId };
  const wrap = (tool: Tool): Tool =>
    ({
      ...tool,
      execute: (input, options) => tool.execute?.(input, Object.assign({ [CHILD]: child }, options)),
    }) as Tool;
  return Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, tool.execute ? wrap(tool) : tool]));
}
