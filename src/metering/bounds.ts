// Upper bounds on what a request can be billed for.

/** Providers wrap messages and tools in text of their own. Anthropic's tool prompt is about 800 tokens. */
const PROVIDER_OVERHEAD_TOKENS = 1000;

const encoder = new TextEncoder();

/** A byte-level tokenizer never makes more tokens than the text has bytes. */
export const boundTextTokens = (visible: object): number =>
  encoder.encode(JSON.stringify(visible)).length + PROVIDER_OVERHEAD_TOKENS;

/** Statuses with which a provider turns a request away before doing any work. */
const REFUSED_UNBILLED = [400, 401, 402, 403, 404, 413, 422, 429];

export const isCertainlyUnbilled = (error: unknown): boolean =>
  REFUSED_UNBILLED.includes((error as { status?: number } | undefined)?.status ?? 0);
