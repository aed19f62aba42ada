// Flags that several commands share, and readers for their values.
import { InvalidArgumentError, Option } from 'commander';

export const defaultFlag = (what: string): Option => new Option('--default', `the platform's ${what}`);

export const reasonFlag = (): Option => new Option('--reason <text>', 'why, for the event log').makeOptionMandatory();

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

/** Separated by commas. A flag that is repeated adds to its list. */
export const list = (text: string, earlier: unknown): string[] => [
  ...(Array.isArray(earlier) ? (earlier as string[]) : []),
  ...text.split(',').map((entry) => entry.trim()),
];

export const limitFlag = (count: number): Option =>
  new Option('-n, --limit <count>', 'how many of the newest to list, or "all"')
    .argParser((text) => (text === 'all' ? Infinity : wholeNumber(text)))
    .default(count, count === Infinity ? 'all' : undefined);
