// Upper bounds on the input that a request can be billed for.
import { traitsOf } from './models.ts';

/** Providers wrap messages and tools in text of their own. Anthropic's tool prompt is about 800 tokens. */
const PROVIDER_OVERHEAD_TOKENS = 1000;
/** The punctuation around a value, and a message's framing. */
const TOKENS_PER_VALUE = 3;
/** An allowance, not a bound: only the provider knows how long they are. */
const STORED_ITEM_TOKENS = 2000;
/** Merging takes quadratic time in an unbroken run of letters, and a cut only ever adds tokens. */
const PIECE_LENGTH = 2000;
const PIECES_BETWEEN_PAUSES = 4;

export interface ModelInput {
  model: string;
  /** All that the model reads as text: prompts, messages and tool schemas, without media. */
  text: unknown;
  images?: number;
  /** Earlier reasoning and hosted tool calls, which the provider keeps and adds again. */
  storedItems?: number;
  /** What the provider adds from earlier responses whose size is known. */
  storedTokens?: number;
}

function stringsIn(value: unknown, found: string[] = []): string[] {
  if (Array.isArray(value)) for (const item of value) stringsIn(item, found);
  else if (typeof value === 'object' && value !== null) {
    for (const [key, child] of Object.entries(value)) if (child !== undefined) stringsIn(child, found).push(key);
  } else if (value !== undefined) found.push(typeof value === 'string' ? value : (JSON.stringify(value) ?? ''));
  return found;
}

/** Both providers name a cache's life `ttl`, and charge more for writing to one that lasts hours. */
export const asksForLongCache = (value: unknown): boolean =>
  typeof value === 'object' &&
  value !== null &&
  (['1h', '12h'].includes((value as { ttl: string }).ttl) || Object.values(value).some(asksForLongCache));

const encoder = new TextEncoder();
const scratch = new Uint8Array(65_536);

/** Many times faster than encoding a long text whole, which allocates a copy. */
function utf8Length(text: string): number {
  let bytes = 0;
  for (let rest = text; rest !== '';) {
    const { read, written } = encoder.encodeInto(rest, scratch);
    bytes += written;
    rest = rest.slice(read);
  }
  return bytes;
}

const besideText = ({ model, images = 0, storedItems = 0, storedTokens = 0 }: ModelInput): number =>
  PROVIDER_OVERHEAD_TOKENS + images * traitsOf(model).imageTokens + storedItems * STORED_ITEM_TOKENS + storedTokens;

/** A byte-level tokenizer never makes more tokens than the text has bytes. For prose that is five times too many. */
export const boundTokens = (input: ModelInput): number =>
  stringsIn(input.text).reduce((sum, text) => sum + utf8Length(text) + TOKENS_PER_VALUE, besideText(input));

/** Much closer than `boundTokens`, and much slower, so it gives up with Infinity once it is past `mostTokens`. */
export async function countTokens(input: ModelInput, mostTokens: number): Promise<number> {
  const { countTokens: count, clearMergeCache } = await import('gpt-tokenizer/encoding/o200k_base');
  const text = stringsIn(input.text).join('":"');
  let tokens = 0;
  for (let piece = 0; piece * PIECE_LENGTH < text.length; piece += 1) {
    if (tokens > mostTokens) {
      tokens = Infinity;
      break;
    }
    tokens += count(text.slice(piece * PIECE_LENGTH, (piece + 1) * PIECE_LENGTH), { disallowedSpecial: new Set() });
    if ((piece + 1) % PIECES_BETWEEN_PAUSES === 0) await new Promise((resolve) => setTimeout(resolve));
  }
  // Its keys are slices of the text, and would keep all of it in memory.
  clearMergeCache();
  return Math.ceil(tokens * traitsOf(input.model).tokenMargin) + besideText(input);
}
