import { expect, test } from 'vitest';
import { readPolicyText } from '../../src/format/policy-text.ts';

test.each([
  ['limits:\n  usd:\u00a0"1"\n  retries: 2', 2],
  ['limits:\n  retries: 2\ntools:\n\u00a0\u00a0refund: {}', 4],
  ['limits:\n  retries: \u30002', 2],
])('a special space in %j is named, with its line', (text, line) => {
  expect(readPolicyText(text).flaws).toEqual([{ line, message: expect.stringContaining('no-break') }]);
});

test('a special space in quotes, in a comment or between words is kept', () => {
  const { policy } = readPolicyText('# Note:\u00a0this\na: "b:\u00a0c"\nd: e\u00a0f');
  expect(policy).toEqual({ a: 'b:\u00a0c', d: 'e\u00a0f' });
});
