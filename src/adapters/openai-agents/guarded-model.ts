// Reserves before each model call and settles after it.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Agent,
  type Model,
  ModelBehaviorError,
  type ModelRequest,
  type StreamEvent,
  UserError,
} from '@openai/agents';
import { BursarError, type Usage } from '../../client/index.ts';
import { type ModelHold, holdModelCall } from '../../metering/model-call.ts';
import { type OpenAiResponse, readOpenAiResponse } from '../../metering/openai.ts';
import { describeRequest } from './describe-request.ts';
import { hostedNameOf } from './graph.ts';
import { type Answer, usageOf } from './read-usage.ts';
import { intercept } from './scope.ts';
import type { Thread, Turn } from './thread.ts';
import { tidyCalls } from './tidy-calls.ts';

const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 60_000;

type Request = ModelRequest & { _internal?: { isReserved?: true; runnerManagedRetry?: true } };

interface Attempt {
  thread: Thread;
  turn: Turn;
  hold: ModelHold;
  hostedTools: string[];
  request: Request;
}

/** The names that providers have served each model for. The empty name asks for a provider's own default. */
const servedAs = new WeakMap<Model, Set<string>>();

function modelNameOf({ session: { options, root }, runner }: Thread, agent: Agent, called: Model): string {
  const modelOf = ({ model }: Agent): string | Model => model || runner.config.model || '';
  // A tool may call another model than its agent's.
  const names = [...(servedAs.get(called) ?? [])];
  const isAgents = called === modelOf(agent) || names.includes(modelOf(agent) as string);
  const model = isAgents ? modelOf(agent) : (names[0] ?? called);
  const name =
    (isAgents ? options.delegates?.[agent.name]?.modelName : undefined) ??
    (model === modelOf(root) ? options.modelName : undefined) ??
    (typeof model === 'string' && model !== '' ? model : (called as { _model?: unknown })._model);
  if (typeof name === 'string') return name;
  const option = agent === root ? 'modelName' : `delegates["${agent.name}"].modelName`;
  throw new UserError(`Give \`${option}\`, so that Bursar can price this Model object.`);
}

/** Offers only what may still be used, and nothing on the last step, so that the agent answers. */
function withinHold(request: Request, hold: ModelHold): Request {
  const tools = request.tools.filter((tool) => {
    const hosted = hostedNameOf(tool);
    return hosted ? hold.offersHostedTool(hosted) : hold.offersTool(tool.name);
  });
  const modelSettings = { ...request.modelSettings, maxTokens: hold.maxOutputTokens, preserveRawUsage: true };
  const max_tool_calls = tools.some(hostedNameOf) ? hold.maxHostedCalls : undefined;
  modelSettings.providerData = { ...modelSettings.providerData, max_tool_calls };
  if (tools.length < request.tools.length || hold.isLastStep) modelSettings.toolChoice = undefined;
  return {
    ...request,
    systemInstructions: [request.systemInstructions, hold.notice].filter(Boolean).join('\n\n') || undefined,
    tools,
    handoffs: hold.isLastStep ? [] : request.handoffs,
    modelSettings,
    // Turns off the OpenAI client's own retries, which no reservation would cover.
    _internal: { ...request._internal, isReserved: true, runnerManagedRetry: true },
  };
}

async function begin(thread: Thread, model: Model, request: Request): Promise<Attempt> {
  const { turn, session, operationId } = thread;
  if (!turn) throw new UserError('Bursar guards only the model calls that a Runner makes for an agent.');
  const stray = request.tools.find(({ type, name }) => type === 'function' && !turn.toolNames.has(name));
  if (stray) throw new UserError(`Bursar cannot guard "${stray.name}", which is not among the agent's tools.`);

  const { bursar, maxOutputTokens, maxHostedCalls } = session.options;
  const { hostedTools = [], ...described } = describeRequest(request);
  const call = { ...described, hostedTools, operationId, model: modelNameOf(thread, turn.agent, model) };
  call.maxOutputTokens ??= maxOutputTokens;
  call.maxHostedCalls ??= maxHostedCalls;
  await thread.enter(turn);
  const hold = await thread.inRun((runId) => holdModelCall(bursar, { ...call, runId }));
  thread.operationId = hold.operationId;
  if (request.signal?.aborted) await hold.release();
  request.signal?.throwIfAborted();
  return { thread, turn, hold, hostedTools, request: withinHold(request, hold) };
}

