// For the tests of backups and keys, which need both kinds of database at once.
import fs from 'node:fs';
import path from 'node:path';
import { inject, onTestFinished } from 'vitest';
import { openDatabase } from '../../src/runtime/open.ts';
import { withDump } from '../../src/store/backup/dump.ts';
import { startBursar } from './bursar.ts';
import { scratchFolder } from './databases.ts';
import { spawnBursar } from './processes.ts';

export async function onDatabase(options, work) {
  const database = await openDatabase(options);
  return work(database).finally(() => database.close());
}

export const query = (options, statement) =>
  onDatabase(options, (database) => database.connect((sql) => sql(statement)));

export function newEmbedded() {
  const dataDir = scratchFolder();
  fs.cpSync(path.join(inject('scratch'), 'template'), dataDir, { recursive: true });
  return { dataDir };
}

/** Emptying the template is much quicker than creating a database. */
export async function emptied(options) {
  await query(options, 'drop schema if exists bursar, bursar_jobs cascade');
  return options;
}

/** A Bursar that closes with the test, if not before. */
export async function start(options) {
  const bursar = await startBursar(options);
  onTestFinished(() => bursar.close());
  return bursar;
}

/** A tenant's keys, on another Bursar. */
export const keysOn = (bursar, { tokens }) =>
  Object.fromEntries(Object.entries(tokens).map(([holder, token]) => [holder, bursar.as(token)]));

export async function command(args, options) {
  const started = spawnBursar(args, options);
  return { code: await started.exited, output: started.output() };
}

/** Every line of a dump, in an order that does not depend on where rows lie. */
export const contentsOf = (options) =>
  onDatabase(options, (database) =>
    withDump(database, async ({ lines }) => {
      const all = [];
      for await (const group of lines) all.push(...group);
      // The one row of bursar.home differs in every copy.
      return all.filter((line) => !/^\["\d+"\]$/.test(line)).sort((a, b) => (a < b ? -1 : 1));
    }),
  );
