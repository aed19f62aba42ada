// How a remote command ends when it does not succeed.
import { BursarError, type Problem, problem } from '../../api/problem.ts';
import { warn } from './streams.ts';
import { inline, toJsonLine } from './text.ts';

/** The policy differs, the person said no, or a call did not succeed. As with diff(1), a script can tell this from a failure. */
export const EXIT_NO = 1;
export const EXIT_FAILED = 2;

const problemOf = (error: unknown): Problem =>
  error instanceof BursarError ? error.problem : problem('invalid_request', (error as Error).message);

export function reportFailure(error: unknown, wantsJson: boolean): void {
  const refused = problemOf(error);
  const lines = error instanceof AggregateError ? (error.errors as string[]) : [refused.detail];
  warn(wantsJson ? toJsonLine(refused) : lines.map((line) => `bursar: ${inline(line)}\n`).join(''));
  process.exitCode = EXIT_FAILED;
}
