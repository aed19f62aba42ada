// npm run bench [name] [words]: runs bench/<name>.ts, or else the benchmark of calls.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';

const [first, ...rest] = process.argv.slice(2);
const [name, words] = fs.existsSync(`bench/${first}.ts`) ? [first, rest] : ['calls', process.argv.slice(2)];
process.exitCode = spawnSync('jiti', [`bench/${name}.ts`, ...words], { stdio: 'inherit' }).status ?? 1;
