import fc from 'fast-check';
import { expect, test } from 'vitest';
import { applyEntries, entriesOf, jsonEntry, readEntry } from '../../console/src/format/json-form.ts';
import { differences } from '../../console/src/format/json.ts';
import { hasHidden } from '../../src/format/text.ts';

test('any value survives the form untouched, as fields or as JSON, and no box holds a hidden character', () => {
  fc.assert(
    fc.property(fc.json({ stringUnit: 'binary' }), (text) => {
      const value = JSON.parse(text);
      for (const entries of [entriesOf(value), [jsonEntry(value)]]) {
        expect(JSON.stringify(applyEntries(value, entries))).toBe(JSON.stringify(value));
        expect(hasHidden(entries.map((entry) => entry.text))).toBe(false);
      }
    }),
  );
});

test('an edit keeps the type of each value, and odd keys', () => {
  const value = JSON.parse('{"__proto__":"1","a.b":1,"list":[{"0":"x"}]}');
  const entries = entriesOf(value).map((entry) => ({ ...entry, text: '007' }));
  expect(JSON.stringify(applyEntries(value, entries))).toBe('{"__proto__":"007","a.b":7,"list":[{"0":"007"}]}');
});

test.for([
  ['number', ''],
  ['number', '1,200'],
  ['number', '0x10'],
  ['number', '1e999'],
  ['number', '1e-999'],
  ['number', '9007199254740993'],
  ['json', '[1e999]'],
  ['json', '{"a":0.12345678901234567890}'],
  ['json', 'words'],
])('the %s "%s" is refused rather than guessed at', ([kind, text]) => {
  expect(readEntry({ path: [], kind, text })).toEqual({ flaw: expect.any(String) });
});

test('differences name what was changed, added and removed, and nothing else', () => {
  expect(differences({ same: [1], a: { b: 1 }, gone: null }, { a: { b: '1' }, same: [1], added: [] })).toEqual([
    { path: ['a', 'b'], before: 1, after: '1' },
    { path: ['gone'], before: null, after: undefined },
    { path: ['added'], before: undefined, after: [] },
  ]);
});
