// Reads a request's JSON, within limits that keep the work on it small.
import type { IncomingMessage } from 'node:http';
import getRawBody from 'raw-body';
import { BursarError, problem } from '../../api/problem.ts';
import { parseJson } from '../bodies.ts';

/** Above both providers' own limits. */
const MAX_BODY_BYTES = 64 * 1024 * 1024;
/** Above the 300,000 tokens that a batch of embeddings may list. */
const MAX_VALUES = 500_000;
const MAX_DEPTH = 200;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

const tooLarge = (detail: string): BursarError => new BursarError(problem('too_large', detail));

function endOfString(json: Buffer, start: number): number {
  for (let end = json.indexOf(QUOTE as number, start + 1); end >= 0; end = json.indexOf(QUOTE as number, end + 1)) {
    let backslashes = 0;
    while (json[end - backslashes - 1] === BACKSLASH) backslashes += 1;
    if (backslashes % 2 === 0) return end;
  }
  return json.length;
}

/** Before parsing, which for millions of tiny values takes seconds and gigabytes. */
function checkShape(json: Buffer): void {
  let [depth, values] = [0, 0];
  for (let at = 0; at < json.length; at += 1) {
    const byte = json[at];
    const opens = byte === OPEN_LIST || byte === OPEN_OBJECT;
    if (byte === QUOTE) at = endOfString(json, at);
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth -= 1;
    else if (opens || byte === COMMA) values += 1;
    if (opens) depth += 1;
    if (depth > MAX_DEPTH) throw tooLarge(`The body is nested more than ${MAX_DEPTH} deep.`);
    if (values > MAX_VALUES) throw tooLarge(`The body has more than ${MAX_VALUES} values.`);
  }
}

export async function readBody(request: IncomingMessage): Promise<unknown> {
  try {
    const json = await getRawBody(request, { limit: MAX_BODY_BYTES, length: request.headers['content-length'] });
    checkShape(json);
    return parseJson(json);
  } catch (error) {
    if (error instanceof BursarError) throw error;
    const { statusCode, message } = error as { statusCode?: number; message: string };
    if (statusCode !== 413) throw new BursarError(problem('invalid_request', message));
    // Or the client may never read the refusal.
    request.resume();
    throw tooLarge(`The body is larger than ${MAX_BODY_BYTES} bytes.`);
  }
}
