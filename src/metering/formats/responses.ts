// OpenAI's Responses.
import { z } from 'zod';
import { type Content, type Part, type PartKind, readContent } from '../content.ts';
import { type OpenAiResponse, readOpenAiResponse } from '../openai.ts';
import { Cap, type Format, Tools, bodyOf, cannotBound, kindsOf, offering } from './format.ts';
import { type StoredSize, recall, remember } from './stored.ts';

const check = bodyOf(
  {
    instructions: z.string().nullish(),
    max_output_tokens: Cap,
    max_tool_calls: z.int().min(0).max(1000).nullish(),
    service_tier: z.string().nullish(),
    background: z.literal(false, 'Bursar would not see the usage of a background response').nullish(),
    tools: Tools,
  },
  `client_metadata conversation include input metadata parallel_tool_calls previous_response_id prompt_cache_key
  prompt_cache_options prompt_cache_retention reasoning safety_identifier store stream stream_options temperature text
  tool_choice top_logprobs top_p truncation user`,
);

const kindOfType = kindsOf({
  text: `message input_text output_text refusal reasoning_text function_call function_call_output custom_tool_call
    custom_tool_call_output computer_call computer_call_output local_shell_call local_shell_call_output shell_call
    shell_call_output apply_patch_call apply_patch_call_output mcp_call mcp_list_tools`,
  stored: 'reasoning web_search_call file_search_call code_interpreter_call',
  image: 'input_image computer_screenshot image_generation_call',
  unseen: 'input_file item_reference compaction',
});
/** A reference may leave out its type. */
const kindOf = (part: Part): PartKind => (!part.type && part.id && !part.role ? 'unseen' : kindOfType(part));

/** What points to an earlier response counts as that response did, if its size is known. */
function readInput(model: string, input: unknown, previousId: unknown): Content & { storedTokens: number } {
  const previous = recall(model, previousId);
  const recalled = new Set<StoredSize>(previous && [previous]);
  const content = readContent(input, (part) => {
    const kind = kindOf(part);
    const isPointer =
      (part.type ?? 'item_reference') === 'item_reference'
        ? kind === 'unseen'
        : kind === 'stored' && !part.encrypted_content;
    const size = isPointer && recall(model, part.id);
    if (size) recalled.add(size);
    return size ? 'text' : kind;
  });
  return {
    ...content,
    hasUnseenInput: content.hasUnseenInput || (Boolean(previousId) && !previous),
    storedTokens: [...recalled].reduce((sum, { tokens }) => sum + tokens, 0),
  };
}

interface Answer extends OpenAiResponse {
  id?: string;
  status?: string;
  output?: { type: string; id?: string }[];
}

const LOCAL = ['function', 'custom', 'namespace', 'computer', 'computer_use_preview', 'local_shell', 'apply_patch'];
const HOSTED = /^(web_search|file_search|code_interpreter|image_generation|mcp|shell)(_|$)/;

/** Policy's name for a tool that the provider runs. */
function hostedKindOf({ type, environment, require_approval }: Record<string, unknown>): string | undefined {
  const isLocalShell = type === 'shell' && ((environment as { type?: string } | null)?.type ?? 'local') === 'local';
  if (isLocalShell || LOCAL.includes(type as string)) return undefined;
  // The agent would give that approval itself.
  if (type === 'mcp' && require_approval !== 'never') cannotBound("a hosted MCP server's approvals", 'tools');
  return HOSTED.exec(String(type))?.[1] ?? cannotBound(`the tool ${JSON.stringify(type)}`, 'tools');
}

export const responses: Format = (given) => {
  const body = check(given);
  const { model, tools, instructions } = body;
  const content = readInput(model, body.input, body.previous_response_id);
  const hostedTools = tools?.flatMap((tool) => hostedKindOf(tool) ?? []) ?? [];
  return {
    call: {
      ...content,
      model,
      text: [content.text, { ...body, input: undefined }],
      hasUnseenInput: content.hasUnseenInput || Boolean(body.conversation),
      maxOutputTokens: body.max_output_tokens ?? undefined,
      hostedTools,
      maxHostedCalls: body.max_tool_calls ?? undefined,
      serviceTier: body.service_tier ?? undefined,
    },
    within(hold) {
      const offered = tools?.filter((tool) => {
        const kind = hostedKindOf(tool);
        return kind ? hold.offersHostedTool(kind) : hold.offersTool(tool.name ?? tool.type ?? '');
      });
      return {
        ...body,
        ...offering(tools, offered),
        ...(hold.notice && { instructions: `${instructions ?? ''}\n\n${hold.notice}`.trim() }),
        max_output_tokens: hold.maxOutputTokens,
        max_tool_calls: offered?.some(hostedKindOf) ? hold.maxHostedCalls : undefined,
      };
    },
    read(event: Answer & { response?: Answer }) {
      const answer = event.response ?? event;
      // Some servers give a response that has only begun a usage of zero.
      const usage = ['queued', 'in_progress'].includes(answer.status ?? '')
        ? undefined
        : readOpenAiResponse(answer, hostedTools);
      if (!usage) return undefined;
      const allTokens = Math.max(usage.input_tokens, content.storedTokens) + usage.output_tokens;
      remember(model, [answer.id], allTokens);
      // What a hosted tool found was billed as input.
      remember(
        model,
        answer.output?.map(({ id }) => id) ?? [],
        hostedTools.length > 0 ? allTokens : usage.output_tokens,
      );
      return usage;
    },
  };
};
