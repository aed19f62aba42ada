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
  /** Whether `DONE` has come, at which a client stops reading. */
  isDone?(): boolean;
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
  let isDone = false;
  const parser = createParser({
    onComment: (comment) => metered.hides && (shown += `: ${comment}\n\n`),
    onEvent({ event, data }) {
      const value = (HAS_USAGE.test(data) ? attempt(() => JSON.parse(data) as unknown) : undefined) as never;
      isDone ||= data === DONE;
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
    isDone: () => isDone,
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

export interface Meter {
  metered: MeteredRequest;
  settle: (usage: Usage | undefined) => Promise<void>;
}

/** Reads to the end even if the client has left, because the provider bills it all. */
export async function relay({ status, headers, body }: Answer, response: ServerResponse, meter?: Meter): Promise<void> {
  const isStream = headers['content-type']?.startsWith('text/event-stream') === true;
  const reader = meter && (isStream ? eventReader : wholeReader)(meter.metered);
  let settling: Promise<void> | undefined;
  // Before the client can take the answer to be whole, so that it then finds the cost in the books.
  const settle = (): Promise<void> | undefined => (settling ??= meter?.settle(reader?.usage()));
  const send = async (part: Buffer | string): Promise<void> => {
    if (!response.destroyed && !response.write(part)) await drained(response);
  };
  // The second header keeps a proxy such as nginx from holding events back.
  response.writeHead(status, isStream ? { ...headers, 'x-accel-buffering': 'no' } : headers);
  if (body.readableLength === 0) response.flushHeaders();
  let isWhole = true;
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      const shown = reader?.take(chunk) ?? chunk;
      if (!reader?.isDone?.() || settling) {
        await send(shown);
        continue;
      }
      const bytes = Buffer.from(shown);
      const doneAt = Math.max(0, bytes.lastIndexOf(DONE));
      await send(bytes.subarray(0, doneAt));
      await settle();
      await send(bytes.subarray(doneAt));
    }
  } catch {
    isWhole = false;
  }
  await settle();
  // A stream that broke must not reach the client as one that ended.
  if (isWhole) response.end();
  else response.destroy();
}
