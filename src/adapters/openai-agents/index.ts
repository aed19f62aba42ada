// `bursar/openai-agents`: guards an agent graph's model calls, tools, hosted tools and delegation.
import {
  Agent,
  type AgentInputItem,
  type AgentOutputType,
  type NonStreamRunOptions,
  RunContext,
  type RunResult,
  RunState,
  Runner,
  type StreamedRunResult,
  UserError,
} from '@openai/agents';
import { type Policy, findBursarError } from '../../client/index.ts';
import { isUnavailable } from '../../client/errors.ts';
import { closeRun, openRun } from '../options.ts';
import { type AnyAgent, type AnyResult, policyFor } from './graph.ts';
import { guardSdk } from './guarded-sdk.ts';
import { within } from './scope.ts';
import { type Saved, Session, type SessionOptions, readSaved } from './session.ts';
import { Thread } from './thread.ts';
import { toolCallOf } from './tool-calls.ts';

export { bursarTool } from './bursar-tool.ts';
export { attemptOf } from './invoke.ts';
export type { Delegate } from './session.ts';

/** With the SDK's own options for a run, such as `context`, `session` and `signal`. */
export type GuardOptions<Context> = SessionOptions &
  Omit<NonStreamRunOptions<Context>, 'stream'> & {
    /** Your own runner, for its model provider, tracing and hooks. */
    runner?: Runner | undefined;
  };

type FinalOutput<Output extends AgentOutputType> = ReturnType<Agent<unknown, Output>['processFinalOutput']>;
type Input<Context = unknown> = string | AgentInputItem[] | RunState<Context, AnyAgent>;
type Stream<Context, Typed extends AnyAgent> = StreamedRunResult<Context, Typed>;
type Result<Context, Typed extends AnyAgent> = RunResult<Context, Typed> | Stream<Context, Typed>;

export type GuardedRun<Output extends AgentOutputType, Context = unknown> = {
  runId: string;
  /** The SDK's own result. Left out when this is turned into JSON. */
  result: Result<Context, Agent<Context, Output>>;
} & (
  | { status: 'succeeded'; output: FinalOutput<Output>; history: AgentInputItem[]; state?: undefined }
  | { status: 'waiting'; state: string; actionIds: string[]; output?: undefined }
);

async function open(agent: Agent, options: GuardOptions<unknown>): Promise<{ thread: Thread; saved?: Saved }> {
  if (!(agent instanceof Agent)) {
    throw new UserError(
      'This agent comes from another copy of @openai/agents than Bursar loads, so it cannot be guarded.',
    );
  }
  guardSdk();
  const saved = options.state === undefined ? undefined : readSaved(options.state);
  if (saved && options.runId !== undefined && saved.frames[0]?.runId !== options.runId) {
    throw new UserError(`This state belongs to another run than ${options.runId}.`);
  }
  const start = saved ?? {
    frames: [{ agent: agent.name, runId: await openRun(options, agent.name) }],
    ownsRun: options.runId === undefined,
  };
  const session = new Session(options, agent, start);
  return { thread: new Thread(session, options.runner ?? new Runner(), session.frames, 1), saved };
}

/** Rebuilt even from a live `RunState`, whose tools may not be the guarded ones. */
async function restore({ root, calls }: Session, sdk: string, context: unknown): Promise<RunState<unknown, AnyAgent>> {
  const state = await (context === undefined
    ? RunState.fromString<unknown, AnyAgent>(root, sdk)
    : RunState.fromStringWithContext<unknown, AnyAgent>(
        root,
        sdk,
        context instanceof RunContext ? context : new RunContext(context),
      ));
  for (const interruption of state.getInterruptions()) {
    const { rawItem } = interruption;
    const action = rawItem.type === 'function_call' ? await calls.resume(toolCallOf(rawItem)) : undefined;
    // This only lets the SDK go on to the tool, which then tells the model what was decided.
    if (action && !action.waiting) state.approve(interruption);
  }
  return state;
}

