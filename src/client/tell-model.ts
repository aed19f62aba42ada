// What a model is told about a tool call, in words that keep it from doing the wrong thing next.
import type { Action } from '../api/actions.ts';
import type { BursarError, ProblemCode } from '../api/problem.ts';

/** Refusals of the run rather than of one call. They stop the agent instead of reaching the model. */
const STOPS_AGENT: ProblemCode[] = [
  'unavailable',
  'rate_limited',
  'internal',
  'unauthenticated',
  'forbidden',
  'not_found',
  'not_a_member',
  'run_ended',
  'lease_lost',
];

export const stopsAgent = (error: BursarError): boolean => STOPS_AGENT.includes(error.code);

export const INVALID_ARGUMENTS = 'Refused: the arguments are not valid, and nothing was done.';

export function tellRefusal({ code, message }: BursarError): string {
  if (code === 'details_deleted')
    return 'This call was made before, and its answer has since been deleted. Do not repeat it.';
  if (code === 'invalid_request') return `${INVALID_ARGUMENTS} ${message}`;
  return `Refused: ${message} This call did nothing. Do not try it again.`;
}

export const UNKNOWN_OUTCOME =
  'Outcome unknown: this may or may not have happened. Do not repeat it. A person will check.';

export function tellOutcome({ state, result, reason, error, note, details_deleted }: Action): string {
  const cause = reason ?? (error as { reason?: unknown } | null | undefined)?.reason;
  const why = typeof cause === 'string' ? ` ${cause}` : '';
  switch (state) {
    case 'succeeded':
      if (details_deleted && result === undefined)
        return 'Done earlier. Its result has since been deleted. Do not repeat it.';
      return typeof result === 'string' ? result : JSON.stringify(result ?? 'Done.');
    case 'submitted':
      return 'Submitted: the provider accepted it and is still working on it. Do not repeat it.';
    case 'failed':
      return `Failed: it did not go through.${why}`;
    case 'rejected':
      return `Rejected: a person declined this. Do not propose it again.${note ? ` Their note: ${note}` : ''}`;
    case 'expired':
    case 'canceled':
      return `Not done: it was ${state === 'expired' ? 'not approved and run in time' : 'canceled'}, and will not run.${why}`;
    case 'pending':
    case 'approved':
      return `Waiting: it has not run yet. Do not propose it again.${why}`;
    case 'executing':
    case 'unknown':
      return UNKNOWN_OUTCOME;
  }
}

export const EDITED = 'A person changed the arguments of this call.';

/** The model must not go on to tell anyone the figures that it proposed. */
export function withEdit({ edited_from, arguments: args }: Action, told: unknown): unknown {
  if (edited_from === null) return told;
  return JSON.stringify({ notice: EDITED, arguments: args, result: told });
}
