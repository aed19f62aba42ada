import { type FieldError, type Problem, type ProblemCode, type ProblemFacts, problem } from '../api/problem.ts';
import type { JsonObject } from '../api/values.ts';

/** A named "no". It is a value, because a denial is an ordinary result. */
export class Refusal {
  readonly problem: Problem;
  /** What the denial's event may record. Null for a mistake in the request, which leaves no event. */
  readonly evidence: JsonObject | null;

  constructor(refused: Problem, evidence: JsonObject | null) {
    this.problem = refused;
    this.evidence = evidence;
  }
}

export type Refusable<Value> = Value | Refusal;

export const isRefusal = (value: unknown): value is Refusal => value instanceof Refusal;

/** `detail` and `facts` go into the event log, so they must hold nothing private. */
export function refuse(code: ProblemCode, detail: string, facts?: Omit<ProblemFacts, 'errors'>): Refusal {
  return new Refusal(problem(code, detail, facts), { ...facts, reason: detail });
}

export const notFound = (what: string): Refusal => refuse('not_found', `No such ${what}.`);

const MAX_FIELD_ERRORS = 10;

export function invalidFields(errors: FieldError[], evidence: JsonObject | null = null): Refusal {
  const shown = errors.slice(0, MAX_FIELD_ERRORS);
  const detail = shown.map(({ field, message }) => `${field}: ${message}`).join('; ');
  return new Refusal(problem('invalid_request', detail, { errors: shown }), evidence);
}

export const invalid = (field: string, message: string): Refusal => invalidFields([{ field, message }]);
