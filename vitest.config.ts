import { defineConfig } from 'vitest/config';
import { findPostgres } from './test/helpers/programs.ts';

// Without isolation a project's files share their modules, which saves a quarter of the time.
const project = (name, include, provide, isolate) => ({
  extends: true,
  test: { name, include, provide, isolate, globalSetup: [] },
});
const INTERFACE = ['test/interface/**/*.test.ts'];
const DOORS = ['test/doors/**/*.test.ts'];
const ON_POSTGRES = { door: 'http', database: 'postgres' };
const EMBEDDED = { door: 'http', database: 'embedded' };

export default defineConfig({
  test: {
    globalSetup: ['test/helpers/global-setup.ts'],
    reporters: ['default', './test/helpers/skip-reporter.ts'],
    env: { OPENAI_AGENTS_DISABLE_TRACING: '1' },
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
    // Spares optimising the embedded database's start-up code, which runs once.
    execArgv: ['--wasm-tiering-budget=2000000000'],
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 25 } },
    projects: [
      // One suite for the one interface: in-process and remote, and on both databases.
      project('library', INTERFACE, { door: 'library', database: 'embedded' }, false),
      project('postgres', [...INTERFACE, ...DOORS, 'test/{postgres,simulation}/*.test.ts'], ON_POSTGRES, false),
      project('embedded', [...(findPostgres() ? [] : DOORS), 'test/{unit,embedded,browser}/*.test.ts'], EMBEDDED, true),
      project('chaos', ['test/chaos/*.test.ts'], ON_POSTGRES, true),
    ],
  },
});
