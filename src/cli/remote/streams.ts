// Standard input and output.
import { createInterface } from 'node:readline';

export function writeTo(stream: NodeJS.WriteStream, text: string): Promise<NodeJS.ErrnoException | null | undefined> {
  // The callback gets the error. Without a listener, the stream would also throw it.
  const ignore = (): void => undefined;
  stream.once('error', ignore);
  return new Promise((resolve) =>
    stream.write(text, (error) => {
      if (!error) stream.off('error', ignore);
      resolve(error);
    }),
  );
}

/** Waits until the text is taken. False when the reader has gone, as `head` does, which is no error. */
export async function write(text: string): Promise<boolean> {
  const error = await writeTo(process.stdout, text);
  if (error && !['EPIPE', 'ERR_STREAM_DESTROYED'].includes(error.code ?? '')) throw error;
  return !error;
}

export async function writeAll(texts: AsyncIterable<string>): Promise<void> {
  for await (const text of texts) if (!(await write(text))) return;
}

export const warn = (text: string): void => void writeTo(process.stderr, text);

/** Empty at the end of the input. */
export async function readLine(): Promise<string> {
  const lines = createInterface({ input: process.stdin });
  const first = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return first.done ? '' : first.value.trim();
}
