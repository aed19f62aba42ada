// How a remote command ends when it does not succeed.
import { BursarError, type Problem, problem } from '../../api/problem.ts';
import { warn } from './streams.ts';
import { inline, toJsonLine } from './text.ts';

/** The policy differs, or the person said no. As with diff(1), a script can tell this from a failure. */
export const EXIT_NO = 1;
export const EXIT_FAILED = 2;

function problemOf(error: unknown): Problem {
  if (!(error instanceof BursarError)) return problem('invalid_request', (error as Error).message);
  if (error.cause === undefined) return error.problem;
  // The client's own advice is about idempotency keys, which these commands do not take.
  const advice = 'Check that it is running there. If this was a change, see whether it was made before you repeat it.';
  return { ...error.problem, detail: error.message.replace(/Repeat the call .*/, advice) };
}

export function reportFailure(error: unknown, wantsJson: boolean): void {
  const refused = problemOf(error);
  const lines = error instanceof AggregateError ? (error.errors as string[]) : [refused.detail];
  warn(wantsJson ? toJsonLine(refused) : lines.map((line) => `bursar: ${inline(line)}\n`).join(''));
  process.exitCode = EXIT_FAILED;
}
