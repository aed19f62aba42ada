// Joins the guards to the SDK: at each runner, and at each agent's list of tools, which it reads before every turn.
import {
  Agent,
  type FunctionTool,
  type MCPServer,
  Runner,
  StreamedRunResult,
  type Tool,
  UserError,
} from '@openai/agents';
import { type AnyResult, hostedNameOf, isAgentTool, reachableFrom } from './graph.ts';
import { guardModel } from './guarded-model.ts';
import { delegate, guardTool } from './guarded-tool.ts';
import { type Scope, intercept, within } from './scope.ts';
import { Thread } from './thread.ts';

/** Fails closed: each of these could act where the guard does not see it. */
function guarded(tool: Tool, agent: Agent): Tool {
  if (tool.type === 'function') return guardTool(tool, agent);
  const asksApproval = tool.type === 'hosted_tool' && (tool.providerData?.require_approval ?? 'never') !== 'never';
  if (hostedNameOf(tool) && !asksApproval) return tool;
  const what = asksApproval ? "a hosted MCP server's approvals" : `the ${tool.type} tool`;
  throw new UserError(`Bursar cannot guard ${what}, so "${agent.name}" was not run.`);
}

/** Without policy, an agent tool is still told apart, so that a budget's refusal does not read as "try again". */
function unguarded(tool: Tool): Tool {
  if (tool.type !== 'function' || !isAgentTool(tool)) return tool;
  const invoke: FunctionTool['invoke'] = (context, input, details) =>
    delegate(details?.toolCall?.callId ?? '', () => tool.invoke(context, input, details));
  return { ...tool, invoke };
}

/** The SDK passes on an MCP server's error as if it were a result. */
function watchServer(server: MCPServer): void {
  const note = <Answer>({ invocation }: Scope, answer: Answer): Answer => {
    if (invocation && (answer as { isError?: boolean }).isError) invocation.wasDeclined = true;
    return answer;
  };
  intercept(server, 'callTool', async (scope, call, _server, ...args) => note(scope, await call(...args)));
  intercept(server, 'callToolResult', async (scope, call, _server, ...args) => note(scope, await call(...args)));
}

function guardModelOf({ model }: Pick<Runner['config'], 'model'>): void {
  if (typeof model === 'object') guardModel(model);
}

/** A conversation that an agent tool, a tool or a guardrail starts. It is a child of its caller's run. */
async function runNested(
  { thread: caller, invocation = {} }: Scope,
  runner: Runner,
  run: () => Promise<AnyResult>,
): Promise<AnyResult> {
  const { session } = caller;
  const { threadKey } = invocation;
  const resumed = threadKey === undefined ? undefined : session.suspended.get(threadKey);
  const thread = new Thread(session, runner, [...caller.frames, ...(resumed ?? [])], caller.frames.length);
  if (threadKey !== undefined) session.suspended.delete(threadKey);

  const fail = async (error: unknown): Promise<never> => {
    invocation.failure = error;
    await thread.finish('failed');
    throw error;
  };
  const succeed = async ({ interruptions }: AnyResult): Promise<void> => {
    if (interruptions.length === 0) return thread.finish('succeeded');
    if (threadKey !== undefined)
      return void session.suspended.set(threadKey, thread.frames.slice(caller.frames.length));
    if (session.options.modelsOnly) return thread.finish('succeeded');
    return fail(
      new UserError(`"${interruptions[0]?.name}" needs approval, which only a handoff or an agent tool can wait for.`),
    );
  };
  const result = await within({ thread }, run).catch(fail);
  if (result instanceof StreamedRunResult) {
    // Whoever waits for the stream also waits for its run to be finished.
    const completed = result.completed.then(() => succeed(result), fail);
    completed.catch(() => {});
    Object.defineProperty(result, 'completed', { value: completed });
  } else await succeed(result);
  return result;
}

/** Safe to repeat. */
export function guardSdk(): void {
  intercept(
    Runner.prototype as { run: (agent: Agent, input: never, options?: { session?: object }) => Promise<AnyResult> },
    'run',
    (scope, original, target, agent, input, options) => {
      const runner = target as unknown as Runner;
      if (options?.session && 'runCompaction' in options.session) {
        return Promise.reject(new UserError("Bursar cannot guard a compaction session's own model calls."));
      }
      for (const holder of [runner.config, ...reachableFrom(agent)]) guardModelOf(holder);
      intercept(runner.config.modelProvider, 'getModel', async (_scope, getModel, _provider, name) => {
        const model = await getModel(name);
        guardModel(model, name ?? '');
        return model;
      });
      const run = (): Promise<AnyResult> => original(agent, input, options);
      return scope.isStarting ? within({ thread: scope.thread }, run) : runNested(scope, runner, run);
    },
  );

  intercept(Agent.prototype as Agent, 'getAllTools', async ({ thread }, original, agent, context, ...rest) => {
    const { modelsOnly } = thread.session.options;
    guardModelOf(agent);
    if (!modelsOnly) agent.mcpServers.forEach(watchServer);
    const tools = (await original(context, ...rest)).map((tool) =>
      modelsOnly ? unguarded(tool) : guarded(tool, agent),
    );
    thread.turn = { agent, context, toolNames: new Set(tools.map(({ name }) => name)) };
    return tools;
  });
}
