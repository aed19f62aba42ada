import { BursarError, problem } from '../api/problem.ts';

/**
 * Throw it from wrapped code only when it is certain that nothing was done or charged. Any other error counts as
 * unknown. Its message is shown to the model and to people.
 */
export class NothingHappened extends Error {
  override readonly name = 'NothingHappened';
}

const MAX_WRAPPINGS = 8;

/** Finds Bursar's refusal in an error, however an SDK has wrapped it. */
export function findBursarError(thrown: unknown): BursarError | undefined {
  let found = thrown as { cause?: unknown; error?: unknown; lastError?: unknown } | null | undefined;
  for (let depth = 0; found && depth < MAX_WRAPPINGS; depth += 1) {
    if (found instanceof BursarError) return found;
    found = (found.cause ?? found.error ?? found.lastError) as typeof found;
  }
  return undefined;
}

/** For a 200 from something else at Bursar's address, which must not read as a yes. */
export const notBursars = (request: string): BursarError =>
  new BursarError(problem('unavailable', `The answer to a ${request} was not Bursar's.`));

export const isUnavailable = (error: unknown): boolean => error instanceof BursarError && error.code === 'unavailable';
