// A policy as YAML, and where in that text something is wrong.
import { type Document, LineCounter, isMap, isNode, isScalar, isSeq, parseDocument, stringify, visit } from 'yaml';
import { BursarError } from '../../../../src/client/index.ts';
import type { Policy } from '../../api/client.ts';

export interface Flaw {
  line: number;
  message: string;
}

/** These travel beside the policy in a request, so the server would not call them unknown. */
const REQUEST_FIELDS = ['tenant', 'base_version'];

/** Sorted, so that a difference never comes from the order of keys. */
export const toYaml = (policy: Policy): string =>
  Object.keys(policy).length === 0
    ? ''
    : stringify(policy, { sortMapEntries: true, lineWidth: 0, aliasDuplicateObjects: false });

function parse(text: string): { document: Document; flawAt: (offset: number | undefined, message: string) => Flaw } {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false });
  const lastOffset = text.trimEnd().length;
  return {
    document,
    flawAt: (offset = 0, message) => ({ line: lineCounter.linePos(Math.min(offset, lastOffset)).line, message }),
  };
}

/** Where the deepest part of a path such as `tools.refund.usd` is written. A key may itself hold dots. */
function offsetOf(node: unknown, path: string): number | undefined {
  let entries: [name: string, key: unknown, value: unknown][] = [];
  if (isSeq(node)) entries = node.items.map((item, index) => [String(index), item, item]);
  if (isMap(node)) entries = node.items.map(({ key, value }) => [isScalar(key) ? String(key.value) : '', key, value]);
  const [found] = entries.filter(([name]) => `${path}.`.startsWith(`${name}.`)).sort(([a], [b]) => b.length - a.length);
  if (!found) return undefined;
  const [name, key, value] = found;
  return offsetOf(value, path.slice(name.length + 1)) ?? (isNode(key) ? key.range?.[0] : undefined);
}

export function readPolicy(text: string): { policy?: Policy; flaws: Flaw[] } {
  const { document, flawAt } = parse(text);
  const flaws = [...document.errors, ...document.warnings].map(({ pos, message }) => flawAt(pos[0], message));
  if (flaws.length > 0) return { flaws };
  if (document.contents !== null && !isMap(document.contents)) {
    flaws.push(flawAt(0, 'A policy is a set of names and values, such as "tools:".'));
  }
  for (const field of REQUEST_FIELDS.filter((name) => document.has(name))) {
    flaws.push(flawAt(offsetOf(document.contents, field), `${field}: is not a known field`));
  }
  visit(document, {
    // JSON would send infinity as null, which lifts a limit, and would round a number that is too large.
    Scalar(_key, { value, range }) {
      if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return;
      flaws.push(flawAt(range?.[0], 'This number cannot be kept exactly.'));
    },
  });
  try {
    return flaws.length > 0
      ? { flaws }
      : { policy: JSON.parse(JSON.stringify(document.toJS() ?? {})) as Policy, flaws };
  } catch (error) {
    return { flaws: [flawAt(0, (error as Error).message)] };
  }
}

/** What the server found wrong, at the lines where it is now written. */
export function serverFlaws(text: string, error: Error | null): Flaw[] {
  if (!(error instanceof BursarError)) return [];
  const { document, flawAt } = parse(text);
  return (error.problem.errors ?? []).map(({ field, message }) =>
    flawAt(offsetOf(document.contents, field), `${field}: ${message}`),
  );
}