/** Stands in for the OpenAI client's retries, after a rate limit only: any other failure may have been billed. */
async function waitsToRetry(model: Model, request: Request, error: unknown, retries: number): Promise<boolean> {
  const { status, headers } = (error ?? {}) as { status?: number; headers?: Headers };
  const { maxRetries = 0 } = (model as { _client?: { maxRetries?: number } })._client ?? {};
  if (status !== 429 || request.modelSettings.retry || retries >= maxRetries) return false;
  const askedMs = Number(headers?.get?.('retry-after')) * 1000;
  await sleep(Math.min(askedMs || FIRST_BACKOFF_MS * 2 ** retries, MAX_BACKOFF_MS), undefined, {
    signal: request.signal,
  });
  return true;
}

async function end<Whole extends Answer>(attempt: Attempt, answer: Whole, streamedTier?: string): Promise<Whole> {
  const { thread, turn, hold, hostedTools, request } = attempt;
  const usage = usageOf(answer, hostedTools, streamedTier);
  thread.operationId = undefined;
  await hold.settle(usage, answer.requestId);
  const cutShort = hold.cutShort(usage);
  if (cutShort) throw cutShort;
  const { options, calls, callIds } = thread.session;
  if (options.modelsOnly) return answer;

  for (const item of answer.output) {
    if (item.type !== 'function_call' || turn.toolNames.has(item.name)) continue;
    const isHandoff = request.handoffs.some(({ toolName }) => toolName === item.name);
    if (!isHandoff) await calls.recordRefusal(thread, item.name, 'The agent does not have this tool.');
  }
  return { ...answer, output: tidyCalls(request, answer.output, callIds) };
}

/** The SDK throws for an answer that reached its cap. If only a budget had set that cap, the error names it. */
function explain({ hold }: Attempt, error: unknown): unknown {
  const isCutOff = error instanceof ModelBehaviorError && /incomplete|length|truncat/.test(error.message);
  return (isCutOff && hold.cutShort({ input_tokens: 0, output_tokens: hold.maxOutputTokens })) || error;
}

type RawEvent = OpenAiResponse & { response?: OpenAiResponse };

async function* stream(attempt: Attempt, original: Model['getStreamedResponse']): AsyncIterable<StreamEvent> {
  const { hold, hostedTools, request } = attempt;
  let [hasBegun, hasEnded] = [false, false];
  let tier: string | undefined;
  // The provider's final count, which the SDK drops when it throws for an incomplete answer.
  let lastUsage: Usage | undefined;
  try {
    for await (const event of original(request)) {
      hasBegun = true;
      if (event.type === 'model') {
        const raw = (event.event ?? {}) as RawEvent;
        tier = (raw.response ?? raw).service_tier ?? tier;
        lastUsage = readOpenAiResponse(raw.response ?? {}, hostedTools) ?? lastUsage;
      }
      hasEnded ||= event.type === 'response_done';
      yield event.type === 'response_done' ? { ...event, response: await end(attempt, event.response, tier) } : event;
    }
  } catch (error) {
    if (!hasBegun) await hold.fail(error);
    hasEnded ||= !hasBegun;
    throw explain(attempt, error);
  } finally {
    if (!hasEnded) await hold.settle(lastUsage);
  }
}

/** A model that passes its request on to another is charged once. */
export function guardModel(model: Model, name?: string): void {
  if (name !== undefined) servedAs.set(model, (servedAs.get(model) ?? new Set<string>()).add(name));
  intercept(model, 'getResponse', async ({ thread }, original, _model, request: Request) => {
    if (request._internal?.isReserved) return original(request);
    for (let retries = 0; ; retries += 1) {
      const attempt = await begin(thread, model, request);
      const [answer] = await Promise.allSettled([original(attempt.request)]);
      if (answer.status === 'fulfilled') return end(attempt, answer.value);
      await attempt.hold.fail(answer.reason);
      if (!(await waitsToRetry(model, request, answer.reason, retries))) throw explain(attempt, answer.reason);
    }
  });
  intercept(model, 'getStreamedResponse', async function* ({ thread }, original, _model, request: Request) {
    if (request._internal?.isReserved) return yield* original(request);
    for (let retries = 0; ; retries += 1) {
      const attempt = await begin(thread, model, request);
      try {
        return yield* stream(attempt, original);
      } catch (error) {
        // A status comes only before the first event.
        if (!(await waitsToRetry(model, request, error, retries))) throw error;
      }
    }
  });
  intercept(model, 'getRetryAdvice', (_scope, original, _model, advice) =>
    advice.error instanceof BursarError ? { suggested: false } : original(advice),
  );
}
