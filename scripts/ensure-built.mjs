// Installs and builds whatever is missing or stale, so that a fresh clone needs only Node.
import { execSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const modifiedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
const isStale = (product, sources) => sources.some((source) => modifiedMs(source) > modifiedMs(product));

if (isStale('node_modules/.package-lock.json', ['package-lock.json'])) {
  // Installing also builds, through `prepare`.
  execSync('npm ci --include=dev --loglevel=error', { stdio: 'inherit' });
}
if (isStale('dist/.built', ['src', 'console'].flatMap(filesIn))) {
  execSync('npm run build', { stdio: 'inherit' });
}
