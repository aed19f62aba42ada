// Amounts of a budget's unit. Dollars are decimal strings, and every other unit a whole number.
import type { Unit } from '../../api/client.ts';
import type { Quantity } from '../../../../src/api/values.ts';
import { fromQuantity, toQuantity } from '../../../../src/api/amounts.ts';
import { formatCount, formatQuantity } from '../../../../src/format/money.ts';
import { badInput, textIn } from './inputs.tsx';

const CENT = 1_000_000n;

export const UNIT_NAMES: Record<Unit, string> = {
  usd: 'Dollars',
  tokens: 'Tokens',
  credits: 'Credits',
  risk_points: 'Risk points',
  model_calls: 'Model calls',
  tool_calls: 'Tool calls',
};

export const sum = (quantities: Quantity[]): bigint =>
  quantities.reduce((total, next) => total + fromQuantity(next), 0n);

export const formatAmount = (unit: Unit, amount: bigint): string =>
  unit === 'usd' ? formatQuantity(toQuantity(unit, amount)) : formatCount(amount);

/** For reports: to the nearest cent from a dollar up. Below that, the small digits are the story. */
export const formatSpend = (microcents: bigint): string =>
  formatAmount('usd', microcents < 100n * CENT ? microcents : ((microcents + CENT / 2n) / CENT) * CENT);

export const formatWithUnit = (unit: Unit, amount: bigint): string =>
  unit === 'usd' ? formatAmount(unit, amount) : `${formatCount(amount)} ${UNIT_NAMES[unit].toLowerCase()}`;

/** Only for sizing a bar. */
export const barPercent = (part: bigint, whole: bigint): number =>
  part === 0n ? 0 : part >= whole ? 100 : Math.max(0.5, Number((part * 1000n) / whole) / 10);

export const counted = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** A comma is refused, since it marks thousands in some countries and cents in others. */
export function quantityIn(form: FormData, name: string, unit: Unit): Quantity {
  const typed = textIn(form, name);
  if (unit === 'usd' && /^\d{1,12}(\.\d{1,8})?$/.test(typed)) return typed;
  if (unit !== 'usd' && /^\d+$/.test(typed) && Number.isSafeInteger(Number(typed))) return Number(typed);
  const expected = unit === 'usd' ? 'dollars, such as 1500 or 0.25' : 'a whole number, such as 1500';
  throw badInput(`The ${name} must be ${expected}, with no commas or signs.`);
}
