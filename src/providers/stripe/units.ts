// Bursar counts in ISO 4217 minor units, which is what approvers are shown. Stripe's units differ for a few currencies.
import { type Money, decimalsOf, formatMoney } from '../../format/money.ts';

const ZERO_DECIMAL = 'BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF'.split(' ');
/** Stripe wants their last digit to be 0. */
const THREE_DECIMAL = 'BHD JOD KWD OMR TND'.split(' ');

function stripeDecimalsOf(currency: string): number | undefined {
  if (ZERO_DECIMAL.includes(currency)) return 0;
  if (THREE_DECIMAL.includes(currency)) return 3;
  // This leaves out UGX, which Stripe documents both with two decimals and with none.
  return currency === 'ISK' || decimalsOf(currency) === 2 ? 2 : undefined;
}

/** Undefined unless both units are known and the result is whole. */
function rescale(amount: number, fromDecimals?: number, toDecimals?: number): number | undefined {
  if (fromDecimals === undefined || toDecimals === undefined) return undefined;
  const scaled = (amount * 10 ** toDecimals) / 10 ** fromDecimals;
  return Number.isSafeInteger(scaled) ? scaled : undefined;
}

export const fromStripeAmount = (amount: number, currency: string): number | undefined =>
  rescale(amount, stripeDecimalsOf(currency), decimalsOf(currency));

/** Undefined if Stripe cannot refund exactly this much. */
export function toStripeAmount({ amount_minor, currency }: Money): number | undefined {
  if (THREE_DECIMAL.includes(currency) && amount_minor % 10 !== 0) return undefined;
  return rescale(amount_minor, decimalsOf(currency), stripeDecimalsOf(currency));
}

export const inexact = (money: Money): string => `Stripe cannot be asked for exactly ${formatMoney(money)}.`;
