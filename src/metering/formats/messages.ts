// Anthropic's Messages.
import { z } from 'zod';
import { type AnthropicUsage, readAnthropicUsage, shareHostedCalls, sumOfCaps } from '../anthropic.ts';
import { type Part, type PartKind, readContent } from '../content.ts';
import { MIN_OUTPUT_TOKENS, type ModelHold } from '../model-call.ts';
import { Cap, type Format, bodyOf, cannotBound, kindsOf, offering } from './format.ts';

const Tool = z.looseObject({
  type: z.string().nullish(),
  name: z.string().optional(),
  max_uses: z.int().min(1).max(1000).nullish(),
});
type Tool = z.output<typeof Tool>;

const UNPRICED = 'Bursar has no price for this';
const check = bodyOf(
  {
    messages: z.array(z.unknown()),
    system: z.union([z.string(), z.array(z.unknown())]).nullish(),
    max_tokens: Cap,
    thinking: z.looseObject({ budget_tokens: Cap }).nullish(),
    speed: z.literal('standard', UNPRICED).nullish(),
    inference_geo: z.literal('global', UNPRICED).nullish(),
    // Compaction makes model calls of its own.
    context_management: z
      .looseObject({ edits: z.array(z.looseObject({ type: z.string().startsWith('clear_', UNPRICED) })).optional() })
      .nullish(),
    tools: z.array(Tool).nullish(),
  },
  `cache_control diagnostics metadata output_config output_format service_tier stop_sequences stream temperature
  tool_choice top_k top_p`,
);

const kindOfType = kindsOf({
  text: `text thinking redacted_thinking tool_use tool_result tool_reference search_result server_tool_use
    web_search_tool_result web_search_result web_search_tool_result_error web_fetch_tool_result web_fetch_result
    web_fetch_tool_result_error`,
  image: 'image',
  unseen: 'document',
});
const isPlainText = ({ type, source }: Part): boolean =>
  type === 'document' && (source as Part | null)?.type === 'text';
const kindOf = (part: Part): PartKind => (isPlainText(part) ? 'text' : kindOfType(part));

/** The provider writes these tools' definitions, and the application runs them. */
const isPredefined = ({ type }: Tool): boolean => /^(bash|computer|memory|text_editor)_\d/.test(type ?? '');

function hostedKindOf(tool: Tool): string | undefined {
  const type = tool.type ?? 'custom';
  if (type === 'custom' || isPredefined(tool)) return undefined;
  return /^(web_search|web_fetch)_/.exec(type)?.[1] ?? cannotBound(`the tool ${JSON.stringify(type)}`, 'tools');
}

function toolsWithin(hold: ModelHold, tools: Tool[]): Tool[] {
  const offered = tools.filter((tool) => {
    const kind = hostedKindOf(tool);
    return kind ? hold.offersHostedTool(kind) : hold.offersTool(tool.name ?? '');
  });
  const shares = shareHostedCalls(
    offered.filter(hostedKindOf).map((tool) => tool.max_uses),
    hold.maxHostedCalls,
  );
  return offered
    .map((tool) => (hostedKindOf(tool) ? { ...tool, max_uses: shares.shift() } : tool))
    .filter((tool) => tool.max_uses !== 0);
}

interface Event {
  type: string;
  usage?: AnthropicUsage;
  message?: { usage?: AnthropicUsage };
}

export const messages: Format = (given) => {
  const body = check(given);
  const { model, system } = body;
  const tools = body.tools ?? [];
  const content = readContent([system, body.messages], kindOf);
  const hosted = tools.filter(hostedKindOf);
  const counts: AnthropicUsage = {};
  return {
    call: {
      ...content,
      model,
      text: [content.text, { ...body, system: undefined, messages: undefined }],
      storedItems: tools.filter(isPredefined).length,
      maxOutputTokens: body.max_tokens ?? undefined,
      // The provider refuses a cap that leaves no room beside the thinking.
      minOutputTokens: MIN_OUTPUT_TOKENS + (body.thinking?.budget_tokens ?? 0),
      hostedTools: hosted.map(hostedKindOf) as string[],
      maxHostedCalls: sumOfCaps(hosted.map((tool) => tool.max_uses)),
    },
    within(hold) {
      const blocks = typeof system === 'string' ? [{ type: 'text', text: system }] : (system ?? []);
      return {
        ...body,
        ...offering(tools, toolsWithin(hold, tools)),
        ...(hold.notice && { system: [...blocks, { type: 'text', text: hold.notice }] }),
        max_tokens: hold.maxOutputTokens,
      };
    },
    // A stream's first event has early figures, which later ones replace.
    read({ type, usage, message }: Event) {
      const stated = Object.entries(usage ?? message?.usage ?? {}).filter(([, value]) => value !== null);
      Object.assign(counts, Object.fromEntries(stated));
      const whole = !body.stream || type === 'message_delta' ? readAnthropicUsage(counts) : undefined;
      return whole && { ...whole, hosted_tool_calls: whole.hosted_tool_calls ?? {} };
    },
  };
};
