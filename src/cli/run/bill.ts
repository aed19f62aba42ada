// Adds up a run's reservations by model.
import { parseUsd } from '../../api/amounts.ts';
import type { Bursar } from '../../api/operations.ts';
import type { Problem } from '../../api/problem.ts';
import { itemsOf } from '../../client/pages.ts';

/** Amounts count in 10^-8 dollars. */
export interface ModelTotal {
  model: string;
  calls: number;
  tokens: number;
  spent: bigint;
  /** Of `calls`, those that the provider may or may not bill, and what is held for them. */
  unknownCalls: number;
  held: bigint;
}

export interface Refusal {
  /** The last of its kind. */
  problem: Problem;
  calls: number;
}

export interface Bill {
  /** Also those that were refused, failed or cost nothing. */
  requests: number;
  models: ModelTotal[];
  refusals: Refusal[];
}

export async function totalsByModel(bursar: Bursar, runId: string): Promise<ModelTotal[]> {
  const totals = new Map<string, ModelTotal>();
  for await (const hold of itemsOf((paging) => bursar.listReservations({ run_id: runId, ...paging }))) {
    if (hold.state === 'released') continue;
    const model = hold.model ?? '';
    const total = totals.get(model) ?? { model, calls: 0, tokens: 0, spent: 0n, unknownCalls: 0, held: 0n };
    totals.set(model, total);
    total.calls++;
    if (hold.state === 'settled') {
      total.tokens += Number(hold.actual?.tokens ?? 0);
      total.spent += parseUsd(hold.usd);
    } else {
      total.unknownCalls++;
      total.held += parseUsd(hold.usd);
    }
  }
  return [...totals.values()].sort((one, other) => Number(other.spent - one.spent));
}
