// One call of `generateText` or `streamText`: the run that it works in, its guarded settings, and its end.
import type { ModelMessage, ToolSet } from 'ai';
import { BursarError, type Run } from '../../client/index.ts';
import { type GuardOptions, closeRun, openRun } from '../options.ts';
import { actionsOf, review } from './approvals.ts';
import { askedCalls, runIdOf, withAnswers } from './history.ts';
import { ModelGuard, type ModelWatcher, type RunOptions } from './model.ts';
import type { Model } from './sdk.ts';
import { withChildOptions } from './sub-agents.ts';
import { ToolCalls } from './tool-calls.ts';
import { type ToolApproval, checkTools, guardedNames, wrapToolApproval, wrapTools } from './tools.ts';

export interface AiSdkOptions extends GuardOptions {
  /** The agent's name in the run that the adapter starts. The default is `ai-sdk`. */
  agent?: string | undefined;
  /** The run whose budgets this one draws on. In a tool, `childOf` gives it. */
  parentId?: string | undefined;
  /** Tools to leave as they are, such as one that a browser answers. No policy applies to them. */
  unguardedTools?: string[] | undefined;
}

type OnEnd = (event: { finishReason: string }) => unknown;
type PrepareStep = (step: { model: Model }) => Promise<{ model?: Model | string } | undefined>;

/** What the adapter reads of the settings of either version. */
export interface Settings {
  model: Model | string;
  tools?: ToolSet;
  toolApproval?: ToolApproval;
  prompt?: string | ModelMessage[];
  messages?: ModelMessage[];
  prepareStep?: PrepareStep;
  experimental_prepareStep?: PrepareStep;
  maxRetries?: number;
  streamRetries?: number;
  abortSignal?: AbortSignal;
  onFinish?: OnEnd;
  onEnd?: OnEnd;
}

const SDK_DEFAULT_RETRIES = 2;

const isCurrent = (model: Model | string): model is Model =>
  typeof model !== 'string' && ['v3', 'v4'].includes(model.specificationVersion);

/** The id came from a client, so the run must be one that these options would have started. */
async function findOwnRun(options: AiSdkOptions, agent: string, run_id: string): Promise<Run | undefined> {
  const { bursar, user = null, labels = {} } = options;
  const run = await bursar.getRun({ run_id }).catch((error: unknown) => {
    if (!(error instanceof BursarError && ['not_found', 'invalid_request'].includes(error.code))) throw error;
  });
  const isOwn = run && run.agent === agent && run.user === user && run.parent_id === null && !run.hosted;
  return isOwn && Object.entries(labels).every(([name, value]) => run.labels[name] === value) ? run : undefined;
}

/** A conversation that waited goes on in its run, with what is left of its limits. */
async function enterRun(options: AiSdkOptions, namedId?: string): Promise<{ runId: string; askedInRunId: string }> {
  const { agent = 'ai-sdk' } = options;
  const named = namedId && options.runId === undefined ? await findOwnRun(options, agent, namedId) : undefined;
  const runId = named?.ended_at === null ? named.id : await openRun(options, agent, options.parentId);
  return { runId, askedInRunId: named?.id ?? runId };
}

export class Turn {
  readonly #options: AiSdkOptions;
  #open: { runId: string; calls: ToolCalls; isResumed: boolean } | undefined;
  #ending: Promise<void> | undefined;
  readonly #ended = new AbortController();

  constructor(options: AiSdkOptions) {
    this.#options = options;
  }

