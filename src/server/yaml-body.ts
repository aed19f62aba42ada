// YAML, at a cost that grows no faster than its text. The library's own handling of keys and aliases is quadratic.
import { LineCounter, type Node, isAlias, isMap, isScalar, isSeq, parseDocument } from 'yaml';
import { MAX_NESTING, MAX_VALUES, asBody, tooDeep, tooLarge, MAX_BODY_BYTES } from '../api/json-limits.ts';

/** YAML is a hundred times as slow to parse as JSON. */
export const MAX_YAML_BYTES = 256 * 1024;
/** So that the bound on size bounds the number of values too. */
const NODE_BYTES = Math.ceil(MAX_BODY_BYTES / MAX_VALUES);

type Fail = (offset: number, message: string) => never;

/** Puts each alias's node in its place, and refuses repeated keys and a document that would grow too large. */
function expand(root: unknown, fail: Fail): void {
  const anchored = new Map<string, { node: Node; bytes: number }>();
  let bytes = 0;

  function visit(given: unknown, depth: number): unknown {
    if (given === null) return given;
    if (depth > MAX_NESTING + 1) throw tooDeep();
    const [node, before] = [given as Node, bytes];
    const offset = node.range?.[0] ?? 0;
    if (isAlias(node)) {
      const source = anchored.get(node.source) ?? fail(offset, 'An alias must follow the whole of its anchor');
      bytes += source.bytes;
      if (bytes > MAX_BODY_BYTES) throw tooLarge(`has aliases that expand to more than ${MAX_BODY_BYTES} bytes`);
      return source.node;
    }
    bytes += NODE_BYTES + (isScalar(node) ? (node.source?.length ?? 0) : 0);
    if (node.tag && !/:(str|int|float|bool|null|map|seq)$/.test(node.tag)) fail(offset, 'Only JSON types are allowed');
    if (isSeq(node)) node.items = node.items.map((item) => visit(item, depth + 1));
    const keys = new Set<unknown>();
    for (const pair of isMap(node) ? node.items : []) {
      const key = (pair.key = visit(pair.key, depth + 1));
      const keyOffset = (key as Node | null)?.range?.[0] ?? offset;
      if (!isScalar(key)) return fail(keyOffset, 'A key must be text');
      const name = typeof key.value === 'symbol' ? key.value : String(key.value);
      if (keys.has(name)) fail(keyOffset, 'Map keys must be unique');
      keys.add(name);
      pair.value = visit(pair.value, depth + 1);
    }
    if (node.anchor) anchored.set(node.anchor, { node, bytes: bytes - before });
    return node;
  }
  visit(root, 1);
}

export function parseYaml(text: string): unknown {
  if (Buffer.byteLength(text) > MAX_YAML_BYTES) throw tooLarge(`is larger than ${MAX_YAML_BYTES} bytes: send JSON`);
  const lineCounter = new LineCounter();
  const fail: Fail = (offset, message) => {
    const { line, col } = lineCounter.linePos(offset);
    throw new Error(`${message} at line ${line}, column ${col}`);
  };
  const document = parseDocument(text, { lineCounter, merge: true, prettyErrors: false, uniqueKeys: false });
  const [error] = document.errors;
  if (error?.code === 'RESOURCE_EXHAUSTION') throw tooDeep();
  if (error) fail(error.pos[0], error.message);
  expand(document.contents, fail);
  const refuseInfinity = (key: unknown, value: unknown): unknown => {
    if (typeof value === 'number' && !Number.isFinite(value))
      throw new Error(`"${String(key)}" is not a finite number`);
    return value;
  };
  return asBody(document.toJS({ reviver: refuseInfinity }));
}
