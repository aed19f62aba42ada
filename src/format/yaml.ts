import { Document, Scalar, visit } from 'yaml';
import { escapeHidden, hasHidden } from './text.ts';

/** Hidden characters become escapes in quoted strings, so they can be seen and still read back the same. */
export function toYaml(value: unknown, { sortKeys = false } = {}): string {
  const document = new Document(value, { aliasDuplicateObjects: false, sortMapEntries: sortKeys });
  visit(document, {
    Scalar(_key, scalar) {
      if (hasHidden(scalar.value)) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return escapeHidden(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
}
