// Runs the slices of a long simulation that main.ts hands it.
import { loadRules } from './rules.ts';
import { describeFailure, shrink, simulate } from './simulate.ts';

const rules = await loadRules();
process.on('message', ({ firstSeed, commands }) => {
  const { seen, failure } = simulate(rules, { firstSeed, commands });
  process.send({ seen: [...seen], failure: failure && describeFailure(shrink(rules, failure)) });
});
process.send({});
