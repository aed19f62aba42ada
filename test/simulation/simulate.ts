// Runs seeded histories, and turns a failure into a short history that can be replayed.
import { history } from './history.ts';
import { World } from './world.ts';

export const HISTORY_LENGTH = 500;

/** Undefined if every promise was kept. */
function play(world, source, length) {
  const steps = [];
  try {
    for (const step of source) {
      steps.push(step);
      world.apply(step);
      if (steps.length === length) break;
    }
    world.checkAll();
    return undefined;
  } catch (error) {
    return { error, steps };
  }
}

export const replay = (rules, steps) => play(new World(rules), steps);

/** Stops at the first failure. `seen` counts the situations that were reached. */
export function simulate(rules, { commands, firstSeed = 1, seen = new Map() }) {
  for (let done = 0, seed = firstSeed; done < commands; done += HISTORY_LENGTH, seed++) {
    const world = new World(rules, seen);
    const failure = play(world, history(seed, world), Math.min(HISTORY_LENGTH, commands - done));
    if (failure) return { seen, failure: { ...failure, seed, after: done + failure.steps.length } };
  }
  return { seen };
}

const kindOf = ({ error }) => error.broken ?? error.message;

/** Takes out every step that the failure does not need. */
export function shrink(rules, failure) {
  let shortest = failure;
  for (const size of [32, 8, 1, 1]) {
    for (let at = shortest.steps.length - 1 - size; at >= 0; at -= size) {
      const shorter = replay(rules, shortest.steps.toSpliced(at, size));
      if (shorter && kindOf(shorter) === kindOf(failure)) shortest = { ...failure, ...shorter };
    }
  }
  return shortest;
}

export const describeFailure = ({ seed, error, steps }) =>
  [
    `Seed ${seed}: ${error.broken ? error.message : error.stack}`,
    `Run it again with: npm run simulate -- ${HISTORY_LENGTH} --seed ${seed}`,
    'Or save these lines, and use --replay <file>:',
    ...steps.map((step) => JSON.stringify(step)),
  ].join('\n');

export const parseSteps = (printed) =>
  printed.split('\n').flatMap((line) => (line.startsWith('{') ? JSON.parse(line) : []));