  async guard(settings: Settings): Promise<Settings> {
    const { modelsOnly, unguardedTools } = this.#options;
    const { tools = {}, toolApproval } = settings;
    if (!modelsOnly) checkTools(tools, unguardedTools);
    const names = modelsOnly ? [] : guardedNames(tools, unguardedTools);
    const field = Array.isArray(settings.prompt) ? 'prompt' : 'messages';
    const messages = modelsOnly ? [] : ((settings[field] ?? []) as ModelMessage[]);
    const asked = askedCalls(messages).filter(({ call }) => !call || !unguardedTools?.includes(call.toolName));

    const { runId, askedInRunId } = await enterRun(this.#options, runIdOf(messages));
    const options = { ...this.#options, runId };
    const isResumed = asked.length > 0;
    const calls = new ToolCalls(options, isResumed ? await review(options, asked, askedInRunId) : new Map());
    this.#open = { runId, calls, isResumed };
    this.endOnAbort(settings.abortSignal);
    return {
      ...settings,
      ...this.#guardModels(settings, options, calls),
      ...(settings.tools && { tools: withChildOptions(wrapTools(tools, names, calls), options) }),
      ...(names.length > 0 && toolApproval && { toolApproval: wrapToolApproval(toolApproval, names, calls) }),
      ...(isResumed && { [field]: withAnswers(messages, asked) }),
      ...this.callbacks(settings),
    };
  }

  #guardModels(settings: Settings, options: RunOptions, calls: ToolCalls): Partial<Settings> {
    const { maxRetries = SDK_DEFAULT_RETRIES, streamRetries } = settings;
    const watcher: ModelWatcher = {
      check() {
        if (calls.failure) throw calls.failure.error;
      },
      // `generateText` has no callback for errors, so this works out whether the SDK will try again.
      onFailure: async (error, attempts) => {
        const isRetried = (error as { isRetryable?: boolean } | undefined)?.isRetryable && attempts <= maxRetries;
        if (!isRetried && !(streamRetries !== undefined && attempts < Infinity)) await this.end('failed');
      },
    };
    const guard = new ModelGuard(options, watcher);
    const guardOfOthers = new ModelGuard({ ...options, modelName: undefined }, watcher);
    const ownPrepareStep = settings.prepareStep ?? settings.experimental_prepareStep;
    const prepareStep: PrepareStep = async (step) => {
      try {
        // By now the SDK has made a current model of a name or an old one.
        const model = guard.wrap(step.model);
        const prepared = await ownPrepareStep?.({ ...step, model });
        const chosen = prepared?.model ?? model;
        if (isCurrent(chosen)) {
          return { ...prepared, model: (chosen.modelId === model.modelId ? guard : guardOfOthers).wrap(chosen) };
        }
        throw new TypeError(
          'Bursar can guard a model from prepareStep only as a v3 or v4 object, such as gateway(name).',
        );
      } catch (error) {
        await this.end('failed');
        throw error;
      }
    };
    return { model: isCurrent(settings.model) ? guard.wrap(settings.model) : settings.model, prepareStep };
  }

  /** The application's own callback for the end, with this turn's end before it. */
  callbacks({ onEnd, onFinish }: Pick<Settings, 'onEnd' | 'onFinish'>): Pick<Settings, 'onEnd' | 'onFinish'> {
    return {
      [onEnd ? 'onEnd' : 'onFinish']: async (event: Parameters<OnEnd>[0]) => {
        await this.end(event.finishReason === 'error' ? 'failed' : 'succeeded');
        await (onEnd ?? onFinish)?.(event);
      },
    };
  }

  endOnAbort(signal: AbortSignal | undefined): void {
    signal?.addEventListener('abort', () => void this.end('failed'), { signal: this.#ended.signal });
  }

  /** Never rejects. The first call decides. */
  end(status: 'succeeded' | 'failed'): Promise<void> {
    return (this.#ending ??= this.#end(status).catch(() => {}));
  }

  async #end(status: 'succeeded' | 'failed'): Promise<void> {
    this.#ended.abort();
    if (!this.#open) return;
    const { runId, calls, isResumed } = this.#open;
    const { bursar } = this.#options;
    await calls.returnUnusedClaims();
    if (this.#options.runId !== undefined) return;
    const actions = calls.hasAsked || isResumed ? await actionsOf(bursar, runId) : [];
    if (actions.some(({ state, waiting }) => waiting || state === 'approved')) return;
    await closeRun(bursar, runId, calls.failure ? 'failed' : status);
  }
}
