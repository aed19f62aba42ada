// A backup file: a dump's lines and then their SHA-256, in gzip.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { pipeline } from 'node:stream';
import { constants, createGunzip, createGzip } from 'node:zlib';
import { type Dump, FORMAT, type Header } from './dump.ts';

const CHUNK_BYTES = 1 << 20;
const FIRST_WORDS = '{"bursar_backup":';
const LAST_WORDS = '{"sha256":';

const textOf = (lines: string[]): string => (lines.length > 0 ? `${lines.join('\n')}\n` : '');

/** Errors reach whoever reads the last stream. */
const ignore = (): void => {};

export async function* encodeBackup({ header, lines }: Dump): AsyncGenerator<Buffer> {
  async function* texts(): AsyncGenerator<string> {
    const first = textOf([JSON.stringify(header)]);
    const hash = createHash('sha256').update(first);
    yield first;
    for await (const group of lines) {
      const text = textOf(group);
      hash.update(text);
      yield text;
    }
    yield textOf([JSON.stringify({ sha256: hash.digest('hex') })]);
  }
  yield* pipeline(texts, createGzip({ level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES }), ignore);
}

const notABackup = (file: string): Error => new Error(`${file} was not made by \`bursar backup\`.`);

const damaged = (file: string, how: string): Error => new Error(`${file} is damaged or incomplete: ${how}.`);

async function* readLines(file: string): AsyncGenerator<string[]> {
  const text = pipeline(fs.createReadStream(file), createGunzip({ chunkSize: CHUNK_BYTES }), ignore);
  let unfinished = '';
  try {
    for await (const chunk of text.setEncoding('utf8') as AsyncIterable<string>) {
      const lines = chunk.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() as string;
      if (lines.length > 0) yield lines;
    }
  } catch (error) {
    const { message, syscall } = error as NodeJS.ErrnoException;
    if (syscall) throw new Error(`${file} could not be read: ${message.split(',')[0]}.`, { cause: error });
    throw message === 'incorrect header check' ? notABackup(file) : damaged(file, message);
  }
}

/** The lines after the header, which it returns. It throws at the end unless the file was whole. */
async function* readChecked(file: string): AsyncGenerator<string[], Header> {
  const hash = createHash('sha256');
  let [first, last]: (string | undefined)[] = [];
  for await (const lines of readLines(file)) {
    last = lines.at(-1)?.startsWith(LAST_WORDS) ? lines.pop() : undefined;
    hash.update(textOf(lines));
    first ??= lines.shift();
    if (!first?.startsWith(FIRST_WORDS)) throw notABackup(file);
    if (!first.startsWith(`${FIRST_WORDS}${FORMAT},`)) throw new Error(`${file} is from a newer Bursar. Upgrade it.`);
    yield lines;
  }
  if (first === undefined || last === undefined) throw damaged(file, 'its end is missing');
  if (last !== JSON.stringify({ sha256: hash.digest('hex') })) throw damaged(file, 'its checksum does not match');
  return JSON.parse(first) as Header;
}

/** Reads the file through once first, so that nothing of a damaged one reaches a database. */
export async function openBackup(file: string): Promise<Dump> {
  if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) throw new Error(`There is no file ${file}.`);
  for (const reading = readChecked(file); ;) {
    const next = await reading.next();
    if (next.done) return { header: next.value, lines: readChecked(file) };
  }
}
