import fs from 'node:fs';
import path from 'node:path';
import { afterEach, describe, expect, test } from 'vitest';
import { newDatabase, scratchFolder } from '../helpers/databases.ts';
import { serve, spawnBursar, stopProcesses } from '../helpers/processes.ts';

const POLICY = 'bursar.policy.yaml';

/** A new user's folder: Bursar is installed, and no credential is set. */
function newProject() {
  const cwd = scratchFolder();
  const at = (name) => path.join(cwd, name);
  fs.mkdirSync(at('node_modules'));
  fs.symlinkSync(path.resolve('.'), at('node_modules/bursar'));
  const options = { cwd, env: { BURSAR_ADMIN_TOKEN: '', BURSAR_SECRET: '' } };
  const start = (args, env) => spawnBursar(args, { cwd, env: { ...options.env, ...env } });
  const read = (name) => fs.readFileSync(at(name), 'utf8');
  return {
    at,
    read,
    start,
    run: async (args, env) => outcome(start(args, env)),
    serve: () => serve(options),
    editPolicy: (from, to) => fs.writeFileSync(at(POLICY), read(POLICY).replace(from, to)),
  };
}

const outcome = async ({ exited, output }) => [await exited, output()];
const saying = (status, text) => [status, expect.stringContaining(text)];

describe('bursar init', () => {
  afterEach(stopProcesses);

  test('keeps the files that exist', async () => {
    const { at, read, run } = newProject();
    const own = { 'bursar.config.js': 'mine', [POLICY]: 'mine too', '.gitignore': 'dist' };
    for (const [name, text] of Object.entries(own)) fs.writeFileSync(at(name), text);
    await run(['init']);
    expect(await run(['init'])).toEqual(saying(0, 'Kept bursar.config.js'));
    expect(Object.keys(own).map(read)).toEqual(['mine', 'mine too', 'dist\n.bursar/\n']);
    expect(fs.existsSync(at('bursar.config.ts'))).toBe(false);
  });

  test('leads to an approval in three commands, and to a policy that follows its file', async () => {
    const project = newProject();
    await project.run(['init']);
    fs.renameSync((await newDatabase()).dataDir, project.at('.bursar'));
    const server = await project.serve();
    const [, link, key, tool, json] = await server.printed(/sign-in#(\S+)[^]*BURSAR_TOKEN=(\S+) .* call (\S+) '(.*)'/);
    const env = { BURSAR_URL: server.url, BURSAR_TOKEN: key };
    const call = project.start(['call', tool, json], env);
    await call.printed(/waits for approval by the role "finance"/);

    const approver = server.as((await server.as(link).signIn()).token);
    const [{ id, hash, summary }] = (await approver.listActions({ state: 'pending' })).items;
    expect(summary).toBe('Refund 500 cents of order o_1');
    await approver.decide({ action_id: id, hash, decision: 'approve' });
    expect(await outcome(call)).toEqual(saying(0, '"refunded_cents":500'));
    expect(await project.run(['call', tool, '{"order_id":"o_2","cents":5001}'], env)).toEqual(saying(2, '5000'));
    expect(await project.run(['call', tool, '{cents}'], env)).toEqual(saying(2, 'must be JSON'));

    // The embedded database's admin token serves, and a restart does not undo the change.
    fs.writeFileSync(project.at('other.yaml'), 'limits: { usd: "9" }');
    const applied = await project.run(['policy', 'apply', 'other.yaml'], { BURSAR_URL: server.url });
    expect(applied).toEqual(saying(0, 'Applied as version 3'));
    await server.stop();
    const again = await project.serve();
    await again.printed(/is kept[^]*keys create service/);
    expect(again.output()).not.toMatch(/sign-in#|BURSAR_TOKEN/);
    await again.stop();

    project.editPolicy('maximum: 5000', 'maximum: lots');
    expect(await project.run(['serve'])).toEqual(saying(1, `${POLICY}:17: tools.refund_order.schema`));
    project.editPolicy('lots', '100');
    await (await project.serve()).printed(/Applied .* as version 4/);
  });

  test('serve names the line of a mistake in the policy', async () => {
    const project = newProject();
    await project.run(['init']);
    project.editPolicy('decision: allow', 'decision: alow');
    expect(await project.run(['serve'])).toEqual(saying(1, `bursar: ${POLICY}:13: tools.look_up_order.decision`));
    expect(fs.existsSync(project.at('.bursar'))).toBe(false);
  });
});
