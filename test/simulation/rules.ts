// Loads src/core as one module, with any changes made to its text on the way.
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import vm from 'node:vm';
import { rolldown } from 'rolldown';

const CORE = fileURLToPath(new URL('../../src/core', import.meta.url));
const EXPORTED = ['decide.ts', 'identity.ts', 'receipts.ts', 'refusal.ts'];

/** Each edit is a file, a text that occurs in it exactly once, and what replaces that text. */
export async function loadRules(edits = []) {
  const unapplied = new Set(edits);
  const plugin = {
    name: 'edits',
    resolveId: (id) => (id === 'rules' ? id : null),
    load: (id) =>
      id === 'rules'
        ? EXPORTED.map((file) => `export * from ${JSON.stringify(path.join(CORE, file))};`).join('')
        : null,
    transform: (source, id) =>
      edits.reduce((text, edit) => {
        const [file, before, after] = edit;
        const parts = id === path.join(CORE, file) ? text.split(before) : [];
        return parts.length === 2 && unapplied.delete(edit) ? parts.join(after) : text;
      }, source),
  };
  const external = (id) => id !== 'rules' && !id.startsWith('.') && !path.isAbsolute(id);
  const bundle = await rolldown({ input: 'rules', platform: 'node', external, plugins: [plugin] });
  const { output } = await bundle.generate({ format: 'cjs', strict: true }).finally(() => bundle.close());
  if (unapplied.size > 0) throw new Error(`These do not match exactly once: ${JSON.stringify([...unapplied])}`);
  const exports = {};
  vm.compileFunction(output[0].code, ['exports', 'require'], { filename: 'rules' })(
    exports,
    createRequire(import.meta.url),
  );
  return exports;
}
