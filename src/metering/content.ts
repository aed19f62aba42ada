// Separates what a conversation shows as text from its media and from what it only points to.

export interface Part {
  type?: string;
  content?: unknown;
  output?: unknown;
  [field: string]: unknown;
}

/** `stored` is text to which the provider adds what it has kept. `unseen` could be of any size. */
export type PartKind = 'text' | 'stored' | 'image' | 'unseen';

export interface Content {
  text: unknown;
  images: number;
  storedItems: number;
  hasUnseenInput: boolean;
}

/** Follows `content` and `output`, where every format nests its parts. `kindOf` throws for one that has no bound. */
export function readContent(items: unknown, kindOf: (part: Part) => PartKind): Content {
  const found = { images: 0, storedItems: 0, hasUnseenInput: false };
  function textOf(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(textOf);
    if (typeof value !== 'object' || value === null) return value;
    const part = value as Part;
    const kind = kindOf(part);
    if (kind === 'stored') found.storedItems += 1;
    if (kind === 'image') found.images += 1;
    else if (kind === 'unseen') found.hasUnseenInput = true;
    else return { ...part, content: textOf(part.content), output: textOf(part.output) };
    return undefined;
  }
  return Object.assign(found, { text: textOf(items) });
}
