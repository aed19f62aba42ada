// Finds and starts the outside programs that some suites need.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';

const onPath = (name) =>
  process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, name))
    .find((file) => fs.existsSync(file));

export const findChromium = () =>
  process.env.CHROMIUM_PATH ?? ['chromium', 'chromium-browser', 'google-chrome'].map(onPath).find(Boolean);

/** The folder with `initdb` and `pg_ctl`. */
export function findPostgres() {
  const configured = onPath('pg_config') && execFileSync('pg_config', ['--bindir'], { encoding: 'utf8' }).trim();
  const found = [configured && path.join(configured, 'initdb'), onPath('initdb')].find(
    (file) => file && fs.existsSync(file),
  );
  return found && path.dirname(fs.realpathSync(found));
}

/** Debian keeps it off most users' PATH. */
export const findPgBouncer = () => onPath('pgbouncer') ?? ['/usr/sbin/pgbouncer'].find((file) => fs.existsSync(file));

export async function freePort() {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

const initdb = (run) => run('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--no-sync');

/** A new cluster on loopback, with default durability unless `settings` say otherwise. `create` makes its data folder. */
export async function startPostgres(bin, settings = '', create = initdb) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-postgres-'));
  const port = await freePort();
  // PostgreSQL refuses to run as root.
  const asPostgres = process.getuid?.() === 0 ? ['runuser', '-u', 'postgres', '--'] : [];
  if (asPostgres.length > 0) execFileSync('chown', ['postgres', folder]);
  const runWith = (execute, program, ...args) => {
    const [command, ...rest] = [...asPostgres, path.join(bin, program), '-D', 'data', ...args];
    return execute(command, rest, { cwd: folder, stdio: 'ignore' });
  };
  const run = (...args) => runWith(execFileSync, ...args);
  await create(run, path.join(folder, 'data'));
  run('pg_ctl', '-l', 'log', '-w', '-o', `-p ${port} -h 127.0.0.1 -k ${folder} -N 300 ${settings}`, 'start');
  return {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    restart: (mode) => runWith(promisify(execFile), 'pg_ctl', '-l', 'log', '-w', '-t', '180', '-m', mode, 'restart'),
    stop() {
      run('pg_ctl', '-m', 'immediate', 'stop');
      fs.rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** A certificate for localhost that no system trusts, as files in `folder`. */
export function makeCertificate(folder) {
  const [keyFile, certFile] = ['key.pem', 'cert.pem'].map((name) => path.join(folder, name));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost';
  const names = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
  execFileSync('openssl', [...request.split(' '), ...names, '-keyout', keyFile, '-out', certFile], { stdio: 'ignore' });
  return { keyFile, certFile };
}

/** PgBouncer in transaction mode on loopback, in front of the cluster at `postgresUrl`. It offers TLS. */
export async function startPgBouncer(program, postgresUrl, { user, serverConnections }) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-pgbouncer-'));
  const port = await freePort();
  const { keyFile, certFile } = makeCertificate(folder);
  const settings = `[databases]
* = host=127.0.0.1 port=${new URL(postgresUrl).port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = ${serverConnections}
client_tls_sslmode = allow
client_tls_key_file = ${keyFile}
client_tls_cert_file = ${certFile}
`;
  fs.writeFileSync(path.join(folder, 'pgbouncer.ini'), settings);
  fs.writeFileSync(path.join(folder, 'users'), `"${user}" ""\n`);
  // PgBouncer refuses to run as root.
  const asPostgres = process.getuid?.() === 0 ? ['-u', 'postgres'] : [];
  if (asPostgres.length > 0) execFileSync('chown', ['-R', 'postgres', folder]);
  const child = spawn(program, [...asPostgres, 'pgbouncer.ini'], { cwd: folder, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  await new Promise((resolve, reject) => {
    child.stderr.on('data', (chunk) => (log += chunk).includes('process up') && resolve());
    child.on('exit', () => reject(new Error(`PgBouncer did not start:\n${log}`)));
  });
  return {
    port,
    certFile,
    log: () => log,
    stop() {
      child.kill('SIGKILL');
      fs.rmSync(folder, { recursive: true, force: true });
    },
  };
}
