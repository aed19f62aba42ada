import { findChromium, findPgBouncer, findPostgres } from './programs.ts';

/** Says what was skipped and why. With BURSAR_FORBID_SKIPS set, a skip fails the run. */
export default class SkipReporter {
  onTestRunEnd(modules) {
    const skipped = modules.filter((module) => !module.children.allTests('skipped').next().done);
    if (skipped.length === 0) return;
    console.log('Skipped, in whole or in part:');
    for (const { project, relativeModuleId } of skipped) console.log(`  [${project.name}] ${relativeModuleId}`);
    if (!findPostgres()) console.log('PostgreSQL was not found: put pg_config or initdb on PATH.');
    if (!findPgBouncer()) console.log('PgBouncer was not found: put it on PATH.');
    if (!findChromium()) console.log('Chromium was not found: put it on PATH, or set CHROMIUM_PATH.');
    if (process.env.BURSAR_FORBID_SKIPS) process.exitCode = 1;
  }
}
