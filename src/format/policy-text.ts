// Reads a policy from YAML or JSON, and traces each flaw in it to its line.
import { type Document, LineCounter, type Scalar, isMap, isNode, isSeq, parseDocument, visit } from 'yaml';
import type { Policy } from '../api/policy.ts';
import type { FieldError } from '../api/problem.ts';

export interface Flaw {
  line: number;
  message: string;
}

export interface PolicyText {
  /** Absent if the text has flaws. Its fields are not yet validated. */
  policy?: Policy;
  flaws: Flaw[];
  isBlank: boolean;
  /** The lines on which refused fields are written. */
  locate: (errors: FieldError[]) => Flaw[];
}

interface Mistake {
  offset: number;
  message: string;
}

/** These travel beside the policy in a request, so the server would not call them unknown. */
const REQUEST_FIELDS = ['tenant', 'base_version'];

/** Valid YAML that would reach the server as something that its author may not have meant. */
function doubtAbout({ value, source = '' }: Scalar): string | undefined {
  // Both of these would arrive as null, which lifts a limit.
  if (value === null && source === '') return 'the value is missing. If you mean none, write null';
  if (typeof value !== 'number') return undefined;
  if (!(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) return `${source} is not a number that can be kept exactly`;
  if (/^[-+]?0\d/.test(source)) return `${source} starts with a zero. Drop the zero, or put text in quotes`;
  if (!/^[-+]?[1-9]\d{0,2}\.\d{3}$/.test(source)) return undefined;
  return `${source} is ambiguous. Write ${source.replace('.', '')} or ${source}0, or put dollars in quotes`;
}

/** Pasted text often has a no-break space in an indent or after a colon, where YAML reads it as part of a word. */
function oddSpacesIn(document: Document.Parsed, text: string): Mistake[] {
  const mistakes: Mistake[] = [];
  visit(document, {
    Scalar(_key, { type, range }) {
      if (type !== 'PLAIN' || !range) return;
      const index = text.slice(range[0], range[1]).search(/(?<=^|[:\n-]) *(?! )\p{Zs}/u);
      const message = 'a no-break or other special space is here. Type a plain one, or put text in quotes';
      if (index >= 0) mistakes.push({ offset: range[0] + index, message });
    },
  });
  return mistakes;
}

function mistakesIn(document: Document.Parsed, text: string): Mistake[] {
  const oddSpaces = oddSpacesIn(document, text);
  if (oddSpaces.length > 0) return oddSpaces;
  const [flaw] = [...document.errors, ...document.warnings];
  if (flaw) {
    const message = flaw.code === 'MULTIPLE_DOCS' ? 'a second document starts here, but a policy is one' : flaw.message;
    return [{ offset: flaw.pos[0], message }];
  }
  if (document.contents !== null && !isMap(document.contents)) {
    return [{ offset: 0, message: 'holds no policy. Expected settings such as "tools:"' }];
  }
  const mistakes = REQUEST_FIELDS.filter((field) => document.has(field)).map((field): Mistake => ({
    offset: offsetOf(field, document.contents) ?? 0,
    message: `${field}: is not a known field`,
  }));
  visit(document, {
    Scalar(_key, scalar) {
      const message = doubtAbout(scalar);
      if (message) mistakes.push({ offset: scalar.range?.[0] ?? 0, message });
    },
    Pair(_key, { key, value }) {
      if (value === null) mistakes.push({ offset: startOf(key), message: `"${String(key)}" has no value` });
    },
    Alias(_key, alias) {
      if (!alias.resolve(document))
        mistakes.push({ offset: startOf(alias), message: `no anchor is named "${alias.source}"` });
    },
  });
  return mistakes;
}

const startOf = (node: unknown): number => (isNode(node) ? (node.range?.[0] ?? 0) : 0);

/** Where the file comes closest to a field such as "prices.gpt-4.1.input", in which a name may hold dots. */
function offsetOf(field: string, node: unknown): number | undefined {
  const children = isMap(node)
    ? node.items.map(({ key, value }) => ({ name: String(key), start: key, value }))
    : (isSeq(node) ? node.items : []).map((value, index) => ({ name: String(index), start: value, value }));
  const [child] = children
    .filter(({ name }) => `${field}.`.startsWith(`${name}.`))
    .sort((a, b) => b.name.length - a.name.length);
  return child && (offsetOf(field.slice(child.name.length + 1), child.value) ?? startOf(child.start));
}

export function readPolicyText(source: string): PolicyText {
  // YAML ends a line at a lone CR. The parser does not, so a comment would swallow the settings after it.
  const text = source.replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    lineCounter,
    prettyErrors: false,
    schema: 'core',
    resolveKnownTags: false,
    merge: true,
  });
  const lastOffset = text.trimEnd().length;
  const toFlaw = ({ offset, message }: Mistake): Flaw => ({
    line: lineCounter.linePos(Math.min(offset, lastOffset)).line,
    message,
  });
  const read: PolicyText = {
    flaws: mistakesIn(document, text).map(toFlaw),
    isBlank: document.errors.length === 0 && document.contents === null,
    locate: (errors) =>
      errors.map(({ field, message }) =>
        toFlaw({ offset: offsetOf(field, document.contents) ?? 0, message: `${field}: ${message}` }),
      ),
  };
  if (read.flaws.length > 0) return read;
  try {
    // Through JSON, which refuses an anchor that contains itself.
    return { ...read, policy: JSON.parse(JSON.stringify(document.toJS() ?? {})) as Policy };
  } catch (error) {
    return { ...read, flaws: [{ line: 1, message: (error as Error).message }] };
  }
}
