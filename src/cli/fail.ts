import { inline } from './remote/text.ts';

export function fail(error: unknown): never {
  const message = error instanceof Error ? error.message : String(error);
  const lines = error instanceof AggregateError ? error.errors.map((line) => inline(String(line))) : [message];
  for (const line of lines) console.error(`bursar: ${line}`);
  process.exit(1);
}
