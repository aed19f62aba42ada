// `bursar/ai-sdk`: guards the model calls, tools and approvals of the Vercel AI SDK, versions 6 and 7.
import { type LanguageModelMiddleware, type ToolSet, asSchema, type streamText } from 'ai';
import type { Policy } from '../../client/index.ts';
import { type DraftedTool, policyOf } from '../draft-policy.ts';
import { hostedKindOf } from './hosted-tools.ts';
import { ModelGuard } from './model.ts';
import { withChildOptions } from './sub-agents.ts';
import { ToolCalls } from './tool-calls.ts';
import { checkTools, guardedNames, wrapTools } from './tools.ts';
import { type AiSdkOptions, type Settings, Turn } from './turn.ts';

export { runIdOf } from './history.ts';
export { childOf } from './sub-agents.ts';
export { ToolNotCompleted } from './tool-calls.ts';
export { attemptOf } from './tools.ts';
export type { AiSdkOptions } from './turn.ts';

type SdkSettings<Tools extends ToolSet> = Parameters<typeof streamText<Tools>>[0];
/** Gives callbacks their types. The SDK checks the settings again, with their output, when it gets them. */
type Known<Tools extends ToolSet> = Omit<SdkSettings<Tools>, 'tools' | 'output' | 'experimental_output'>;

/** Returns the settings for one call of `generateText` or `streamText`. Pass all of them through here. */
export async function guarded<Given extends Known<Tools>, Tools extends ToolSet>(
  settings: Given & { tools?: Tools },
  options: AiSdkOptions,
): Promise<NoInfer<Given>> {
  return (await new Turn(options).guard(settings as unknown as Settings)) as unknown as Given;
}

interface AgentSettings extends Settings {
  prepareCall?(call: Settings): Promise<Settings | undefined>;
}

interface ToolLoopAgent {
  settings: AgentSettings;
  constructor: new (settings: AgentSettings) => ToolLoopAgent;
  generate(call: Partial<Settings>): Promise<unknown>;
  stream(call: Partial<Settings>): Promise<unknown>;
}

/** Returns a `ToolLoopAgent` whose every `generate` and `stream` is guarded. The given one is left as it is. */
export function guardAgent<Agent extends { id: string | undefined }>(agent: Agent, options: AiSdkOptions): Agent {
  const { settings, constructor: Class } = agent as unknown as ToolLoopAgent;
  if (!settings?.model) throw new TypeError('guardAgent takes a ToolLoopAgent.');
  const guardCall = (method: 'generate' | 'stream') => async (call: Partial<Settings>) => {
    const turn = new Turn({ ...options, agent: options.agent ?? agent.id });
    const prepareCall = async (given: Settings): Promise<Settings> =>
      turn.guard((await settings.prepareCall?.(given)) ?? given);
    turn.endOnAbort(call.abortSignal);
    try {
      // Version 7 takes the callback for the end from the call, and version 6 from `prepareCall`.
      const onEnd = turn.callbacks(call);
      const isVersion7 = 'settings' in Class.prototype;
      return await new Class({ ...settings, prepareCall })[method]({ ...call, ...(isVersion7 && onEnd) });
    } catch (error) {
      await turn.end('failed');
      throw error;
    }
  };
  return Object.assign(new Class(settings), {
    generate: guardCall('generate'),
    stream: guardCall('stream'),
  }) as unknown as Agent;
}

export type PartOptions = Omit<AiSdkOptions, 'limits' | 'user' | 'labels' | 'agent' | 'parentId'> & { runId: string };

function inOwnRun(options: PartOptions): PartOptions {
  if (typeof options.runId === 'string') return options;
  throw new TypeError('Give the runId of a run that you have started, or use `guarded`, which starts one.');
}

/** For `wrapLanguageModel`. Put it last, so that it sees each request as the provider will. */
export function bursarMiddleware(options: PartOptions): LanguageModelMiddleware {
  const guard = new ModelGuard(inOwnRun(options));
  return {
    specificationVersion: 'v3',
    wrapGenerate: ({ model, params }) => guard.generate(model, params),
    wrapStream: ({ model, params }) => guard.stream(model, params),
  };
}

/** The same tools, each of which runs only under Bursar's claim. */
export function guardTools<Tools extends ToolSet>(tools: Tools, options: PartOptions): Tools {
  const { modelsOnly, unguardedTools } = inOwnRun(options);
  if (!modelsOnly) checkTools(tools, unguardedTools);
  const names = modelsOnly ? [] : guardedNames(tools, unguardedTools);
  return withChildOptions(wrapTools(tools, names, new ToolCalls(options)), options) as Tools;
}

/** A policy to edit, in which each of these tools needs approval, except those that the provider runs. */
export async function draftPolicy(tools: ToolSet): Promise<Policy> {
  const drafts = Object.entries(tools).map(async ([name, tool]): Promise<DraftedTool> => {
    const hosted = tool.type === 'provider' && hostedKindOf({ type: 'provider', name, id: tool.id, args: tool.args });
    return hosted ? { hosted } : { name, schema: await asSchema(tool.inputSchema).jsonSchema };
  });
  return policyOf(await Promise.all(drafts));
}
