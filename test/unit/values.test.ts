import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatUsd, parseUsd } from '../../src/api/amounts.ts';
import { canonical } from '../../src/core/hashing.ts';
import { argumentErrors } from '../../src/core/json-schema.ts';
import { windowAt } from '../../src/core/time.ts';
import { isPublicAddress } from '../../src/notify/post.ts';

const SEEDED = { seed: 1, numRuns: 500 };

describe('money', () => {
  test('is written in its shortest form', () => {
    expect(['0.00', '10.0', '0.250', '0.00000001', '100'].map((text) => formatUsd(parseUsd(text)))).toEqual([
      '0',
      '10',
      '0.25',
      '0.00000001',
      '100',
    ]);
  });

  test('survives being written and read', () => {
    const roundTrips = (amount) => {
      expect(parseUsd(formatUsd(amount))).toBe(amount);
    };
    fc.assert(fc.property(fc.bigInt(0n, 10n ** 20n), roundTrips), SEEDED);
  });
});

test('canonical JSON agrees with a reference implementation of RFC 8785', () => {
  const agrees = (value) => {
    expect(canonical({ value })).toBe(canonicalize({ value }));
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: 'grapheme' }), agrees), SEEDED);
  agrees({ 10: 1e21, 9: -0, '\u{1f600}': 1e-7, '\ufb33': 0.1, a: undefined });
});

describe('windows', () => {
  test.each([
    ['day', 'Europe/Amsterdam', '2027-03-28T12:00Z', '2027-03-27T23:00Z', 23],
    ['day', 'Europe/Amsterdam', '2027-10-31T12:00Z', '2027-10-30T22:00Z', 25],
    ['hour', 'Europe/Amsterdam', '2027-10-31T01:30Z', '2027-10-31T01:00Z', 1],
    ['hour', 'Asia/Kathmandu', '2027-01-01T00:00Z', '2026-12-31T23:15Z', 1],
    ['day', 'America/Havana', '2027-11-07T12:00Z', '2027-11-07T04:00Z', 25],
    ['day', 'America/Santiago', '2027-09-05T12:00Z', '2027-09-05T04:00Z', 23],
    ['month', 'UTC', '2028-01-31T12:00Z', '2028-01-01T00:00Z', 31 * 24],
  ])('the %s in %s at %s starts at %s and has %i hours', (window, zone, at, start, hours) => {
    const startMs = Date.parse(start);
    expect(windowAt(window, zone, Date.parse(at))).toEqual({ startMs, endMs: startMs + hours * 3_600_000 });
  });

  test('follow one another with no gap or overlap', () => {
    for (const zone of [
      'Europe/Amsterdam',
      'America/Havana',
      'America/Santiago',
      'America/Nuuk',
      'Australia/Lord_Howe',
    ]) {
      for (const window of ['day', 'week', 'month']) {
        for (let { endMs } = windowAt(window, zone, Date.parse('2027-01-01')); endMs < Date.parse('2028-01-01');) {
          const next = windowAt(window, zone, endMs);
          expect(next.startMs).toBe(endMs);
          ({ endMs } = next);
        }
      }
    }
  });
});

describe("a policy's schema refuses what it does not list", () => {
  const object = (properties, rest) => ({ type: 'object', properties, ...rest });
  const text = { type: 'string' };
  test.each([
    [{}, { a: 1 }, 'arguments.a'],
    [object({}, { additionalProperties: true }), { a: 1 }, 'arguments.a'],
    [object({ to: object({ name: text }) }), { to: { name: 'x', iban: 'y' } }, 'arguments.to.iban'],
    [
      object({ lines: { type: 'array', items: object({ sku: text }) } }),
      { lines: [{ sku: 'x' }, { free: true }] },
      'arguments.lines.1.free',
    ],
    [
      object({ to: { $ref: '#/$defs/party' } }, { $defs: { party: object({ name: text }) } }),
      { to: { iban: 'y' } },
      'arguments.to.iban',
    ],
    [{ allOf: [object({ a: text }), object({ b: text })] }, { a: 'x', b: 'y' }, undefined],
    [{ allOf: [object({ a: text }), object({ b: text })] }, { a: 'x', c: 'y' }, 'arguments.c'],
    [object({ list: { type: ['array', 'null'] } }), { list: [1, { evil: 1 }] }, 'arguments.list.1'],
    [object({ list: { items: {}, uniqueItems: true } }), { list: [1, '1', 1] }, 'arguments.list'],
    [object({ words: { pattern: '^(\\w+\\s?)*$' } }), { words: `${'a'.repeat(60)}!` }, 'arguments.words'],
    [object({ a: text }), { constructor: 'x' }, 'arguments.constructor'],
    [{ allOf: [object({ a: text })], anyOf: [object({ b: text }), {}] }, { toString: 'x' }, 'arguments.toString'],
    [object({ tags: { type: 'object', patternProperties: { '': text } } }), { tags: { any: 'x' } }, undefined],
    [
      object({ to: { format: 'email' } }, { $schema: 'http://json-schema.org/draft-07/schema#' }),
      { to: 'x' },
      'arguments.to',
    ],
  ])('%j with %j', (schema, args, field) => {
    expect(argumentErrors(schema, 'closed', args)[0]?.field).toBe(field);
  });
});

test('only addresses on the public internet count as public', () => {
  const special = ['127.0.0.1', '0.0.0.0', '10.0.0.1', '172.16.0.1', '192.168.0.1', '169.254.0.1', '100.64.0.1'];
  const specialV6 = ['::', '::1', 'fd00::1', 'fe80::1', '::ffff:10.0.0.1', '64:ff9b::a00:1', '2002:a00:1::'];
  expect([...special, ...specialV6, '93.184.215.14', '2606:2800::1'].filter(isPublicAddress)).toEqual([
    '93.184.215.14',
    '2606:2800::1',
  ]);
});
