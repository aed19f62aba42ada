// Says what one model request can be billed for, or by name why that cannot be known.
import { type AgentInputItem, type ModelRequest, UserError } from '@openai/agents';
import type { ModelCall } from '../../metering/model-call.ts';
import { hostedNameOf } from './graph.ts';

/** Provider settings that cannot add input, output or fees. Any other might, unseen. */
const HARMLESS_PROVIDER_DATA = new Set([
  'service_tier',
  'max_tool_calls',
  'metadata',
  'user',
  'safety_identifier',
  'prompt_cache_key',
  'store',
  'seed',
  'stop',
  'include',
  'logprobs',
  'top_logprobs',
  'logit_bias',
  'text',
  'reasoning',
  'reasoning_effort',
  'verbosity',
  'extra_headers',
  'extraHeaders',
]);
/** They call or load other tools where the guard does not see it. */
const UNBOUNDED_TOOLS = ['tool_search', 'programmatic_tool_calling'];
const IMAGES = ['input_image', 'image', 'computer_screenshot'];
const FILES = ['input_file', 'file', 'compaction'];
const STORED = ['reasoning', 'hosted_tool_call'];
const UNPRICED = ['audio', 'unknown'];

type Described = Omit<ModelCall, 'model' | 'runId'>;
type Part = { type?: string; name?: string; content?: unknown; output?: unknown };

function refuse(what: string): never {
  throw new UserError(`Bursar cannot bound the cost of a request with ${what}, so it was not sent.`);
}

function describeInput(input: string | AgentInputItem[]): Described {
  const found = { images: 0, storedItems: 0, hasUnseenInput: false };
  function textOf(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(textOf);
    if (typeof value !== 'object' || value === null) return value;
    const { type = 'message', name, content, output } = value as Part;
    if (UNPRICED.includes(type)) refuse(`${type} input`);
    if (STORED.includes(type)) found.storedItems += 1;
    if (IMAGES.includes(type) || (type === 'hosted_tool_call' && name === 'image_generation_call')) found.images += 1;
    else if (FILES.includes(type)) found.hasUnseenInput = true;
    else return { ...value, content: textOf(content), output: textOf(output) };
    return undefined;
  }
  return Object.assign(found, { text: textOf(input) });
}

export function describeRequest(request: ModelRequest): Described {
  const { systemInstructions, tools, handoffs, outputType, modelSettings } = request;
  const { providerData = {}, contextManagement, maxTokens } = modelSettings;
  const hostedTools = tools.flatMap((tool) => hostedNameOf(tool) ?? []);
  const setting = Object.keys(providerData).find((key) => !HARMLESS_PROVIDER_DATA.has(key));
  if (setting) refuse(`providerData.${setting}`);
  // A stored prompt can bring its own model and tools.
  if (request.prompt) refuse('a stored prompt');
  if (contextManagement) refuse('contextManagement');
  for (const name of hostedTools) if (UNBOUNDED_TOOLS.includes(name)) refuse(name);

  const input = describeInput(request.input);
  return {
    ...input,
    text: { systemInstructions, input: input.text, tools, handoffs, outputType, format: providerData.text as unknown },
    hasUnseenInput: input.hasUnseenInput || Boolean(request.previousResponseId ?? request.conversationId),
    maxOutputTokens: maxTokens,
    hostedTools,
    maxHostedCalls: providerData.max_tool_calls as number | undefined,
    serviceTier: providerData.service_tier as string | undefined,
  };
}
