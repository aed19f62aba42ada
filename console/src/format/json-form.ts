// Any JSON value as the text of a form, and back again with every type kept.
import type { Json } from '../api/client.ts';
import { type Path, childrenOf } from './json.ts';
import { escapeHidden, hasHidden } from '../../../src/format/text.ts';

export interface Entry {
  path: Path;
  kind: 'text' | 'number' | 'boolean' | 'json';
  text: string;
}

export type Reading = { value: Json; flaw?: undefined } | { value?: undefined; flaw: string };

const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|\d[\d.e+-]*/gi;

const significantDigits = (number: string): string => number.replaceAll(/e.*|\D/gi, '').replaceAll(/^0+|0+$/g, '');

export const jsonEntry = (value: Json, path: Path = []): Entry => ({
  path,
  kind: 'json',
  text: escapeHidden(JSON.stringify(value, null, 2)),
});

/** An entry for each value that has no parts. */
export function entriesOf(value: Json, path: Path = []): Entry[] {
  const children = childrenOf(value);
  if (children.length > 0) return children.flatMap(([step, child]) => entriesOf(child, [...path, step]));
  if (typeof value === 'number') return [{ path, kind: 'number', text: String(value) }];
  if (typeof value === 'boolean') return [{ path, kind: 'boolean', text: String(value) }];
  // A text box would hide such characters, and rewrite a carriage return.
  return [
    typeof value === 'string' && !hasHidden(value) ? { path, kind: 'text', text: value } : jsonEntry(value, path),
  ];
}

function readNumber(text: string): Reading {
  if (!NUMBER.test(text)) return { flaw: 'must be a number, such as 1200 or 0.5' };
  const value = Number(text);
  const isExact = Number.isFinite(value) && significantDigits(String(value)) === significantDigits(text);
  return isExact ? { value } : { flaw: `cannot be kept exactly: ${text}` };
}

function readJson(text: string): Reading {
  try {
    const value = JSON.parse(text) as Json;
    // Parsing rounds a number without a word.
    const numbers = text.match(STRING_OR_NUMBER)?.filter((token) => !token.startsWith('"')) ?? [];
    return numbers.map(readNumber).find(({ flaw }) => flaw !== undefined) ?? { value };
  } catch (error) {
    return { flaw: `must be JSON: ${(error as Error).message}` };
  }
}

export function readEntry({ kind, text }: Entry): Reading {
  if (kind === 'text') return { value: text };
  return kind === 'number' ? readNumber(text.trim()) : readJson(text);
}

function replaceAt(whole: Json, [step, ...rest]: Path, value: Json): Json {
  if (step === undefined) return value;
  const children = childrenOf(whole).map(
    ([key, child]) => [key, key === step ? replaceAt(child, rest, value) : child] as const,
  );
  return Array.isArray(whole) ? children.map(([, child]) => child) : Object.fromEntries(children);
}

/** The value that the entries were made from, as they now stand. Undefined if any cannot be read. */
export function applyEntries(original: Json, entries: Entry[]): Json | undefined {
  let edited = original;
  for (const entry of entries) {
    const { value } = readEntry(entry);
    if (value === undefined) return undefined;
    edited = replaceAt(edited, entry.path, value);
  }
  return edited;
}
