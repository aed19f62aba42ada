// What the price list does not say about a model.

export interface ModelTraits {
  /** The longest answer that it is sure to accept as a cap. */
  maxOutputTokens: number;
  /** The most that one image can count as. */
  imageTokens: number;
  /** How many of its tokens one of OpenAI's o200k tokens can be. */
  tokenMargin: number;
}

const UNKNOWN: ModelTraits = { maxOutputTokens: 4096, imageTokens: 16_000, tokenMargin: 2 };
const O200K = { tokenMargin: 1.1 };

const FAMILIES: [RegExp, Partial<ModelTraits>][] = [
  [/^gpt-4o-2024-05-13/, O200K],
  [/^gpt-4o-mini/, { ...O200K, maxOutputTokens: 16_384, imageTokens: 50_000 }],
  [/^gpt-4o|^gpt-5.*-chat/, { ...O200K, maxOutputTokens: 16_384 }],
  [/^gpt-4\.1/, { ...O200K, maxOutputTokens: 32_768 }],
  [/^gpt-[5-9]/, { ...O200K, maxOutputTokens: 128_000 }],
  [/^o[1-9](?!-mini|-preview)|^o[3-9]/, { ...O200K, maxOutputTokens: 100_000 }],
  [/^claude-opus-4($|-1|-0|-2025)/, { maxOutputTokens: 32_000 }],
  [/^claude-[a-z]+-[4-9]|^gemini-(2\.5|[3-9])/, { maxOutputTokens: 64_000 }],
];

export function traitsOf(model: string): ModelTraits {
  const name = model.slice(model.lastIndexOf('/') + 1);
  return { ...UNKNOWN, ...FAMILIES.find(([family]) => family.test(name))?.[1] };
}
