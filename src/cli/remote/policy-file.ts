// Reads a policy from YAML or JSON, and traces each mistake in it to its line.
import fs from 'node:fs/promises';
import { type Document, LineCounter, type Scalar, isMap, isNode, isSeq, parseDocument, visit } from 'yaml';
import { Policy } from '../../api/policy.ts';
import type { FieldError } from '../../api/problem.ts';
import { fieldErrors } from '../../core/validation.ts';

interface Mistake {
  offset: number;
  message: string;
}

export interface PolicyFile {
  policy: Policy;
  /** The error to throw when fields of this policy are refused. */
  blame: (errors: FieldError[]) => Error;
}

async function readText(file: string): Promise<string> {
  const bytes = await fs.readFile(file).catch(({ code, message }: NodeJS.ErrnoException) => {
    throw new Error(`${file}: ${code === 'ENOENT' ? 'there is no such file' : message}`);
  });
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file}: is not UTF-8 text. Save it as UTF-8.`);
  }
}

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

function mistakesIn(document: Document.Parsed): Mistake[] {
  const [flaw] = [...document.errors, ...document.warnings];
  if (flaw) {
    const message = flaw.code === 'MULTIPLE_DOCS' ? 'a second document starts here, but a policy is one' : flaw.message;
    return [{ offset: flaw.pos[0], message }];
  }
  const mistakes: Mistake[] = [];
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

function valueOf(document: Document.Parsed, file: string): unknown {
  try {
    return document.toJS();
  } catch (error) {
    throw new Error(`${file}: ${(error as Error).message}`);
  }
}

export async function readPolicyFile(file: string): Promise<PolicyFile> {
  const lineCounter = new LineCounter();
  // YAML ends a line at a lone CR. The parser does not, so a comment would swallow the settings after it.
  const document = parseDocument((await readText(file)).replace(/\r\n?/g, '\n'), {
    lineCounter,
    prettyErrors: false,
    schema: 'core',
    resolveKnownTags: false,
    merge: true,
  });
  const refuse = (mistakes: Mistake[]): Error => {
    const lines = mistakes.map(({ offset, message }) => `${file}:${lineCounter.linePos(offset).line}: ${message}`);
    return new AggregateError(lines, lines.join('; '));
  };
  const blame = (errors: FieldError[]): Error =>
    refuse(
      errors.map(({ field, message }) => ({
        offset: offsetOf(field, document.contents) ?? 0,
        message: `${field}: ${message}`,
      })),
    );

  if (document.errors.length === 0 && !isMap(document.contents)) {
    throw new Error(`${file}: holds no policy. Expected settings such as "tools:", or {} to clear the policy.`);
  }
  const mistakes = mistakesIn(document);
  if (mistakes.length > 0) throw refuse(mistakes);
  const policy = valueOf(document, file) as Policy;
  // Checked here too, so that `diff` finds mistakes and a file cannot set the request's `tenant` or `base_version`.
  const { error } = Policy.safeParse(policy);
  if (error) throw blame(fieldErrors(error));
  return { policy, blame };
}
