// Wraps tools, and the application's own approval rules, so that every call goes through `ToolCalls`.
import type { ModelMessage, Tool, ToolExecutionOptions, ToolSet } from 'ai';
import { stringify } from 'safe-stable-stringify';
import type { Attempt } from '../../client/index.ts';
import { isLocal } from './hosted-tools.ts';
import type { ToolCall, ToolCalls } from './tool-calls.ts';

const ATTEMPT = Symbol('attempt');

/** Inside a guarded tool, from `execute`'s second argument: the action, and the idempotency key for its provider. */
export function attemptOf(options: object): Attempt {
  if (ATTEMPT in options) return options[ATTEMPT] as Attempt;
  throw new TypeError('This tool was not called through Bursar, so it has no attempt.');
}

type Progress = (output: unknown) => void;

async function lastOf(returned: unknown, onProgress?: Progress): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (last of returned as AsyncIterable<unknown>) onProgress?.(last);
  return last;
}

/** The SDK shows what a tool yields as preliminary results, and takes the last as final. */
async function* withProgress(run: (onProgress: Progress) => Promise<unknown>): AsyncGenerator {
  let controller!: ReadableStreamDefaultController;
  const outputs = new ReadableStream({ start: (started) => void (controller = started) });
  const running = run((output) => controller.enqueue(output)).finally(() => controller.close());
  running.catch(() => {});
  yield* outputs.values({ preventCancel: true });
  yield await running;
}

function guardTool(name: string, tool: Tool, calls: ToolCalls): Tool {
  const { needsApproval, execute, toModelOutput } = tool;
  const editNotices = new Set<unknown>();
  const run = async (input: unknown, options: ToolExecutionOptions, onProgress?: Progress): Promise<unknown> => {
    const { output, isEdited } = await calls.run({ ...options, name, input }, (approved, attempt) => {
      // The parsed input keeps what JSON cannot, such as dates.
      const args = stringify(approved) === stringify(input) ? input : approved;
      return lastOf(execute?.call(tool, args, Object.assign({ [ATTEMPT]: attempt }, options)), onProgress);
    });
    if (isEdited) editNotices.add(output);
    return output;
  };
  const yields = Object.prototype.toString.call(execute) === '[object AsyncGeneratorFunction]';
  return {
    ...tool,
    needsApproval: async (input, options) => {
      const asksUser =
        typeof needsApproval === 'function' ? await needsApproval.call(tool, input, options) : needsApproval;
      return calls.needsApproval({ ...options, name, input }, Boolean(asksUser));
    },
    execute: (input, options) => (yields ? withProgress((show) => run(input, options, show)) : run(input, options)),
    toModelOutput:
      toModelOutput &&
      ((result) =>
        editNotices.has(result.output) ? { type: 'text', value: result.output } : toModelOutput.call(tool, result)),
  } as Tool;
}

/** Bursar would never hear of a call that the application or a browser runs later. */
export function checkTools(tools: ToolSet, unguardedTools: string[] = []): void {
  for (const [name, tool] of Object.entries(tools)) {
    if (tool.execute || unguardedTools.includes(name) || (tool.type === 'provider' && !isLocal(tool))) continue;
    throw new TypeError(
      `Bursar cannot guard "${name}", which has no execute. If it may run unguarded, list it in unguardedTools.`,
    );
  }
}

export const guardedNames = (tools: ToolSet, unguardedTools: string[] = []): string[] =>
  Object.keys(tools).filter((name) => tools[name]?.execute && !unguardedTools.includes(name));

export const wrapTools = (tools: ToolSet, names: string[], calls: ToolCalls): ToolSet => ({
  ...tools,
  ...Object.fromEntries(names.map((name) => [name, guardTool(name, tools[name] as Tool, calls)])),
});

type Status = string | { type: string } | undefined;
type ToolRule = (input: unknown, options: ToolExecutionOptions) => Status | PromiseLike<Status>;
type GeneralRule = (options: {
  toolCall: { toolName: string; toolCallId: string; input: unknown };
  messages: ModelMessage[];
}) => Status | PromiseLike<Status>;
export type ToolApproval = GeneralRule | Record<string, Status | ToolRule>;

/** In version 7, `toolApproval` takes the place of a tool's `needsApproval`. */
export function wrapToolApproval(rules: ToolApproval, names: string[], calls: ToolCalls): ToolApproval {
  const decide = async (call: ToolCall, own: Status): Promise<Status> => {
    const type = typeof own === 'string' ? own : own?.type;
    if (type === 'denied' || !names.includes(call.name)) return own;
    const asksUser = type === 'user-approval';
    if ((await calls.needsApproval(call, asksUser)) === asksUser) return own;
    return asksUser ? 'not-applicable' : 'user-approval';
  };
  if (typeof rules === 'function') {
    return async (options) => {
      const { toolCall, messages } = options;
      return decide({ ...toolCall, name: toolCall.toolName, messages }, await rules(options));
    };
  }
  const wrap =
    (name: string, rule: Status | ToolRule): ToolRule =>
    async (input, options) =>
      decide({ ...options, name, input }, typeof rule === 'function' ? await rule(input, options) : rule);
  return Object.fromEntries(Object.entries(rules).map(([name, rule]) => [name, rule && wrap(name, rule)]));
}
