// Amounts are integers, held as strings so that records stay JSON. Dollars count in 10^-8.
import type { Quantities, Quantity, Unit } from './values.ts';

export type Amounts = Partial<Record<Unit, string>>;

const USD_DECIMALS = 8;

/** "1.5" with 2 decimals is 150. The text must not have more decimals than that. */
export function scaleDecimal(decimal: string, decimals: number): bigint {
  const [whole, fraction = ''] = decimal.split('.');
  return BigInt(whole + fraction.padEnd(decimals, '0'));
}

export const parseUsd = (dollars: string): bigint => scaleDecimal(dollars, USD_DECIMALS);

export function formatUsd(amount: bigint | string): string {
  const digits = String(amount).padStart(USD_DECIMALS + 1, '0');
  const fraction = digits.slice(-USD_DECIMALS).replace(/0+$/, '');
  return digits.slice(0, -USD_DECIMALS) + (fraction && `.${fraction}`);
}

export const fromQuantity = (quantity: Quantity): bigint =>
  typeof quantity === 'string' ? parseUsd(quantity) : BigInt(quantity);

export const toQuantity = (unit: Unit, amount: bigint | string): Quantity =>
  unit === 'usd' ? formatUsd(amount) : Number(amount);

export const unitsOf = (amounts: Amounts): Unit[] => Object.keys(amounts) as Unit[];

export const amountOf = (amounts: Amounts | undefined, unit: Unit): bigint => BigInt(amounts?.[unit] ?? 0);

export function toQuantities(amounts: Amounts): Quantities {
  const quantities: Quantities = {};
  for (const unit of unitsOf(amounts)) quantities[unit] = toQuantity(unit, amountOf(amounts, unit));
  return quantities;
}

const STATED_UNITS = ['usd', 'tokens', 'credits', 'risk_points'] as const;

/** The amounts that a request or a tool's policy states outright. */
export function statedAmounts(source: Quantities): Amounts {
  const amounts: Amounts = {};
  for (const unit of STATED_UNITS) {
    const quantity = source[unit];
    if (quantity !== undefined) amounts[unit] = String(fromQuantity(quantity));
  }
  return amounts;
}

export function addAmounts(base: Amounts, change: Amounts, times: bigint = 1n): Amounts {
  const sum = { ...base };
  for (const unit of unitsOf(change)) sum[unit] = String(amountOf(base, unit) + times * amountOf(change, unit));
  return sum;
}
