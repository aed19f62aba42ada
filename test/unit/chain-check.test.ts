import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { appendEvent, chainStart } from '../../src/core/events.ts';
import { checkpointAt, verdictOn } from '../helpers/audit.ts';

const AT = '2027-03-01T12:00:00.000Z';

function chain(tenant, bodies) {
  let head = chainStart(tenant);
  return bodies.map((body) => (head = appendEvent(head, AT, body)));
}

const bodiesOf = (tenant) =>
  Array.from({ length: 20 }, (_, index) => ({
    type: index === 0 ? 'tenant.created' : `type.${index % 3}`,
    actor: `member:${index % 2}`,
    run_id: index % 5 === 0 ? null : 'run_1',
    action_id: null,
    data: index === 0 ? { tenant } : { index },
  }));

const whole = chain('acme', bodiesOf('acme'));
const anchor = checkpointAt('acme', whole[3]);
const pruned = chain(
  'acme',
  bodiesOf('acme').with(14, { ...whole[14], type: 'history.pruned', data: { anchor } }),
).slice(4);

describe.each([
  ['a whole log', whole],
  ['a pruned log', pruned],
])('%s', (_, log) => {
  const at = (seq) => log.findIndex((event) => event.seq === seq);
  const points = [8, 20].map((seq) => checkpointAt('acme', log[at(seq)]));
  const flawOf = (events) => verdictOn(events, points).flaw;
  const forged = appendEvent(log[at(9)], AT, { ...log[at(10)], actor: 'forger' });

  test('verifies, and says how far the checkpoints reach', () => {
    const about = { tenant: 'acme', count: log.length, first_seq: log[0].seq, last_seq: 20 };
    expect(verdictOn(log, points.slice(0, 1))).toEqual({ ...about, vouched_seq: 8 });
    expect(verdictOn(log)).toEqual(about);
  });

  test('names each edited event, the first and the record of a pruning too', () => {
    for (const [index, event] of log.entries()) {
      for (const change of [{ actor: 'x' }, { at: '' }, { hash: 'x' }, { note: 1 }, { data: { ...event.data, x: 1 } }])
        expect(flawOf(log.with(index, { ...event, ...change }))).toMatchObject({
          kind: 'edited',
          seq: event.seq,
          line: index + 1,
        });
    }
  });

  test.each([
    ['deleted', 10, () => log.toSpliced(at(10), 3)],
    ['deleted', log[0].seq, () => log.slice(2)],
    ['inserted', 10, () => log.toSpliced(at(10), 0, { ...forged, hash: 'x' })],
    ['inserted', 10, () => log.toSpliced(at(10), 0, forged)],
    ['inserted', 7, () => log.toSpliced(at(10), 0, log[at(7)])],
    ['reordered', 10, () => log.with(at(10), log[at(12)]).with(at(12), log[at(10)])],
    ['reordered', log[0].seq, () => [log[1], log[0], ...log.slice(2)]],
    ['truncated', 18, () => log.slice(0, at(18))],
    ['filtered', undefined, () => log.filter(({ type }) => type === 'type.1')],
    ['filtered', undefined, () => log.filter(({ run_id }) => run_id === 'run_1')],
  ])('%s at %s', (kind, seq, damage) => {
    const flaw = flawOf(damage());
    expect([flaw.kind, flaw.seq]).toEqual([kind, seq]);
  });

  test("another tenant's name or checkpoints do not fit", () => {
    expect(verdictOn(log, [], 'globex').flaw.detail).toBe('This is the log of the tenant "acme", not of "globex".');
    expect(verdictOn(log, [checkpointAt('globex', log[0])]).flaw.kind).toBe('other_tenant');
  });

  test('no other selection or order of its events verifies', () => {
    const others = fc.shuffledSubarray(log).filter((events) => JSON.stringify(events) !== JSON.stringify(log));
    const check = (events) => {
      expect(flawOf(events)).toBeDefined();
    };
    fc.assert(fc.property(fc.oneof(others, fc.subarray(log, { maxLength: log.length - 1 })), check), { seed: 8 });
  });
});

test('a wholly rewritten chain passes by itself, and fails between the checkpoints around the change', () => {
  const rewritten = chain('acme', bodiesOf('acme').with(10, { ...whole[10], actor: 'forger' }));
  const points = [20, 5, 15].map((seq) => checkpointAt('acme', whole[seq - 1]));
  expect(verdictOn(rewritten).flaw).toBeUndefined();
  expect(verdictOn(rewritten, points).flaw).toMatchObject({
    kind: 'rewritten',
    detail: expect.stringContaining('events 6 and 15'),
  });
});

test('a pruning cannot hide a rewrite from the checkpoints', () => {
  expect(verdictOn(pruned, [anchor])).toMatchObject({ vouched_seq: 4, flaw: undefined });
  expect(verdictOn(pruned, [{ ...anchor, hash: 'other' }]).flaw.kind).toBe('rewritten');
  const nameless = { ...whole[14], type: 'history.pruned', data: { anchor: { ...anchor, tenant: undefined } } };
  expect(verdictOn(chain('acme', bodiesOf('acme').with(14, nameless)).slice(4), [anchor]).flaw.kind).toBe('deleted');
  expect(verdictOn(pruned, [checkpointAt('acme', whole[2])]).flaw.kind).toBe('no_checkpoint');
});
