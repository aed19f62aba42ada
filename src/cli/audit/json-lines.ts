// Reads exports and checkpoints: one JSON object on each line.
import fs from 'node:fs';
import type { Event } from '../../api/events.ts';
import { type ChainCheck, type Checkpoint } from '../../core/chain-check.ts';

const MAX_LINE_LENGTH = 16 * 1024 * 1024;

/** `value` is undefined for a line that is not JSON. */
type Visit = (value: unknown, line: number, text: string) => void;

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Not with readline, which also ends a line at U+2028, and an event may hold that. "-" is standard input. */
async function readLines(file: string, visit: Visit): Promise<void> {
  const decoder = new TextDecoder();
  let [rest, line] = ['', 0];
  const take = (raw: string): void => {
    line += 1;
    const text = raw.trim();
    if (text !== '') visit(parse(text), line, text);
  };
  try {
    for await (const chunk of file === '-' ? process.stdin : fs.createReadStream(file, { highWaterMark: 256 * 1024 })) {
      const texts = (rest + decoder.decode(chunk as Buffer, { stream: true })).split(/\r\n|\n|\r(?!$)/);
      rest = texts.pop() ?? '';
      for (const text of texts) take(text);
      if (rest.length > MAX_LINE_LENGTH) throw new Error(`Line ${line + 1} of ${file} is longer than 16 MB.`);
    }
  } catch (error) {
    const { syscall, message } = error as NodeJS.ErrnoException;
    throw syscall ? new Error(`${file} could not be read: ${message.split(',')[0]}.`) : error;
  }
  take(rest + decoder.decode());
}

const isLink = (value: unknown): value is Record<string, unknown> => {
  const { seq, hash } = (value ?? {}) as Partial<Checkpoint>;
  return Number.isSafeInteger(seq) && (seq as number) > 0 && typeof hash === 'string';
};

const isEvent = (value: unknown): value is Event =>
  isLink(value) && typeof value.data === 'object' && value.data !== null;

function adviceOn(text: string, otherwise: string): string {
  if (text.includes('\0')) return 'The file is not UTF-8 text. Unpack it, or save it as UTF-8.';
  return /^"?seq"?[,;\t]/.test(text) ? 'A CSV file is for spreadsheets. Export with --format jsonl.' : otherwise;
}

export async function readExport(file: string, check: ChainCheck): Promise<void> {
  let isExport = false;
  await readLines(file, (value, line, text) => {
    if (isEvent(value)) check.add(value, line);
    else if (isExport) check.addUnreadable(line);
    else {
      const advice = adviceOn(text, 'It should have one on each line, as `bursar events export` writes them.');
      throw new Error(`Line ${line} of ${file} is not an event. ${advice}`);
    }
    isExport = true;
  });
}

export async function readCheckpoints(file: string | undefined): Promise<Checkpoint[]> {
  const checkpoints: Checkpoint[] = [];
  if (file === undefined) return checkpoints;
  await readLines(file, (value, line, text) => {
    if (!isLink(value) || typeof value.tenant !== 'string' || !/^[0-9a-f]{64}$/.test(value.hash as string)) {
      const advice = adviceOn(text, 'It should have one on each line, as `bursar audit checkpoint` prints them.');
      throw new Error(`Line ${line} of ${file} is not a checkpoint. ${advice}`);
    }
    checkpoints.push(value as unknown as Checkpoint);
  });
  if (checkpoints.length === 0) throw new Error(`${file} holds no checkpoints.`);
  return checkpoints;
}
