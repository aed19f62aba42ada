// Reads usage from Anthropic's Messages format.
import type { Usage } from '../api/reservations.ts';

export interface AnthropicUsage {
  input_tokens?: number | null;
  output_tokens?: number | null;
  cache_read_input_tokens?: number | null;
  cache_creation_input_tokens?: number | null;
  cache_creation?: { ephemeral_1h_input_tokens?: number } | null;
  output_tokens_details?: { thinking_tokens?: number | null } | null;
  server_tool_use?: { web_search_requests?: number; web_fetch_requests?: number } | null;
  service_tier?: string | null;
}

function hostedCallsOf({ server_tool_use: used }: AnthropicUsage): Usage['hosted_tool_calls'] {
  const counts = { web_search: used?.web_search_requests ?? 0, web_fetch: used?.web_fetch_requests ?? 0 };
  return used ? Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0)) : undefined;
}

/** Undefined when the counts are missing. Anthropic leaves the cache out of `input_tokens`, and Bursar does not. */
export function readAnthropicUsage(raw: AnthropicUsage): Usage | undefined {
  if (typeof raw.input_tokens !== 'number' || typeof raw.output_tokens !== 'number') return undefined;
  const cache_read_tokens = raw.cache_read_input_tokens ?? 0;
  const cache_write_tokens = raw.cache_creation_input_tokens ?? 0;
  return {
    input_tokens: raw.input_tokens + cache_read_tokens + cache_write_tokens,
    output_tokens: raw.output_tokens,
    cache_read_tokens,
    cache_write_tokens,
    cache_write_1h_tokens: raw.cache_creation?.ephemeral_1h_input_tokens,
    reasoning_tokens: raw.output_tokens_details?.thinking_tokens ?? undefined,
    service_tier: raw.service_tier ?? undefined,
    hosted_tool_calls: hostedCallsOf(raw),
  };
}

type OwnCap = number | null | undefined;

/** Anthropic caps each hosted tool by itself. Undefined unless there are some, and all have a cap. */
export const sumOfCaps = (caps: OwnCap[]): number | undefined =>
  caps.reduce<number>((sum, cap) => sum + (cap ?? NaN), 0) || undefined;

/** Each tool's own cap, lowered so that together they make at most `total` calls. */
export function shareHostedCalls(caps: OwnCap[], total: number): number[] {
  if ((sumOfCaps(caps) ?? Infinity) <= total) return caps as number[];
  let left = total;
  return caps.map((cap, index) => {
    const share = Math.min(cap ?? Infinity, Math.ceil(left / (caps.length - index)));
    left -= share;
    return share;
  });
}
