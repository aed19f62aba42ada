import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { pipeline } from 'node:stream/promises';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Writes under another name first, so that `file` is either whole or as it was. */
export async function writeWholeFile(
  file: string,
  texts: Iterable<string> | AsyncIterable<string | Buffer>,
  mode?: number,
): Promise<void> {
  const existing = fs.statSync(file, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) throw new Error(`${file} is not a regular file.`);
  const target = existing ? fs.realpathSync(file) : file;
  const partial = `${target}.${randomUUID().slice(0, 8)}.partial`;
  const discard = (): void => fs.rmSync(partial, { force: true });
  const stop = (signal: NodeJS.Signals): void => {
    discard();
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.once(signal, stop);
  try {
    const fd = fs.openSync(partial, 'wx', mode ?? existing?.mode);
    await pipeline(texts, fs.createWriteStream(partial, { fd, flush: true }));
    fs.renameSync(partial, target);
  } catch (error) {
    discard();
    const { syscall, message } = error as NodeJS.ErrnoException;
    throw syscall ? new Error(`${file} could not be written: ${message.split(',')[0]}.`) : error;
  } finally {
    for (const signal of SIGNALS) process.off(signal, stop);
  }
}
