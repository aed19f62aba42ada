// Bounds one model request, or says by name why it cannot be bounded.
import { type AgentInputItem, type ModelRequest, UserError } from '@openai/agents';
import { boundTokens } from '../../metering/bounds.ts';

/** Provider settings that cannot add input, output or fees. Any other might, unseen. */
const HARMLESS_PROVIDER_DATA = new Set([
  'service_tier',
  'metadata',
  'user',
  'safety_identifier',
  'prompt_cache_key',
  'store',
  'seed',
  'stop',
  'include',
  'reasoning',
  'reasoning_effort',
  'verbosity',
  'extra_headers',
  'extraHeaders',
]);
const TEXT_PARTS = new Set(['input_text', 'output_text', 'text', 'refusal', 'reasoning_text']);
const TEXT_ITEMS = new Set([undefined, 'message', 'function_call', 'function_call_result', 'reasoning']);

function unseenIn(item: AgentInputItem): string | undefined {
  if (!TEXT_ITEMS.has(item.type)) return item.type;
  const { content, output } = item as { content?: unknown; output?: unknown };
  const parts = [content ?? output ?? []].flat() as (string | { type: string })[];
  return parts.flatMap((part) => (typeof part === 'string' ? [] : part.type)).find((type) => !TEXT_PARTS.has(type));
}

function findUnbounded(request: ModelRequest): string | undefined {
  const hidden = (['previousResponseId', 'conversationId', 'prompt'] as const).find((field) => request[field]);
  const { providerData = {}, contextManagement } = request.modelSettings;
  const setting = Object.keys(providerData).find((key) => !HARMLESS_PROVIDER_DATA.has(key));
  const items = typeof request.input === 'string' ? [] : request.input;
  return (
    hidden ??
    (setting && `providerData.${setting}`) ??
    (contextManagement && 'contextManagement') ??
    items.map(unseenIn).find(Boolean)
  );
}

export function boundInputTokens(request: ModelRequest): number {
  const unbounded = findUnbounded(request);
  if (unbounded)
    throw new UserError(`Bursar cannot bound the cost of a request with ${unbounded}, so it was not sent.`);
  const { systemInstructions, input, tools, outputType } = request;
  return boundTokens({ model: '', text: { systemInstructions, input, tools, outputType } });
}
