// The commands that back up, restore, move and rekey a database. They load the runtime only when they run.
import fs from 'node:fs';
import path from 'node:path';
import type { Command, Option } from 'commander';
import { secretsFileIn } from '../runtime/data-folder.ts';
import type { KeepingOptions } from '../runtime/safekeeping.ts';
import { syncPath } from '../store/durable-files.ts';
import type { Halted } from '../store/restored.ts';
import { writeWholeFile } from './remote/whole-file.ts';

const OWNER_ONLY = 0o600;

interface Flags {
  config?: string;
  nothingLost?: boolean;
}

/** With flags, it loads the config too. */
async function readOptions(flags?: Flags): Promise<KeepingOptions> {
  const { loadConfig, optionsFrom, readEnvironment } = await import('./settings.ts');
  const environment = readEnvironment();
  return { ...optionsFrom(environment), config: flags && (await loadConfig(flags.config, environment)) };
}

const secretOf = ({ secret, databaseUrl, dataDir }: KeepingOptions): string =>
  secret === undefined && databaseUrl === undefined ? secretsFileIn(dataDir) : 'BURSAR_SECRET';

const describeHalt = (halted: Halted): string =>
  [
    `Tenants frozen: ${halted.tenants}`,
    `Runs canceled: ${halted.runs}`,
    `Actions unknown: ${halted.actions}`,
    `Other holds made unknown: ${halted.reservations}`,
    `Notifications dropped: ${halted.deliveries}`,
    `Sessions and sign-in links revoked: ${halted.credentials}`,
    'Later spend, actions and revocations are lost. Before `bursar tenants unfreeze`, follow "Before you unfreeze" in docs/backup.md.',
  ].join('\n');

async function backup(file: string): Promise<void> {
  const [{ backUp }, options] = [await import('../runtime/safekeeping.ts'), await readOptions()];
  const { schemas } = await backUp(options, (bytes) => writeWholeFile(file, bytes, OWNER_ONLY));
  syncPath(path.dirname(fs.realpathSync(file)));
  console.log(`Wrote ${file}, with the schemas ${schemas.map(({ name }) => name).join(', ')}.`);
  console.log(`A restore also needs ${secretOf(options)}, which is not in it.`);
}

async function restore(file: string, flags: Flags): Promise<void> {
  const keeping = await import('../runtime/safekeeping.ts');
  const { takenAt, rows, halted } = await keeping.restore(await readOptions(flags), file);
  console.log(`Restored ${rows} rows, as of ${takenAt}.\n${describeHalt(halted)}`);
}

async function afterRestore({ nothingLost = false }: Flags): Promise<void> {
  const keeping = await import('../runtime/safekeeping.ts');
  const halted = await keeping.afterRestore(await readOptions(), nothingLost);
  console.log(halted ? describeHalt(halted) : 'This database can start, with its open work. Never start the original.');
}

async function move(flags: Flags): Promise<void> {
  const [{ moveToPostgres }, options] = [await import('../runtime/safekeeping.ts'), await readOptions(flags)];
  console.log(`Moved ${await moveToPostgres(options)} rows to PostgreSQL. The embedded database will not start again.`);
  if (options.secret === undefined || options.adminToken === undefined) {
    console.log(
      `Servers need BURSAR_SECRET and BURSAR_ADMIN_TOKEN. Generated ones are in ${secretsFileIn(options.dataDir)}`,
    );
  }
}

async function rekey(): Promise<void> {
  const [{ changeKey }, options] = [await import('../runtime/safekeeping.ts'), await readOptions()];
  const { keyId, resealed, retiredKeyIds } = await changeKey(options);
  console.log(`Every payload is under the key ${keyId}, from ${secretOf(options)}. Payloads resealed: ${resealed}.`);
  if (retiredKeyIds.length === 0) return;
  console.log(`Retired: ${retiredKeyIds.join(', ')}. Only earlier backups still need the old secret.`);
}

export function addSafekeepingCommands(local: (name: string, summary: string) => Command, config: Option): void {
  local('backup', 'write a snapshot of the database to a file').argument('<file>').action(backup);
  local('restore', 'fill an empty database from a backup, frozen').argument('<file>').addOption(config).action(restore);
  local('after-restore', 'freeze a database that other tools have restored, before any server starts')
    .option('--nothing-lost', 'keep open work: the copy was made after every process had stopped for good')
    .action(afterRestore);
  local('move', 'move the embedded database to DATABASE_URL, with its open work').addOption(config).action(move);
  local('rekey', 'encrypt every payload with a new secret, and retire the old one').action(rekey);
}
