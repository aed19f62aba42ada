// Finds and starts the outside programs that some suites need.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';

const onPath = (name) =>
  process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, name))
    .find((file) => fs.existsSync(file));

export const findChromium = () =>
  process.env.CHROMIUM_PATH ?? ['chromium', 'chromium-browser', 'google-chrome'].map(onPath).find(Boolean);

/** The folder with `initdb` and `pg_ctl`. */
export function findPostgres() {
  const configured = onPath('pg_config') && execFileSync('pg_config', ['--bindir'], { encoding: 'utf8' }).trim();
  const initdb = [configured && path.join(configured, 'initdb'), onPath('initdb')].find(
    (file) => file && fs.existsSync(file),
  );
  return initdb && path.dirname(fs.realpathSync(initdb));
}

export async function freePort() {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/** A new cluster on loopback, with default durability. */
export async function startPostgres(bin) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-postgres-'));
  const port = await freePort();
  // PostgreSQL refuses to run as root.
  const asPostgres = process.getuid?.() === 0 ? ['runuser', '-u', 'postgres', '--'] : [];
  if (asPostgres.length > 0) execFileSync('chown', ['postgres', folder]);
  const run = (program, ...args) => {
    const [command, ...rest] = [...asPostgres, path.join(bin, program), '-D', 'data', ...args];
    execFileSync(command, rest, { cwd: folder, stdio: 'ignore' });
  };
  run('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--no-sync');
  run('pg_ctl', '-l', 'log', '-w', '-o', `-p ${port} -h 127.0.0.1 -k ${folder} -N 300`, 'start');
  return {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    stop() {
      run('pg_ctl', '-m', 'immediate', 'stop');
      fs.rmSync(folder, { recursive: true, force: true });
    },
  };
}
