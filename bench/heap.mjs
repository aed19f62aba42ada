// Loaded into a server under test: on SIGUSR2 it collects garbage, and writes down what is left.
import fs from 'node:fs';

process.on('SIGUSR2', () => {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  fs.writeFileSync(process.env.HEAP_FILE, String(heapUsed + external));
});
