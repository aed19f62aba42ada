// Runs the built command in processes of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { createClient } from '../../src/client/index.ts';
import { scratchFolder } from './databases.ts';
import { ADMIN_TOKEN, SECRET } from './tenants.ts';

const MAIN = path.resolve('dist/cli/main.js');
const running = new Set();

export function spawnBursar(args, { databaseUrl, dataDir, env, cwd = scratchFolder(), main = MAIN } = {}) {
  const child = spawn(process.execPath, [main, ...args], {
    cwd,
    env: {
      PATH: process.env.PATH,
      PORT: '0',
      DATABASE_URL: databaseUrl,
      BURSAR_DATA_DIR: dataDir,
      BURSAR_ADMIN_TOKEN: ADMIN_TOKEN,
      BURSAR_SECRET: SECRET,
      OPENAI_AGENTS_DISABLE_TRACING: '1',
      ...env,
    },
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => child.emit('output', (output += text)));
  }
  const exited = once(child, 'close').then(([code]) => code);
  const started = {
    child,
    exited,
    output: () => output,
    /** Resolves with the match once the process has printed it. */
    async printed(pattern) {
      const died = exited.then(() => 'died');
      while (!pattern.test(output)) {
        const cause = await Promise.race([once(child, 'output'), died]);
        if (cause === 'died' && !pattern.test(output)) throw new Error(`bursar ${args[0]} exited:\n${output}`);
      }
      return pattern.exec(output);
    },
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
  running.add(started);
  void exited.then(() => running.delete(started));
  return started;
}

export async function serve(options, ...flags) {
  const started = spawnBursar(['serve', ...flags], options);
  const [, url] = await started.printed(/listening on (\S+)\n/);
  return { ...started, url, as: (token) => createClient({ url, token }) };
}

/** For `afterEach` or `afterAll`. */
export const stopProcesses = () => Promise.all([...running].map((started) => started.stop('SIGKILL')));
