// Idempotency: a repeated request gets its first answer again.
import type { ProblemFacts } from '../api/problem.ts';
import type { JsonObject } from '../api/values.ts';
import type { Draft } from './draft.ts';
import { digest, sha256 } from './hashing.ts';
import { type Principal, actorName } from './identity.ts';
import type { Answer, ReceiptRecord, Table } from './records.ts';
import { type Refusable, Refusal, isRefusal, refuse } from './refusal.ts';

export interface Receipt {
  id: string;
  fingerprint: string;
}

/** A key is scoped to its route: the operation, and the values in its path. */
export const receiptId = (route: string[], key: string): string => sha256(JSON.stringify([...route, key])).slice(0, 32);

export const receiptFor = (route: string[], key: string, request: object): Receipt => ({
  id: receiptId(route, key),
  fingerprint: digest(request).slice(0, 32),
});

const isBackend = ({ kind }: Principal): boolean => kind === 'service' || kind === 'platform';

// Callers see different things, so an answer is replayed only to its like. Service keys are alike, and can rotate.
function fingerprintFor({ fingerprint }: Receipt, principal: Principal): string {
  return isBackend(principal) ? fingerprint : `${fingerprint} ${actorName(principal)}`;
}

const payloadId = ({ id, owner_id }: ReceiptRecord): string =>
  owner_id === null ? `receipt/${id}` : `${owner_id}/receipt/${id}`;

function ownershipOf(draft: Draft): Pick<ReceiptRecord, 'owner_id' | 'is_lasting'> {
  const changed = (table: Table): string | undefined => draft.changes.get(table)?.keys().next().value;
  const { action_id, run_id } = draft.subject;
  // Every other command on a run has looked it up, which makes it the subject.
  const startedId = run_id ? undefined : changed('runs');
  const owner_id = action_id ?? changed('actions') ?? changed('reservations') ?? run_id ?? startedId ?? null;
  return { owner_id, is_lasting: startedId !== undefined };
}

const ANSWER_DELETED =
  'This idempotency_key was already used, so nothing was done again. Its first answer was private, and has been deleted.';

/** Undefined when the request is new. */
export function firstAnswer(
  draft: Draft,
  receipt: Receipt,
  principal: Principal,
  pointTo?: (first: unknown) => ProblemFacts,
): Refusable<unknown> {
  const kept = draft.find('receipts', receipt.id);
  if (!kept) return undefined;
  const answer = kept.answer ?? (draft.find('payloads', payloadId(kept))?.value as (JsonObject & Answer) | undefined);
  if (!answer) return refuse('details_deleted', ANSWER_DELETED);
  if (kept.fingerprint !== fingerprintFor(receipt, principal)) {
    const facts = isBackend(principal) && 'result' in answer ? pointTo?.(answer.result) : undefined;
    return refuse('idempotency_mismatch', 'This idempotency_key was already used with a different request.', facts);
  }
  return 'problem' in answer ? new Refusal(answer.problem, null) : answer.result;
}

/** Denials by budget or policy are answers too. A mistake or a wrong state leaves the key unused. */
export function keepAnswer(
  draft: Draft,
  receipt: Receipt,
  principal: Principal,
  result: unknown,
  secret: boolean,
): void {
  if (isRefusal(result) && result.problem.status !== 402 && result.problem.status !== 403) return;
  const answer: Answer = isRefusal(result) ? { problem: result.problem } : { result };
  const kept = draft.put('receipts', {
    tenant_id: draft.tenantId,
    id: receipt.id,
    fingerprint: fingerprintFor(receipt, principal),
    answer: secret ? null : answer,
    ...ownershipOf(draft),
    created_at_ms: draft.nowMs,
  });
  if (secret) draft.putPayload(payloadId(kept), answer);
}
