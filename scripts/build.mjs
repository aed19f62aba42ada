// Compiles the library and the console into dist/.
import { execSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execSync('tsc', { stdio: 'inherit' });
execSync('vite build console --logLevel warn', { stdio: 'inherit' });
chmodSync('dist/cli/main.js', 0o755);
writeFileSync('dist/.built', '');
