// Separates what a prompt shows as text from its media and from what it only points to.
import { type Params, cannotBound } from './sdk.ts';

interface Part {
  type: string;
  mediaType?: string;
  data?: { type?: string };
  providerExecuted?: boolean;
  output?: { type: string; value?: unknown };
}

export interface PromptInput {
  text: unknown[];
  images: number;
  storedItems: number;
  hasUnseenInput: boolean;
}

const TEXT_PARTS = new Set(['text', 'reasoning', 'tool-call', 'tool-result', 'tool-approval-response']);

function add(input: PromptInput, part: Part): void {
  const { type, mediaType = '', output } = part;
  if (type === 'reasoning' || part.providerExecuted) input.storedItems += 1;
  if (output?.type === 'content') {
    input.text.push({ ...part, output: undefined });
    for (const inner of output.value as Part[]) add(input, inner);
  } else if (TEXT_PARTS.has(type) || part.data?.type === 'text') input.text.push(part);
  else if (type.startsWith('image') || mediaType.startsWith('image')) input.images += 1;
  // Their tokens have prices of their own.
  else if (/^(audio|video)/.test(mediaType)) throw cannotBound(`a file of type ${mediaType}`);
  else input.hasUnseenInput = true;
}

export function readPrompt(prompt: Params['prompt']): PromptInput {
  const input: PromptInput = { text: [], images: 0, storedItems: 0, hasUnseenInput: false };
  for (const { content, ...message } of prompt) {
    input.text.push(message);
    if (typeof content === 'string') input.text.push(content);
    else for (const part of content) add(input, part as Part);
  }
  return input;
}
