// A reservation, from the server's yes to the report of what was spent.
import type { Bursar, Output, Request } from '../api/operations.ts';
import { BursarError } from '../api/problem.ts';
import { NothingHappened, isUnavailable, notBursars } from './errors.ts';

export type Spending = Omit<Request<'reserve'>, 'idempotency_key'>;
export type Reserved = Output<'reserve'>;
export type Cost = Omit<Request<'settle'>, 'reservation_id' | 'idempotency_key'>;

/** The key is always new: a replayed answer would let two calls share one hold. */
export async function reserve(bursar: Bursar, spending: Spending): Promise<Reserved> {
  const reserved = await bursar.reserve({ ...spending, idempotency_key: crypto.randomUUID() });
  if (reserved?.state === 'reserved') return reserved;
  throw notBursars('reservation');
}

/** What was paid for is not thrown away when its report is lost: the hold stays, and becomes unknown. */
const unlessLost = (error: unknown): void => {
  if (!isUnavailable(error)) throw error;
};

/** Without a cost, or with one that cannot be priced, the amount stays reserved as unknown. */
export async function settle(bursar: Bursar, reservation_id: string, cost: Cost | undefined): Promise<void> {
  if (cost === undefined) return bursar.markUnknown({ reservation_id }).then(() => {}, unlessLost);
  await bursar.settle({ ...cost, reservation_id }).catch(async (error: unknown) => {
    const isUnusable = error instanceof BursarError && ['not_priced', 'invalid_request'].includes(error.code);
    if (!isUnusable) return unlessLost(error);
    await settle(bursar, reservation_id, undefined);
    // Usage is the provider's word. An amount is the caller's own, and so is a mistake in it.
    if (!cost.usage) throw error;
  });
}

/** Never rejects, so that the call's own error is the one that its caller sees. */
export async function abandon(bursar: Bursar, reservation_id: string, isUncharged: boolean): Promise<void> {
  await (isUncharged ? bursar.release : bursar.markUnknown)({ reservation_id }).catch(() => {});
}

/**
 * Reserves, calls `work`, and settles at `cost(result)`, or else at the amounts that were stated. It rejects
 * without calling `work` if Bursar refuses or cannot be reached.
 */
export async function withBudget<Result>(
  bursar: Bursar,
  { cost, ...spending }: Spending & { cost?: (result: NoInfer<Result>) => Cost | undefined },
  work: (reserved: Reserved) => Result | Promise<Result>,
): Promise<Result> {
  const reserved = await reserve(bursar, spending);
  const { usd, tokens, credits, risk_points, model } = spending;
  const stated = model === undefined ? { usd, tokens, credits, risk_points } : undefined;
  let result: Result;
  let actual: Cost | undefined;
  try {
    result = await work(reserved);
    actual = cost ? cost(result) : stated;
  } catch (error) {
    await abandon(bursar, reserved.id, error instanceof NothingHappened);
    throw error;
  }
  await settle(bursar, reserved.id, actual);
  return result;
}
