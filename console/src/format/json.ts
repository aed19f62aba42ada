// Walking and comparing JSON values.
import type { Json } from '../api/client.ts';

/** A number is a place in a list. */
export type Path = (string | number)[];

export interface Difference {
  path: Path;
  before: Json | undefined;
  after: Json | undefined;
}

export function childrenOf(value: Json | undefined): [string | number, Json][] {
  if (typeof value !== 'object' || value === null) return [];
  return Array.isArray(value) ? [...value.entries()] : Object.entries(value);
}

/** The smallest parts in which two values differ. */
export function differences(before: Json | undefined, after: Json | undefined, path: Path = []): Difference[] {
  const [was, is] = [new Map(childrenOf(before)), new Map(childrenOf(after))];
  if (was.size === 0 || is.size === 0 || Array.isArray(before) !== Array.isArray(after)) {
    return JSON.stringify(before) === JSON.stringify(after) ? [] : [{ path, before, after }];
  }
  const steps = new Set([...was.keys(), ...is.keys()]);
  return [...steps].flatMap((step) => differences(was.get(step), is.get(step), [...path, step]));
}
