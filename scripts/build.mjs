// Compiles the library and the console into dist/.
import { execSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'vite';

rmSync('dist', { recursive: true, force: true });
execSync('tsc', { stdio: 'inherit' });
execSync('vite build console --logLevel warn', { stdio: 'inherit' });
// The client as one file, to copy into a Deno, Workers or browser project.
await build({
  logLevel: 'warn',
  build: {
    lib: { entry: 'src/client/index.ts', formats: ['es'], fileName: 'bursar-client' },
    minify: false,
    emptyOutDir: false,
  },
});
chmodSync('dist/cli/main.js', 0o755);
writeFileSync('dist/.built', '');
