// Guards an OpenAI Agents SDK agent: its model calls, its function tools and their approvals.
import {
  type Agent,
  type AgentInputItem,
  type AgentOutputType,
  type FunctionTool,
  type ModelResponse,
  RunContext,
  RunState,
  Runner,
  ToolCallError,
  UserError,
  getDefaultModel,
} from '@openai/agents';
import { type Bursar, BursarError } from '../../client/index.ts';
import { GuardedModel } from './guarded-model.ts';
import { guardTool } from './guarded-tool.ts';
import { ToolCalls, toolCallOf } from './tool-calls.ts';

export { bursarTool } from './guarded-tool.ts';

const DEFAULT_MAX_OUTPUT_TOKENS = 4096;

export interface GuardOptions<Context> {
  bursar: Bursar;
  runId: string;
  /** The `state` of an earlier `waiting` result. The run goes on from there, and `input` is not used. */
  state?: string | undefined;
  /** Names this step of the run. If the step is run again after a crash, its calls find their earlier actions. */
  stepId?: string | undefined;
  /** The name to price by. Required when the agent holds a `Model` object, which does not tell its name. */
  modelName?: string;
  /** The output cap for an agent that sets no `maxTokens`. The default is 4096. */
  maxOutputTokens?: number;
  context?: Context;
  /** Your own runner, for its model provider, tracing and hooks. */
  runner?: Runner;
  signal?: AbortSignal;
}

type FinalOutput<Output extends AgentOutputType> = ReturnType<Agent<unknown, Output>['processFinalOutput']>;

export type GuardedRun<Output extends AgentOutputType> =
  | { status: 'succeeded'; output: FinalOutput<Output>; history: AgentInputItem[] }
  | { status: 'waiting'; state: string; actionIds: string[] };

interface SavedState {
  sdk: string;
  waiting: [string, string][];
}

/** Fails closed: each of these could spend or act where the guard does not see it. */
function functionToolsOf(agent: Agent): FunctionTool[] {
  const unguarded = [
    ...agent.handoffs.map(() => 'handoffs'),
    ...agent.mcpServers.map(() => 'MCP servers'),
    ...agent.tools.filter(({ type }) => type !== 'function').map(({ name }) => `the hosted tool "${name}"`),
    ...agent.tools.filter((tool) => 'on' in tool).map(({ name }) => `the agent tool "${name}"`),
  ];
  if (unguarded.length > 0) throw new UserError(`Bursar cannot guard ${unguarded[0]}, so "${agent.name}" was not run.`);
  return agent.tools as FunctionTool[];
}

async function guardAgent(
  agent: Agent,
  runner: Runner,
  calls: ToolCalls,
  options: GuardOptions<unknown>,
): Promise<Agent> {
  const tools = functionToolsOf(agent);
  const chosen = agent.model || runner.config.model || getDefaultModel();
  const modelName = options.modelName ?? (typeof chosen === 'string' ? chosen : undefined);
  if (modelName === undefined) throw new UserError('Give `modelName`, so that Bursar can price this Model object.');
  const model = typeof chosen === 'string' ? await runner.config.modelProvider.getModel(chosen) : chosen;

  const recordMissingTools = async ({ output }: ModelResponse): Promise<void> => {
    for (const item of output) {
      const isMissing = item.type === 'function_call' && !tools.some(({ name }) => name === item.name);
      if (isMissing) await calls.recordRefusal(item.name, 'The agent does not have this tool.');
    }
  };
  const { bursar, runId, maxOutputTokens = DEFAULT_MAX_OUTPUT_TOKENS } = options;
  return agent.clone({
    model: new GuardedModel(model, { bursar, runId, modelName, maxOutputTokens }, recordMissingTools),
    modelSettings: agent.modelSettings,
    tools: tools.map((tool) => guardTool(tool, agent, calls)),
  });
}

/**
 * Runs an agent inside a Bursar run until it ends or has to wait for a person. A denied model call, or a run
 * that has ended, rejects with a `BursarError`. A refused tool call is explained to the model instead.
 */
export async function runGuarded<Context, Output extends AgentOutputType>(
  agent: Agent<Context, Output>,
  input: string | AgentInputItem[],
  options: GuardOptions<Context>,
): Promise<GuardedRun<Output>> {
  const { runner = new Runner(), signal } = options;
  const saved = options.state === undefined ? undefined : (JSON.parse(options.state) as SavedState);
  const calls = new ToolCalls(options, saved?.waiting ?? []);
  const guarded = (await guardAgent(agent as unknown as Agent, runner, calls, options)) as unknown as typeof agent;
  const context = new RunContext(options.context as Context);
  const state = saved ? await RunState.fromStringWithContext(guarded, saved.sdk, context) : undefined;
  for (const interruption of state?.getInterruptions() ?? []) {
    const { rawItem } = interruption;
    const action = rawItem.type === 'function_call' ? await calls.resume(toolCallOf(rawItem)) : undefined;
    // This only lets the SDK go on to the tool, which then tells the model what was decided.
    if (action && !action.waiting) state?.approve(interruption);
  }
  try {
    // The run's own limits bound its turns.
    const settings = { context, signal, maxTurns: null, toolNotFoundBehavior: 'return_error_to_model' } as const;
    const result = await runner.run(guarded, state ?? input, settings);
    if (result.interruptions.length === 0) {
      return { status: 'succeeded', output: result.finalOutput as FinalOutput<Output>, history: result.history };
    }
    const waiting = calls.waiting();
    const saving: SavedState = { sdk: result.state.toString(), waiting };
    return { status: 'waiting', state: JSON.stringify(saving), actionIds: waiting.map(([, id]) => id) };
  } catch (error) {
    throw error instanceof ToolCallError && error.error instanceof BursarError ? error.error : error;
  } finally {
    await calls.returnUnusedClaims();
  }
}
