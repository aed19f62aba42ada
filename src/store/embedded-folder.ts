// What lies beside an embedded database: its secrets, and word that it has moved. Write only under the folder's lock.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { replaceFile } from './durable-files.ts';

export interface Secrets {
  adminToken: string;
  secret: string;
  /** What `bursar rekey` has replaced. Earlier backups need them. */
  oldSecrets?: string[];
}

interface Move {
  /** The server and the database, without credentials. */
  to: string;
  /** False until PostgreSQL has confirmed the copy. */
  isDone: boolean;
}

const SECRETS_FILE = 'secrets.json';
const MOVE_FILE = 'moved.json';

const newSecret = (): string => randomBytes(32).toString('hex');

const save = (folder: string, name: string, value: Secrets | Move): void =>
  replaceFile(path.join(folder, name), `${JSON.stringify(value, null, 2)}\n`);

function read(folder: string, name: string): unknown {
  const file = path.join(folder, name);
  if (!fs.existsSync(file)) return undefined;
  const text = fs.readFileSync(file, 'utf8');
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message would quote a secret.
    throw new Error(`${file} is not valid JSON.`);
  }
}

export const databaseIn = (folder: string): string => path.join(folder, 'data');

export const hasDatabase = (folder: string): boolean => fs.existsSync(databaseIn(folder));

export const readSecrets = (folder: string): Secrets | undefined => read(folder, SECRETS_FILE) as Secrets | undefined;

export function keepSecrets(folder: string): Secrets {
  if (!readSecrets(folder)) save(folder, SECRETS_FILE, { adminToken: newSecret(), secret: newSecret() });
  return readSecrets(folder) as Secrets;
}

export function renewSecret(folder: string): void {
  const { secret, oldSecrets = [], ...rest } = keepSecrets(folder);
  save(folder, SECRETS_FILE, { ...rest, secret: newSecret(), oldSecrets: [secret, ...oldSecrets] });
}

export const readMove = (folder: string): Move | undefined => read(folder, MOVE_FILE) as Move | undefined;

export const markMove = (folder: string, move: Move): void => save(folder, MOVE_FILE, move);

/** Only the same move may open the database again, and only to finish. */
export function refuseMoved(folder: string, movingTo: string | undefined): void {
  const move = readMove(folder);
  if (!move || (!move.isDone && move.to === movingTo)) return;
  throw new Error(
    move.isDone
      ? `The database in ${folder} has moved to PostgreSQL at ${move.to}, and two copies could each run an action. Set DATABASE_URL to that one.`
      : `The database in ${folder} was being moved to PostgreSQL at ${move.to}. Run \`bursar move\` to there again.`,
  );
}
