// Says what one model request can be billed for, or by name why that cannot be known.
import { type ModelRequest, UserError } from '@openai/agents';
import { type Part, type PartKind, readContent } from '../../metering/content.ts';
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

function refuse(what: string): never {
  throw new UserError(`Bursar cannot bound the cost of a request with ${what}, so it was not sent.`);
}

function kindOf({ type = 'message', name }: Part): PartKind {
  if (UNPRICED.includes(type)) refuse(`${type} input`);
  if (IMAGES.includes(type) || (type === 'hosted_tool_call' && name === 'image_generation_call')) return 'image';
  if (FILES.includes(type)) return 'unseen';
  return STORED.includes(type) ? 'stored' : 'text';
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

  const input = readContent(request.input, kindOf);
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
