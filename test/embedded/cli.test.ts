import { afterEach, describe, expect, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { newDatabase } from '../helpers/databases.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';
import { freePort } from '../helpers/programs.ts';

describe('the bursar command', () => {
  afterEach(stopProcesses);

  test('serve is ready, names a taken port, and stops cleanly', async () => {
    const server = await serve(await newDatabase());
    expect((await fetch(`${server.url}/readyz`)).status).toBe(200);
    const rival = spawnBursar(['serve'], { ...(await newDatabase()), env: { PORT: new URL(server.url).port } });
    expect([await rival.exited, rival.output()]).toEqual([1, expect.stringContaining('is in use. Set PORT')]);
    expect(await server.stop()).toBe(0);
  });

  const closedPort = async () => ({ DATABASE_URL: `postgres://user:hunter2@127.0.0.1:${await freePort()}/none` });
  test.each([
    [['serve'], () => ({ PORT: 'eighty' }), 'PORT: must be a whole number'],
    [['serve'], () => ({ BURSAR_ADMIN_TOKEN: 'short' }), 'BURSAR_ADMIN_TOKEN must have at least 32 characters'],
    [
      ['serve'],
      () => ({ DATABASE_URL: 'mysql://user:hunter2@127.0.0.1' }),
      'DATABASE_URL: must start with postgres://',
    ],
    [['serve'], async () => ({ ...(await closedPort()), BURSAR_SECRET: '' }), 'BURSAR_SECRET is required'],
    [['migrate'], closedPort, 'PostgreSQL is unavailable'],
    [['worker'], () => ({}), 'needs DATABASE_URL'],
    [['serve', '--config', 'absent.ts'], () => ({}), 'absent.ts does not exist'],
    [['demo'], () => ({ BURSAR_SUPPORT_MODEL: 'gpt-4o-mini' }), 'needs BURSAR_OPENAI_KEY'],
  ])('%j says what is wrong with its settings (%#)', async (args, env, message) => {
    const started = spawnBursar(args, { env: await Promise.resolve(env()) });
    expect([await started.exited, started.output()]).toEqual([1, expect.stringContaining(message)]);
    expect(started.output()).not.toContain('hunter2');
  });

  test('the demo starts again on its own data, with new links and no new runs', async () => {
    const database = await newDatabase();
    const runsOfAcme = async () => {
      const demo = spawnBursar(['demo'], database);
      const [, url, token] = await demo.printed(/acme: (\S+)\/console\/sign-in#(\S+)[^]*Ctrl-C/);
      const session = await createClient({ url, token }).signIn();
      const { items } = await createClient({ url, token: session.token }).listRuns();
      expect(await demo.stop('SIGINT')).toBe(0);
      return items
        .filter(({ parent_id }) => parent_id === null)
        .map(({ labels, status }) => `${labels.ticket} ${status}`)
        .reverse();
    };
    const expected = ['T-1001 suspended', 'T-1002 succeeded', 'T-1003 succeeded', 'T-1004 failed', 'T-1005 suspended'];
    expect([await runsOfAcme(), await runsOfAcme()]).toEqual([expected, expected]);
  });
});
