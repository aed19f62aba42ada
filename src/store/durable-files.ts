// File operations that survive a power cut.
import fs from 'node:fs';
import path from 'node:path';

export function syncPath(target: string): void {
  // Windows cannot open a folder, and journals its entries anyway.
  if (process.platform === 'win32' && fs.statSync(target).isDirectory()) return;
  const descriptor = fs.openSync(target, process.platform === 'win32' ? 'r+' : 'r');
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Has `build` make a file or folder under another name, so that `target` is either whole or absent. */
export async function createOnce(target: string, build: (scratch: string) => void | Promise<void>): Promise<void> {
  if (fs.existsSync(target)) return;
  const scratch = `${target}.new`;
  fs.rmSync(scratch, { recursive: true, force: true });
  await build(scratch);
  const inside = fs.statSync(scratch).isDirectory()
    ? fs.readdirSync(scratch, { recursive: true, encoding: 'utf8' })
    : [];
  for (const name of [...inside, '.']) syncPath(path.join(scratch, name));
  fs.renameSync(scratch, target);
  syncPath(path.dirname(target));
}

/** Leaves `file` either as it was or with all of `text`, readable by its owner alone. */
export function replaceFile(file: string, text: string): void {
  const scratch = `${file}.new`;
  fs.rmSync(scratch, { force: true });
  fs.writeFileSync(scratch, text, { mode: 0o600, flush: true });
  fs.renameSync(scratch, file);
  syncPath(path.dirname(file));
}
