// OpenAI's embeddings.
import { z } from 'zod';
import { type OpenAiUsage, readOpenAiUsage } from '../openai.ts';
import { type Format, bodyOf } from './format.ts';

const Tokens = z.array(z.int());
const Input = z.union([z.string(), z.array(z.string()), Tokens, z.array(Tokens)], 'must be text or tokens');
const check = bodyOf({ input: Input }, 'dimensions encoding_format user');

export const embeddings: Format = (given) => {
  const body = check(given);
  return {
    call: { model: body.model, text: body.input, maxOutputTokens: 0 },
    within: () => body,
    read: ({ usage }: { usage?: OpenAiUsage }) => usage && readOpenAiUsage({ ...usage, output_tokens: 0 }),
  };
};
