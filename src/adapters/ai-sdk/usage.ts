// Reads what a call used from the SDK's figures, and from the provider's own where the SDK leaves something out.
import type { Usage } from '../../client/index.ts';
import { readAnthropicUsage } from '../../metering/anthropic.ts';
import { readOpenAiUsage } from '../../metering/openai.ts';
import { hostedKindOf } from './hosted-tools.ts';
import type { Generated, Params, StreamPart } from './sdk.ts';

type Ending = Pick<Generated, 'usage' | 'providerMetadata'>;

function tokensOf({ usage: { inputTokens, outputTokens, raw }, providerMetadata = {} }: Ending): Usage | undefined {
  const { openai, azure, anthropic } = providerMetadata;
  const service_tier = (openai ?? azure)?.serviceTier as string | undefined;
  if (raw && 'prompt_tokens' in raw && openai) return readOpenAiUsage(raw, service_tier);
  if (raw && anthropic) {
    // A stream's last event can blank these in `raw`.
    return readAnthropicUsage({
      ...raw,
      input_tokens: inputTokens.noCache,
      cache_read_input_tokens: inputTokens.cacheRead,
      cache_creation_input_tokens: inputTokens.cacheWrite,
      output_tokens: outputTokens.total,
    });
  }
  if (inputTokens.total === undefined || outputTokens.total === undefined) return undefined;
  // Some packages turn missing usage into zeros, so only the provider's own zeros are believed.
  if (!raw && inputTokens.total + outputTokens.total === 0) return undefined;
  return {
    input_tokens: inputTokens.total,
    output_tokens: outputTokens.total,
    cache_read_tokens: inputTokens.cacheRead,
    cache_write_tokens: inputTokens.cacheWrite,
    reasoning_tokens: outputTokens.reasoning,
    service_tier,
  };
}

export type Content = Generated['content'][number] | StreamPart;

export function usageOf(ending: Ending, content: Content[], { tools = [] }: Params): Usage | undefined {
  const usage = tokensOf(ending);
  if (!usage || usage.hosted_tool_calls) return usage;
  const hosted_tool_calls: Record<string, number> = {};
  for (const part of content) {
    const tool = part.type === 'tool-call' && part.providerExecuted && tools.find(({ name }) => name === part.toolName);
    const kind = tool && hostedKindOf(tool);
    if (kind) hosted_tool_calls[kind] = (hosted_tool_calls[kind] ?? 0) + 1;
  }
  return { ...usage, hosted_tool_calls };
}
