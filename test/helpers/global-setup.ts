import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { migrateDatabase } from '../../src/runtime/open.ts';
import { findChromium, findPostgres, startPostgres } from './programs.ts';

export default async function setup({ provide }) {
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-test-'));
  // Creating an embedded database takes seconds, so tests copy this one.
  await migrateDatabase({ dataDir: path.join(scratch, 'template') });
  const bin = findPostgres();
  const postgres = bin && (await startPostgres(bin));
  provide('scratch', scratch);
  provide('postgresUrl', postgres?.url);
  provide('chromium', findChromium());
  return () => {
    postgres?.stop();
    fs.rmSync(scratch, { recursive: true, force: true });
  };
}
