// Runs the examples in the docs: a js or bash block must print the text block after it.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { STATUS_BY_CODE } from '../../src/api/problem.ts';
import { OPERATION_NAMES } from '../../src/api/routes.ts';
import { useBursar } from '../helpers/bursar.ts';
import { newDatabase, scratchFolder } from '../helpers/databases.ts';
import { ADMIN_TOKEN } from '../helpers/tenants.ts';

const pages = [
  'README.md',
  'examples/README.md',
  ...fs.readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];
const read = (page) => fs.readFileSync(page, 'utf8');

function examples(language) {
  return pages.flatMap((page) => {
    const blocks = [...read(page).matchAll(/^```(\w+)\n([^]*?)^```/gm)];
    return blocks.flatMap(([, found, code], index) =>
      found === language ? { page, code, output: blocks[index + 1]?.[2] } : [],
    );
  });
}

/** A project that has Bursar installed. */
async function newProject() {
  const folder = scratchFolder();
  fs.mkdirSync(path.join(folder, 'node_modules'));
  for (const [name, target] of Object.entries({
    bursar: '.',
    zod: 'node_modules/zod',
    '@openai': 'node_modules/@openai',
  })) {
    fs.symlinkSync(path.resolve(target), path.join(folder, 'node_modules', name));
  }
  fs.renameSync((await newDatabase()).dataDir, path.join(folder, '.bursar'));
  return folder;
}

const run = async (...command) => (await promisify(execFile)(...command)).stdout;

describe('the docs', () => {
  const bursar = useBursar();

  test.each(examples('js'))('a program in $page prints what it says', async ({ code, output }) => {
    expect(await run(process.execPath, ['--input-type=module', '-e', code], { cwd: await newProject() })).toBe(output);
  });

  test.each(examples('bash'))('a script in $page prints what it says', async ({ code, output }) => {
    const env = { PATH: process.env.PATH, BURSAR_URL: bursar.url, BURSAR_ADMIN_TOKEN: ADMIN_TOKEN };
    expect(await run('bash', ['-e', '-c', code], { env })).toBe(output);
  });

  test.each(examples('yaml'))('a policy in $page is accepted', async ({ code }) => {
    expect(await (await bursar.tenant()).putPolicy(parse(code))).toEqual({ version: 3 });
  });

  test('name every call and every error code', () => {
    const names = [...OPERATION_NAMES, ...Object.keys(STATUS_BY_CODE)];
    expect(names.filter((name) => !read('docs/api.md').includes(`\`${name}\``))).toEqual([]);
  });

  test('link only to files that exist', () => {
    const targets = pages.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!https:|#)([^)#]+)/g)].map(([, target]) => path.join(path.dirname(page), target)),
    );
    expect(targets.filter((target) => !fs.existsSync(target))).toEqual([]);
  });
});
