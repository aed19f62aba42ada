// What one request can cost, and the request as it may be sent once that is held.
import type { ModelCall, ModelHold } from '../../metering/model-call.ts';
import type { GuardOptions } from '../options.ts';
import { hostedKindOf, sumOfOwnCaps, toolsWithin } from './hosted-tools.ts';
import { readPrompt } from './prompt.ts';
import { type Model, type Params, cannotBound } from './sdk.ts';

type ProviderOptions = NonNullable<Params['providerOptions']>;

/** They add answers, models, fees or passes over the input, or go around the output cap. */
const UNBOUNDED_OPTIONS = new Set([
  'n',
  'candidateCount',
  'max_tokens',
  'max_completion_tokens',
  'prediction',
  'models',
  'fallbacks',
  'mcpServers',
  'container',
  'contextManagement',
  'compactionTrigger',
  'additionalTools',
  'searchParameters',
  'responseModalities',
  'speed',
  'inferenceGeo',
]);
const ORDINARY_VALUES: unknown[] = [undefined, null, 1, 'standard', 'global'];
const UNSEEN_INPUT_OPTIONS = ['previousResponseId', 'conversation', 'cachedContent'];
/** Anthropic's least, and the SDK's default. */
const MIN_THINKING_TOKENS = 1024;

const optionOf = <Value>({ providerOptions = {} }: Params, name: string): Value | undefined =>
  (Object.values(providerOptions).find((options) => options?.[name])?.[name] ?? undefined) as Value | undefined;

function checkOptions(model: Model, params: Params): void {
  for (const [provider, options] of Object.entries(params.providerOptions ?? {})) {
    for (const [name, value] of Object.entries(options ?? {})) {
      const isUnbounded = UNBOUNDED_OPTIONS.has(name) && !ORDINARY_VALUES.includes(value);
      if (isUnbounded) throw cannotBound(`providerOptions.${provider}.${name}`);
    }
  }
  // The provider's package would choose a thinking budget, and add it to the cap.
  const { reasoning = 'none' } = params as { reasoning?: string };
  const thinks = !['none', 'provider-default'].includes(reasoning) && model.provider.includes('anthropic');
  if (thinks && !optionOf(params, 'thinking'))
    throw cannotBound('`reasoning` but no providerOptions.anthropic.thinking');
}

/** Anthropic's package adds this to the output cap that it is given. */
function thinkingTokensOf(model: Model, params: Params): number {
  const thinking = optionOf<{ type: string; budgetTokens?: number }>(params, 'thinking');
  const isAdded = thinking?.type === 'enabled' && `${model.provider} ${model.modelId}`.includes('anthropic');
  return isAdded ? (thinking.budgetTokens ?? MIN_THINKING_TOKENS) : 0;
}

export function boundRequest(model: Model, params: Params, options: GuardOptions): Omit<ModelCall, 'runId'> {
  checkOptions(model, params);
  const { prompt, tools = [], responseFormat, providerOptions } = params;
  const input = readPrompt(prompt);
  const ownCap = optionOf<number>(params, 'maxCompletionTokens') ?? params.maxOutputTokens ?? options.maxOutputTokens;
  return {
    ...input,
    model: options.modelName ?? model.modelId,
    text: [input.text, tools, responseFormat, providerOptions],
    hasUnseenInput: input.hasUnseenInput || UNSEEN_INPUT_OPTIONS.some((name) => optionOf(params, name)),
    maxOutputTokens: ownCap && ownCap + thinkingTokensOf(model, params),
    hostedTools: tools.flatMap((tool) => hostedKindOf(tool) ?? []),
    maxHostedCalls: optionOf<number>(params, 'maxToolCalls') ?? sumOfOwnCaps(params) ?? options.maxHostedCalls,
    serviceTier: optionOf(params, 'serviceTier'),
  };
}

/** Thinking gives way when it would leave no room for an answer. */
function thinkingWithin({ maxOutputTokens }: ModelHold, wantedTokens: number): number {
  if (wantedTokens < maxOutputTokens) return wantedTokens;
  return maxOutputTokens > MIN_THINKING_TOKENS ? MIN_THINKING_TOKENS : 0;
}

function optionsWithin(hold: ModelHold, model: Model, params: Params, thinkingTokens: number): ProviderOptions {
  const options = Object.fromEntries(
    Object.entries(params.providerOptions ?? {}).map(([provider, given]) => {
      const capped = { ...given };
      if (capped.maxCompletionTokens) capped.maxCompletionTokens = hold.maxOutputTokens;
      if (capped.thinking && thinkingTokens < thinkingTokensOf(model, params)) {
        capped.thinking = thinkingTokens > 0 ? { type: 'enabled', budgetTokens: thinkingTokens } : { type: 'disabled' };
      }
      return [provider, capped];
    }),
  );
  if (hold.maxHostedCalls === 0) return options;
  const provider = options.azure && model.provider.includes('azure') ? 'azure' : 'openai';
  return { ...options, [provider]: { ...options[provider], maxToolCalls: hold.maxHostedCalls } };
}

export function withinHold(hold: ModelHold, model: Model, params: Params): Params {
  const tools = params.tools && toolsWithin(hold, params);
  const keepsChoice = tools?.length === params.tools?.length || params.toolChoice?.type === 'none';
  const thinkingTokens = thinkingWithin(hold, thinkingTokensOf(model, params));
  return {
    ...params,
    prompt: hold.notice ? [{ role: 'system', content: hold.notice }, ...params.prompt] : params.prompt,
    tools,
    toolChoice: keepsChoice ? params.toolChoice : undefined,
    maxOutputTokens: hold.maxOutputTokens - thinkingTokens,
    providerOptions: optionsWithin(hold, model, params, thinkingTokens),
  };
}
