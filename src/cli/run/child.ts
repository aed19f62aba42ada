// Runs a program as if nothing stood between it and the shell.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { isatty } from 'node:tty';

/** An exit code, or the signal that ended the program. */
export type Ending = number | NodeJS.Signals;

const STOPPING: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const PASSED_ON: NodeJS.Signals[] = [...STOPPING, 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];
/** A terminal sends these to the program itself, and many programs take a second one to mean "quit at once". */
const FROM_KEYBOARD: NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];

export class CannotStart extends Error {
  /** As a shell has it. */
  readonly exitCode: 126 | 127;

  constructor(program: string, { code, message }: NodeJS.ErrnoException) {
    super(code === 'ENOENT' ? `${program}: command not found` : `${program} cannot be run: ${code ?? message}`);
    this.exitCode = code === 'ENOENT' ? 127 : 126;
  }
}

export async function runChild(program: string, args: string[], env: NodeJS.ProcessEnv): Promise<Ending | CannotStart> {
  const hasTerminal = [0, 1, 2].some((descriptor) => isatty(descriptor));
  let child: ReturnType<typeof spawn> | undefined;
  for (const signal of PASSED_ON) {
    process.on(signal, () => (hasTerminal && FROM_KEYBOARD.includes(signal) ? undefined : child?.kill(signal)));
  }
  try {
    child = spawn(program, args, { env, stdio: 'inherit' });
    const [code, signal] = (await once(child, 'exit')) as [number, null] | [null, NodeJS.Signals];
    return signal ?? code;
  } catch (error) {
    return new CannotStart(program, error as Error);
  }
}

export const nextSignal = (): Promise<unknown> => Promise.race(STOPPING.map((signal) => once(process, signal)));

export function exitAs(ending: Ending): never {
  if (typeof ending === 'number') process.exit(ending);
  // A shell stops its script only if the command died of the signal. Other signals would dump our core, or be ignored.
  if (STOPPING.includes(ending)) process.removeAllListeners(ending).kill(process.pid, ending);
  process.exit(128 + constants.signals[ending]);
}
