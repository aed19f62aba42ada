// How a command that needs no server answers: 0 for good, 1 for a finding, and 2 if it could not look.
import type { Command } from 'commander';
import { EXIT_NO, reportFailure } from '../remote/failure.ts';
import { write } from '../remote/streams.ts';
import { toJsonLine } from '../remote/text.ts';

export interface SharedFlags {
  url?: string;
  tenant?: string;
  json?: boolean;
}

export interface Outcome {
  isGood: boolean;
  value: object;
  /** Printed as it is, so outside text in it must have passed through `inline`. */
  text: string;
}

export const offline = <Flags extends SharedFlags>(run: (flags: Flags, argument: string) => Promise<Outcome>) =>
  async function (this: Command): Promise<void> {
    const flags = this.optsWithGlobals() as Flags;
    try {
      // Ignoring it would let `bursar prune --url …` change another database than the one that was meant.
      if (flags.url !== undefined) throw new Error(`${this.name()} does not take --url. It uses no server.`);
      const { isGood, value, text } = await run(flags, this.args[0] ?? '');
      process.exitCode = isGood ? 0 : EXIT_NO;
      await write(flags.json ? toJsonLine(value) : `${text}\n`);
    } catch (error) {
      reportFailure(error, flags.json === true);
    }
  };
