import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { MUTANTS } from './mutants.ts';
import { loadRules } from './rules.ts';
import { describeFailure, parseSteps, replay, shrink, simulate } from './simulate.ts';
import { SITUATIONS } from './situations.ts';

/** Where `npm run simulate -- --mutants` first catches these. A search goes on from there, so a stale seed only costs time. */
const FIRST_SEEDS = {
  'claim: a rival': 2,
  'claim: the run': 16,
  "claim: the user's membership": 4,
  'claim: a tool that policy denies': 8,
  'claim: an honoured key': 3,
  'claim: expiry': 6,
  "claim: the backend's stage": 3,
  "claim: policy's stage": 4,
  'claim: eligibility': 5,
  'claim: a new need for approval': 2,
  "claim: an automatic rule's conditions": 94,
  'claim: the number of approvers': 6,
  'claim: an approver who left and came back': 3,
  'claim: a rejection': 3,
  'claim: a late success': 4,
  'claim: caps': 3,
};

describe('the simulation', () => {
  test('finds every promise kept, in histories that reach every deep situation', async () => {
    const { seen, failure } = simulate(await loadRules(), { commands: 12_000 });
    expect(failure && describeFailure(failure)).toBeUndefined();
    expect(SITUATIONS.filter((situation) => !seen.has(situation))).toEqual([]);
  });

  test.each(Object.keys(MUTANTS).filter((name) => name.startsWith('claim:')))(
    'catches the loss of %s',
    async (name) => {
      const { failure } = simulate(await loadRules(MUTANTS[name]), { commands: 100_000, firstSeed: FIRST_SEEDS[name] });
      expect(failure?.error.broken).toMatch(/^claim is refused/);
    },
  );

  test('catches the loss of the admission test, and prints a short history that fails again', async () => {
    const rules = await loadRules(MUTANTS['admission: the test']);
    const { failure } = simulate(rules, { commands: 100_000 });
    expect(failure.error.broken).toMatch(/is refused when it must be/);
    const printed = describeFailure(shrink(rules, failure));
    expect(printed).toContain(`--seed ${failure.seed}`);
    expect(parseSteps(printed).length).toBeLessThan(failure.steps.length / 2);
    expect(replay(rules, parseSteps(printed)).error.broken).toBe(failure.error.broken);
  });

  test('has no mutant whose text has left the rules', () => {
    const sourceOf = (file) => fs.readFileSync(new URL(`../../src/core/${file}`, import.meta.url), 'utf8');
    const edits = Object.values(MUTANTS).flat();
    expect(edits.filter(([file, before]) => sourceOf(file).split(before).length !== 2)).toEqual([]);
  });
});
