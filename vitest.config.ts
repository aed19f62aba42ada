import { defineConfig } from 'vitest/config';
import { findPostgres } from './test/helpers/programs.ts';

// Not inherited from the root, which would also repeat its global set-up for each project.
const SHARED = {
  env: { OPENAI_AGENTS_DISABLE_TRACING: '1' },
  testTimeout: 120_000,
  hookTimeout: 120_000,
  maxWorkers: 2,
  // Spares optimising the embedded database's start-up code, which runs once.
  execArgv: ['--wasm-tiering-budget=2000000000'],
  expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 25 } },
};

// Without isolation a project's files share their modules, which saves a quarter of the time.
const project = (name, include, provide, isolate) => ({ test: { ...SHARED, name, include, provide, isolate } });
const INTERFACE = ['test/interface/*.test.ts'];
const DOORS = ['test/doors/*.test.ts'];
/** Slow, and about what is built on the interface. They use the embedded database only where there is no other. */
const ON_ONE_DATABASE = ['!test/interface/{openai-agents-graph,stripe,support-agent,ticket-intake}.test.ts'];
const hasPostgres = findPostgres() !== undefined;
const ON_POSTGRES = { door: 'http', database: 'postgres' };
const EMBEDDED = { door: 'http', database: 'embedded' };

export default defineConfig({
  test: {
    globalSetup: ['test/helpers/global-setup.ts'],
    reporters: ['default', './test/helpers/skip-reporter.ts'],
    maxWorkers: SHARED.maxWorkers,
    projects: [
      // One suite for the one interface: in-process and remote, and on both databases.
      project(
        'library',
        [...INTERFACE, ...(hasPostgres ? ON_ONE_DATABASE : [])],
        { door: 'library', database: 'embedded' },
        false,
      ),
      project('postgres', [...INTERFACE, ...DOORS, 'test/{postgres,simulation}/*.test.ts'], ON_POSTGRES, false),
      project('embedded', [...(hasPostgres ? [] : DOORS), 'test/{unit,embedded,browser}/*.test.ts'], EMBEDDED, true),
      project('chaos', ['test/chaos/*.test.ts'], ON_POSTGRES, true),
    ],
  },
});
