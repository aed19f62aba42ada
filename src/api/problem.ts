// RFC 9457 problems. The client shares this file, so it imports nothing.

export const STATUS_BY_CODE = {
  invalid_request: 400,
  unit_mismatch: 400,
  unauthenticated: 401,
  budget_exceeded: 402,
  forbidden: 403,
  frozen: 403,
  capped: 403,
  not_a_member: 403,
  limit_not_allowed: 403,
  tool_not_allowed: 403,
  not_priced: 403,
  ineligible: 403,
  self_approval: 403,
  approval_required: 403,
  approver_revoked: 403,
  not_found: 404,
  already_exists: 409,
  idempotency_mismatch: 409,
  wrong_state: 409,
  run_ended: 409,
  lease_lost: 409,
  hash_mismatch: 409,
  tool_changed: 409,
  stage_mismatch: 409,
  stale_attempt: 409,
  duplicate_action: 409,
  already_rejected: 409,
  limit_reached: 409,
  hold_expired: 410,
  details_deleted: 410,
  too_large: 413,
  unsupported_media_type: 415,
  rate_limited: 429,
  internal: 500,
  unavailable: 503,
} as const;

export type ProblemCode = keyof typeof STATUS_BY_CODE;

export interface FieldError {
  field: string;
  message: string;
}

/** What a problem may add to its code, so that a program need not read the sentence. */
export interface ProblemFacts {
  errors?: FieldError[];
  budget?: string;
  unit?: string;
  limit?: string | number;
  remaining?: string | number;
  requested?: string | number;
  /** By how much what is settled has passed the limit. */
  debt?: string | number;
  resets_at?: string | null;
  run_id?: string;
  action_id?: string;
  state?: string;
  scope?: string;
  requested_unit?: string;
  expected_units?: string[];
}

export interface Problem extends ProblemFacts {
  type: string;
  title: string;
  status: number;
  code: ProblemCode;
  detail: string;
}

export function problem(code: ProblemCode, detail: string, facts?: ProblemFacts): Problem {
  const title = code.charAt(0).toUpperCase() + code.slice(1).replaceAll('_', ' ');
  return { type: `urn:bursar:problem:${code}`, title, status: STATUS_BY_CODE[code], code, detail, ...facts };
}

/** A call that Bursar refused or could not answer. Only `unavailable` and `rate_limited` are worth repeating unchanged. */
export class BursarError extends Error {
  override readonly name = 'BursarError';
  readonly code: ProblemCode;
  readonly status: number;
  readonly problem: Problem;

  constructor(refused: Problem, options?: ErrorOptions) {
    super(refused.detail, options);
    this.code = refused.code;
    this.status = refused.status;
    this.problem = refused;
  }
}
