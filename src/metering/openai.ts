// Reads usage from OpenAI's Chat Completions and Responses formats.
import type { Usage } from '../api/reservations.ts';

interface Details {
  cached_tokens?: number;
  cache_write_tokens?: number;
  cache_write_tokens_details?: { ttl_12h_tokens?: number } | null;
  reasoning_tokens?: number;
}

export interface OpenAiUsage {
  prompt_tokens?: number;
  completion_tokens?: number;
  prompt_tokens_details?: Details | null;
  completion_tokens_details?: Details | null;
  input_tokens?: number;
  output_tokens?: number;
  input_tokens_details?: Details | null;
  output_tokens_details?: Details | null;
}

/** Undefined when the counts are missing, which is not the same as zero. */
export function readOpenAiUsage(raw: OpenAiUsage, serviceTier?: string): Usage | undefined {
  const input_tokens = raw.input_tokens ?? raw.prompt_tokens;
  const output_tokens = raw.output_tokens ?? raw.completion_tokens;
  if (typeof input_tokens !== 'number' || typeof output_tokens !== 'number') return undefined;
  const input = raw.input_tokens_details ?? raw.prompt_tokens_details;
  const output = raw.output_tokens_details ?? raw.completion_tokens_details;
  return {
    input_tokens,
    output_tokens,
    cache_read_tokens: input?.cached_tokens ?? undefined,
    cache_write_tokens: input?.cache_write_tokens ?? undefined,
    cache_write_1h_tokens: input?.cache_write_tokens_details?.ttl_12h_tokens,
    reasoning_tokens: output?.reasoning_tokens ?? undefined,
    service_tier: serviceTier,
  };
}

/** Counts a response's output items, given by type, by the hosted tool that they call. */
export function hostedCallsIn(itemTypes: string[], hostedTools: string[]): Usage['hosted_tool_calls'] {
  const countOf = (tool: string): number => itemTypes.filter((type) => type === `${tool}_call`).length;
  return hostedTools.length > 0 ? Object.fromEntries(hostedTools.map((tool) => [tool, countOf(tool)])) : undefined;
}

export interface OpenAiResponse {
  usage?: OpenAiUsage | null;
  service_tier?: string | null;
  output?: { type: string }[];
}

/** For the Responses format, in which only a response that has ended has usage. */
export function readOpenAiResponse(
  { usage, service_tier, output }: OpenAiResponse,
  hostedTools: string[],
): Usage | undefined {
  const tokens = usage && output && readOpenAiUsage(usage, service_tier ?? undefined);
  const types = output?.map(({ type }) => type) ?? [];
  return tokens ? { ...tokens, hosted_tool_calls: hostedCallsIn(types, hostedTools) } : undefined;
}
