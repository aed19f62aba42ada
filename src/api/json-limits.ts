// The limits on any JSON that comes in, checked on its text: parsing millions of tiny values takes seconds and gigabytes.
import { BursarError, problem } from './problem.ts';

export const MIB = 1024 * 1024;
export const MAX_BODY_BYTES = 4 * MIB;
/** Above the 300,000 tokens that a batch of embeddings may list. */
export const MAX_VALUES = 500_000;
export const MAX_NESTING = 200;

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Array.from('"\\,[]{}', (mark) =>
  mark.charCodeAt(0),
);

export const tooLarge = (what: string): BursarError => new BursarError(problem('too_large', `The body ${what}.`));
export const tooManyBytes = (maxBytes: number): BursarError => tooLarge(`is larger than ${maxBytes} bytes`);
export const tooDeep = (): BursarError => tooLarge(`is nested more than ${MAX_NESTING} deep`);

function endOfString(json: string, start: number): number {
  for (let end = json.indexOf('"', start + 1); end >= 0; end = json.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(end - backslashes - 1) === BACKSLASH) backslashes += 1;
    if (backslashes % 2 === 0) return end;
  }
  return json.length;
}

export function checkShape(json: string): void {
  let [depth, values] = [0, 0];
  for (let at = 0; at < json.length; at += 1) {
    const code = json.charCodeAt(at);
    const opens = code === OPEN_LIST || code === OPEN_OBJECT;
    if (code === QUOTE) at = endOfString(json, at);
    else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth -= 1;
    else if (opens || code === COMMA) values += 1;
    if (opens) depth += 1;
    if (depth > MAX_NESTING) throw tooDeep();
    if (values > MAX_VALUES) throw tooLarge(`has more than ${MAX_VALUES} values`);
  }
}

/** Names the cause where `JSON.stringify` would throw an error of its own. */
export function toJson(request: unknown): string {
  try {
    return JSON.stringify(request ?? null);
  } catch (error) {
    const [cause = ''] = String((error as Error).message).split('\n');
    if (error instanceof RangeError) throw /stack/i.test(cause) ? tooDeep() : tooManyBytes(MAX_BODY_BYTES);
    throw new BursarError(problem('invalid_request', `The body cannot be written as JSON. ${cause}`));
  }
}

/** A value that did not come as JSON, as it would be if it had: within the same limits, and a copy. */
export function asBody(request: unknown): unknown {
  const json = toJson(request);
  // A character takes at most three bytes for each unit of its length.
  if (json.length * 3 > MAX_BODY_BYTES && new Blob([json]).size > MAX_BODY_BYTES) throw tooManyBytes(MAX_BODY_BYTES);
  checkShape(json);
  return JSON.parse(json);
}
