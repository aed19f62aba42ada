import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';

// Loads the built client where the language is all there is: no process, fetch, crypto or timers, and no eval.
const LOAD = `
  import fs from 'node:fs';
  import path from 'node:path';
  import vm from 'node:vm';

  const context = vm.createContext({}, { codeGeneration: { strings: false, wasm: false } });
  vm.runInContext('delete Math.random', context);
  const modules = new Map();
  function load(identifier) {
    const source = fs.readFileSync(identifier, 'utf8');
    if (/\\b(import|require|eval)\\(|\\b(Buffer|process)\\./.test(source)) throw new Error(identifier + ' needs Node');
    if (!modules.has(identifier)) modules.set(identifier, new vm.SourceTextModule(source, { context, identifier }));
    return modules.get(identifier);
  }
  const entry = load(path.normalize(process.argv[1]));
  await entry.link((name, { identifier }) => {
    if (!name.startsWith('.')) throw new Error(identifier + ' imports ' + name);
    return load(path.join(path.dirname(identifier), name));
  });
  await entry.evaluate();
  // An app makes these at load too.
  const { createClient, decisionHandler } = entry.namespace;
  const bursar = createClient({ url: 'http://127.0.0.1:8787', token: 'unused' });
  console.log(typeof decisionHandler({ bursar, secret: 'whsec_' + 'A'.repeat(32) }));
`;

const load = (file) =>
  execFileSync(process.execPath, ['--experimental-vm-modules', '--input-type=module', '-e', LOAD, file], {
    encoding: 'utf8',
    stdio: 'pipe',
  });

test('the built client imports nothing from outside, and does no I/O, timing or randomness at load', () => {
  expect(load('dist/client/index.js')).toBe('function\n');
  expect(() => load('dist/api/values.js')).toThrow('values.js imports zod');
});
