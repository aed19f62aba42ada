// Reads what a model call used from the SDK's answer.
import type { AgentOutputItem, ModelResponse } from '@openai/agents';
import type { Usage } from '../../client/index.ts';
import { type OpenAiUsage, hostedCallsIn, readOpenAiUsage } from '../../metering/openai.ts';

export interface Answer extends Pick<ModelResponse, 'rawUsage' | 'providerData' | 'requestId'> {
  output: AgentOutputItem[];
  usage: { inputTokens: number; outputTokens: number; inputTokensDetails?: unknown; outputTokensDetails?: unknown };
}

function tokensOf({ rawUsage, usage }: Answer, serviceTier: string | undefined): Usage | undefined {
  // Other providers name their counts alike, and mean other things by them.
  const isOpenAi = rawUsage && !('cache_read_input_tokens' in rawUsage || 'cache_creation_input_tokens' in rawUsage);
  const raw = isOpenAi ? readOpenAiUsage(rawUsage, serviceTier) : undefined;
  // The SDK turns missing usage into zeros, so only the provider's own zeros are believed.
  if (raw || usage.inputTokens + usage.outputTokens === 0) return raw;
  const normalised = {
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    input_tokens_details: [usage.inputTokensDetails].flat()[0],
    output_tokens_details: [usage.outputTokensDetails].flat()[0],
  };
  return readOpenAiUsage(normalised as OpenAiUsage, serviceTier);
}

/** Only some formats repeat the tier in their answer, so a stream's is given apart. */
export function usageOf(answer: Answer, hostedTools: string[], streamedTier?: string): Usage | undefined {
  const tokens = tokensOf(answer, (answer.providerData?.service_tier as string | null | undefined) ?? streamedTier);
  const types = answer.output.map((item) => (item.type === 'hosted_tool_call' ? item.name : (item.type ?? '')));
  return tokens && { ...tokens, hosted_tool_calls: hostedCallsIn(types, hostedTools) };
}
