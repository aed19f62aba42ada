// Reservations, caps and balances as the Cycles protocol shows them.
import type { Caps } from '../../api/caps.ts';
import { type Amount, CYCLES_UNITS, type CyclesUnit, SCOPE_LEVELS } from '../../api/cycles.ts';
import type { Problem } from '../../api/problem.ts';
import type { Labels } from '../../api/values.ts';
import { type Amounts, amountOf } from '../../api/amounts.ts';
import type { Allowance } from '../budgets.ts';
import type { Draft } from '../draft.ts';
import type { CyclesTerms, ReservationRecord } from '../records.ts';
import { type Refusable, type Refusal, notFound, refuse } from '../refusal.ts';
import { scopePaths } from './scopes.ts';

export type CyclesHold = ReservationRecord & { cycles: CyclesTerms };
export type CyclesStatus = 'ACTIVE' | 'COMMITTED' | 'RELEASED' | 'EXPIRED';
export type MetadataPart = 'metadata' | 'committed_metadata';

export const METADATA_PARTS: MetadataPart[] = ['metadata', 'committed_metadata'];

export const metadataId = (reservationId: string, part: MetadataPart): string => `${reservationId}/${part}`;

export const expired = (): Refusal => refuse('hold_expired', 'The reservation has expired.');

export function findHold(draft: Draft, id: string): Refusable<CyclesHold> {
  const reservation = draft.find('reservations', id);
  return reservation?.cycles ? (reservation as CyclesHold) : notFound('reservation');
}

export function statusOf({ state, due_at_ms, finalized_at_ms }: ReservationRecord, nowMs: number): CyclesStatus {
  if (state === 'settled') return 'COMMITTED';
  if (finalized_at_ms !== null) return 'RELEASED';
  return due_at_ms !== null && nowMs < due_at_ms ? 'ACTIVE' : 'EXPIRED';
}

export const amountIn = (unit: CyclesUnit, amounts: Amounts): Amount => ({
  unit,
  amount: Number(amounts[CYCLES_UNITS[unit]] ?? 0),
});

export function holdView(draft: Draft, hold: CyclesHold, parts: MetadataPart[]): object {
  const { idempotency_key, subject, action, unit, expires_at_ms } = hold.cycles;
  const affected_scopes = scopePaths(subject);
  const metadata = parts.map((part) => [part, draft.find('payloads', metadataId(hold.id, part))?.value.metadata]);
  return {
    reservation_id: hold.id,
    status: statusOf(hold, draft.nowMs),
    idempotency_key,
    subject,
    action,
    reserved: amountIn(unit, hold.estimate),
    committed: hold.actual ? amountIn(unit, hold.actual) : undefined,
    created_at_ms: hold.created_at_ms,
    expires_at_ms,
    finalized_at_ms: hold.finalized_at_ms ?? undefined,
    scope_path: affected_scopes.at(-1),
    affected_scopes,
    ...Object.fromEntries(metadata),
  };
}

/** The protocol reads an empty list as no restriction, so "no tools" needs a name that no tool has. */
const NO_TOOLS = ['(none)'];

export const capsView = (caps: Caps): object => ({
  max_tokens: caps.max_output_tokens,
  max_steps_remaining: caps.max_steps_remaining,
  tool_allowlist: caps.tools?.length === 0 ? NO_TOOLS : caps.tools,
  tool_denylist: caps.deny_tools,
});

/** Undefined for a problem that is not about the state of a budget. */
export function denialCode({ code, debt }: Problem): string | undefined {
  if (code === 'frozen') return 'BUDGET_FROZEN';
  if (code !== 'budget_exceeded') return undefined;
  return debt === undefined ? 'BUDGET_EXCEEDED' : 'DEBT_OUTSTANDING';
}

/** Amounts are bigints, since a limit may be more than a number holds exactly. */
export function balanceView(draft: Draft, allowance: Allowance, labels: Labels, unit: CyclesUnit): object {
  const balance = draft.find('balances', allowance.balanceId);
  const [settled, reserved] = [amountOf(balance?.settled, allowance.unit), amountOf(balance?.reserved, allowance.unit)];
  const { limit } = allowance;
  const debt = settled > limit ? settled - limit : 0n;
  const scoped: Labels = { ...labels, tenant: draft.tenantId };
  const names = [...new Set([...SCOPE_LEVELS, ...Object.keys(labels)])].filter((name) => scoped[name] !== undefined);
  const steps = names.map((name) => `${name}:${scoped[name]}`);
  const amounts = { remaining: limit - settled - reserved, reserved, spent: settled - debt, debt, allocated: limit };
  return {
    scope: steps.at(-1),
    scope_path: steps.join('/'),
    ...Object.fromEntries(Object.entries(amounts).map(([name, amount]) => [name, { unit, amount }])),
  };
}
