import { expect, test } from 'vitest';
import { formatMoney, formatUsd } from '../../src/format/money.ts';
import { parseUsd } from '../../src/api/amounts.ts';
import { hasHidden, revealHidden } from '../../src/format/text.ts';
import { describeEvent } from '../../console/src/timeline/describe-event.ts';

test.for([
  [4900, 'USD', '49.00 USD'],
  [5, 'usd', '0.05 USD'],
  [0, 'EUR', '0.00 EUR'],
  [-5, 'EUR', '-0.05 EUR'],
  [4900, 'JPY', '4,900 JPY'],
  [4900, 'ISK', '4,900 ISK'],
  [4900, 'HUF', '49.00 HUF'],
  [4900, 'IDR', '49.00 IDR'],
  [4900, 'KWD', '4.900 KWD'],
  [4900, 'CLF', '0.4900 CLF'],
  [Number.MAX_SAFE_INTEGER, 'USD', '90,071,992,547,409.91 USD'],
  [4900, 'XYZ', '4,900 minor units of XYZ'],
  [4900, 'u\u017Fd', '4,900 minor units of u\u017Fd'],
])('%d minor units of %s read as %s', ([amount_minor, currency, shown]) => {
  expect(formatMoney({ amount_minor, currency })).toBe(shown);
});

test.for([
  ['0', '$0.00', 0n],
  ['0.250000', '$0.25', 25_000_000n],
  ['0.00000001', '$0.00000001', 1n],
  ['999999999999.99999999', '$999,999,999,999.99999999', 10n ** 20n - 1n],
])('%s dollars lose no digit', ([usd, shown, microcents]) => {
  expect([formatUsd(usd), parseUsd(usd)]).toEqual([shown, microcents]);
});

test.for(['000D', '001B', '00A0', '00AD', '200B', '2028', '202E', '2800', '3164', 'D800', 'FE0F', 'E0041'])(
  'U+%s is replaced by its name',
  (code) => {
    const parts = revealHidden(`a${String.fromCodePoint(Number.parseInt(code, 16))}b`);
    expect(parts.map(({ text, isHidden }) => (isHidden ? `[${text}]` : text)).join('')).toBe(`a[U+${code}]b`);
  },
);

test('ordinary text in any script is left alone', () => {
  expect(hasHidden({ body: ['Grüße,\nשלום 你好 🙂', 1, null] })).toBe(false);
});

test('an event of an unknown type still reads as words', () => {
  const event = { type: 'budget.was_frozen', actor: 'member:owner', data: { reason: 'Too costly.' } };
  expect(describeEvent(event)).toEqual({ title: 'Budget was frozen by owner', details: ['Too costly.'] });
});
