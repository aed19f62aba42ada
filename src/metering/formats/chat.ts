// OpenAI's Chat Completions.
import { z } from 'zod';
import type { Usage } from '../../api/reservations.ts';
import { type Part, type PartKind, readContent } from '../content.ts';
import { type OpenAiUsage, readOpenAiUsage } from '../openai.ts';
import { Cap, DONE, type Format, bodyOf, cannotBound, kindsOf, offering } from './format.ts';

const Named = z.looseObject({ name: z.string() });

const check = bodyOf(
  {
    messages: z.array(z.unknown()),
    max_tokens: Cap,
    max_completion_tokens: Cap,
    n: z.int().min(1).max(128).nullish(),
    modalities: z.array(z.literal('text', 'only text can be priced')).nullish(),
    service_tier: z.string().nullish(),
    stream: z.boolean().nullish(),
    stream_options: z.looseObject({}).nullish(),
    tools: z
      .array(
        z.looseObject({ type: z.enum(['function', 'custom']), function: Named.optional(), custom: Named.optional() }),
      )
      .nullish(),
  },
  `frequency_penalty function_call functions logit_bias logprobs metadata parallel_tool_calls presence_penalty
  prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed
  stop store temperature tool_choice top_k top_logprobs top_p user verbosity`,
);

const kindOfType = kindsOf({ text: 'text refusal', image: 'image_url', unseen: 'file' });
const kindOf = (part: Part): PartKind => (part.audio ? cannotBound('audio', 'messages') : kindOfType(part));

interface Answer {
  choices?: { finish_reason?: unknown }[];
  usage?: OpenAiUsage | null;
  service_tier?: string | null;
}

export const chat: Format = (given) => {
  const body = check(given);
  const { model, tools, stream, stream_options } = body;
  // These search on every call, for a fee that their usage does not show.
  if (/-search-/.test(model)) cannotBound(`the model ${model}`, 'model');
  const content = readContent(body.messages, kindOf);
  const choices = body.n ?? 1;
  const capFields = (['max_completion_tokens', 'max_tokens'] as const).filter((field) => body[field]);
  const ownCap = capFields.length > 0 ? Math.min(...capFields.map((field) => body[field] as number)) : undefined;
  let counted: Usage | undefined;
  return {
    call: {
      ...content,
      model,
      text: [content.text, { ...body, messages: undefined }],
      maxOutputTokens: ownCap,
      answers: choices,
      serviceTier: body.service_tier ?? undefined,
    },
    within: (hold) => ({
      ...body,
      [capFields[0] ?? 'max_completion_tokens']: hold.maxOutputTokens,
      ...(body.max_tokens && { max_tokens: hold.maxOutputTokens }),
      ...offering(
        tools,
        tools?.filter((tool) => hold.offersTool((tool.function ?? tool.custom)?.name ?? '')),
      ),
      ...(stream && { stream_options: { ...stream_options, include_usage: true } }),
    }),
    // Some servers put a running count in every chunk. It is final only at the end of the answer.
    read(answer: Answer | typeof DONE) {
      if (answer === DONE) return counted;
      const { usage, service_tier, choices: answered = [] } = answer;
      counted = usage ? readOpenAiUsage(usage, service_tier ?? undefined) : undefined;
      // A chunk without choices may also come first, before anything is written.
      const isLast = Boolean(counted?.output_tokens) && answered.every((choice) => choice.finish_reason);
      return !stream || isLast ? counted : undefined;
    },
    // It has no choices, which breaks a program that reads the first of every chunk.
    hides: stream && !stream_options?.include_usage ? (event: Answer) => event.choices?.length === 0 : undefined,
  };
};