function start(
  thread: Thread,
  input: Input,
  sdk: string | undefined,
  options: GuardOptions<unknown>,
  stream: boolean,
): Promise<AnyResult> {
  return within({ thread, isStarting: true }, async () => {
    const [stateText, liveContext] = input instanceof RunState ? [input.toString(), input._context.context] : [sdk];
    const state =
      stateText === undefined ? undefined : await restore(thread.session, stateText, options.context ?? liveContext);
    // The run's own limits bound its turns.
    const defaults = {
      maxTurns: null,
      toolNotFoundBehavior: options.modelsOnly ? undefined : 'return_error_to_model',
    } as const;
    return thread.runner.run(thread.session.root, state ?? input, {
      ...defaults,
      ...options,
      stream: stream as false,
    });
  });
}

async function finish(thread: Thread, status: 'succeeded' | 'failed'): Promise<void> {
  const { options, runId, ownsRun } = thread.session;
  await thread.finish(status);
  if (ownsRun) await closeRun(options.bursar, runId, status);
}

async function conclude<Output extends AgentOutputType, Context>(
  thread: Thread,
  running: Promise<AnyResult>,
): Promise<GuardedRun<Output, Context>> {
  const { session } = thread;
  const { runId, options } = session;
  const { result, saved } = await running
    .then((ended) => ({ result: ended, saved: ended.interruptions.length > 0 && session.save(ended.state) }))
    .finally(() => session.calls.returnUnusedClaims())
    .catch(async (thrown: unknown) => {
      const error = findBursarError(thrown) ?? thrown;
      // A saved state can be resumed again, so a passing fault must not cancel what was approved.
      const mayGoOn = options.state !== undefined || options.stepId !== undefined;
      if (!mayGoOn || (findBursarError(error) && !isUnavailable(error))) await finish(thread, 'failed');
      throw error;
    });
  const withResult = (outcome: object): GuardedRun<Output, Context> =>
    Object.defineProperty({ ...outcome, runId }, 'result', { value: result }) as GuardedRun<Output, Context>;
  if (saved) {
    return withResult({
      status: 'waiting',
      state: JSON.stringify(saved),
      actionIds: saved.waiting.map(([, id]) => id),
    });
  }
  await finish(thread, 'succeeded');
  return withResult({ status: 'succeeded', output: result.finalOutput, history: result.history });
}

/**
 * Runs an agent inside a Bursar run until it ends or has to wait for a person. A denied model call, or a run
 * that has ended, rejects with a `BursarError`. A refused tool call is explained to the model instead.
 */
export async function runGuarded<Context, Output extends AgentOutputType>(
  agent: Agent<Context, Output>,
  input: Input<Context>,
  options: GuardOptions<Context>,
): Promise<GuardedRun<Output, Context>> {
  const given = options as GuardOptions<unknown>;
  const { thread, saved } = await open(agent as AnyAgent, given);
  return conclude(thread, start(thread, input as Input, saved?.sdk, given, false));
}

/** Like `runGuarded`. `stream` is the SDK's own, and a denial makes both it and `outcome` fail. */
export async function streamGuarded<Context, Output extends AgentOutputType>(
  agent: Agent<Context, Output>,
  input: Input<Context>,
  options: GuardOptions<Context>,
): Promise<{ stream: Stream<Context, Agent<Context, Output>>; outcome: Promise<GuardedRun<Output, Context>> }> {
  const given = options as GuardOptions<unknown>;
  const { thread, saved } = await open(agent as AnyAgent, given);
  const starting = start(thread, input as Input, saved?.sdk, given, true) as Promise<
    StreamedRunResult<unknown, AnyAgent>
  >;
  const ending = starting.then(async (stream) => {
    await stream.completed;
    if (stream.cancelled) throw options.signal?.reason ?? new DOMException('The stream was canceled.', 'AbortError');
    return stream;
  });
  const outcome = conclude<Output, Context>(thread, ending);
  // Whoever reads only the stream hears of a failure there.
  outcome.catch(() => {});
  return { stream: (await starting.catch(() => outcome)) as never, outcome };
}

/**
 * A policy to edit, in which every tool that these agents can reach needs approval. Name the agents behind agent
 * tools too, since the SDK hides them.
 */
export const draftPolicy = (...agents: AnyAgent[]): Promise<Policy> => policyFor(agents, new RunContext());
