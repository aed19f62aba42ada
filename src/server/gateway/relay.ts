// Passes a provider's answer on as it arrives, and reads its usage on the way.
import type { ServerResponse } from 'node:http';
import { createParser } from 'eventsource-parser';
import type { Usage } from '../../api/reservations.ts';
import { DONE, type MeteredRequest } from '../../metering/formats/format.ts';
import { type Answer, PATIENCE_MS } from './upstream.ts';

/** More than the largest batch of embeddings. Past it the answer still goes through, with its cost unknown. */
const MAX_KEPT_BYTES = 256 * 1024 * 1024;
/** Most events have no usage, and are not worth parsing. */
const HAS_USAGE = /"usage"\s*:\s*\{/;

interface Reader {
  /** Returns what to pass on. */
  take(chunk: Buffer): Buffer | string;
  usage(): Usage | undefined;
}

/** An answer that cannot be read has no usage, and is still the client's. */
function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function wholeReader(metered: MeteredRequest): Reader {
  const chunks: Buffer[] = [];
  let bytes = 0;
  return {
    take(chunk) {
      bytes += chunk.length;
      if (bytes <= MAX_KEPT_BYTES) chunks.push(chunk);
      return chunk;
    },
    usage: () => attempt(() => metered.read(JSON.parse(Buffer.concat(chunks).toString()) as never)),
  };
}

/** With `hides`, events are written anew as each is complete. Otherwise the bytes are the provider's own. */
function eventReader(metered: MeteredRequest): Reader {
  const decoder = new TextDecoder();
  let usage: Usage | undefined;
  let shown = '';
  const parser = createParser({
    onComment: (comment) => metered.hides && (shown += `: ${comment}\n\n`),
    onEvent({ event, data }) {
      const value = (HAS_USAGE.test(data) ? attempt(() => JSON.parse(data) as unknown) : undefined) as never;
      if (value || data === DONE) usage = attempt(() => metered.read(value ?? DONE)) ?? usage;
      if (!metered.hides || (value && metered.hides(value))) return;
      shown += `${event ? `event: ${event}\n` : ''}data: ${data.replaceAll('\n', '\ndata: ')}\n\n`;
    },
  });
  return {
    take(chunk) {
      shown = '';
      parser.feed(decoder.decode(chunk, { stream: true }));
      return metered.hides ? shown : chunk;
    },
    usage: () => usage,
  };
}

/** A client that stops reading is cut off, since its call cannot be settled until the answer has been read. */
const drained = (response: ServerResponse): Promise<void> =>
  new Promise((resolve) => {
    const limit = setTimeout(() => response.destroy(), PATIENCE_MS);
    const goOn = (): void => {
      clearTimeout(limit);
      response.off('drain', goOn).off('close', goOn);
      resolve();
    };
    response.on('drain', goOn).on('close', goOn);
  });

/** Reads to the end even if the client has left, because the provider bills it all. The caller ends the response. */
export async function relay(
  { status, headers, body }: Answer,
  response: ServerResponse,
  metered?: MeteredRequest,
): Promise<{ usage: Usage | undefined; isWhole: boolean }> {
  const isStream = headers['content-type']?.startsWith('text/event-stream') === true;
  const reader = metered && (isStream ? eventReader : wholeReader)(metered);
  // The second header keeps a proxy such as nginx from holding events back.
  response.writeHead(status, isStream ? { ...headers, 'x-accel-buffering': 'no' } : headers);
  if (body.readableLength === 0) response.flushHeaders();
  let isWhole = true;
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      const shown = reader?.take(chunk) ?? chunk;
      if (!response.destroyed && !response.write(shown)) await drained(response);
    }
  } catch {
    isWhole = false;
  }
  return { usage: reader?.usage(), isWhole };
}
