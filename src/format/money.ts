// Money as text, from integers and decimal strings alone.
import type { Quantity } from '../api/values.ts';

// ISO 4217. Intl is no substitute: it gives HUF, IDR and others no decimals.
const CURRENCIES_BY_DECIMALS = {
  0: 'BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF',
  2: `AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BMD BND BOB BOV BRL BSD BTN BWP BYN BZD CAD CDF CHE CHF
      CHW CNY COP COU CRC CUP CVE CZK DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GTQ GYD HKD HNL HTG HUF
      IDR ILS INR IRR JMD KES KGS KHR KPW KYD KZT LAK LBP LKR LRD LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN
      MXV MYR MZN NAD NGN NIO NOK NPR NZD PAB PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR SDG SEK SGD SHP SLE SOS
      SRD SSP STN SVC SYP SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD USN UYU UZS VED VES WST XCD XCG YER ZAR ZMW ZWG`,
  3: 'BHD IQD JOD KWD LYD OMR TND',
  4: 'CLF UYW',
};

const DECIMALS = new Map(
  Object.entries(CURRENCIES_BY_DECIMALS).flatMap(([decimals, codes]) =>
    codes.split(/\s+/).map((code) => [code, Number(decimals)]),
  ),
);

export interface Money {
  amount_minor: number;
  currency: string;
}

export const decimalsOf = (currency: string): number | undefined => DECIMALS.get(currency);

/** Reads an amount such as "12.50". Undefined if the currency is unknown or has no such amount. */
export function toMinorUnits(amount: string, currency: string): number | undefined {
  const [, whole, fraction = ''] = /^(\d{1,11})(?:\.(\d+))?$/.exec(amount) ?? [];
  const decimals = decimalsOf(currency);
  if (whole === undefined || decimals === undefined || fraction.length > decimals) return undefined;
  return Number(whole + fraction.padEnd(decimals, '0'));
}

export const formatCount = (count: number | bigint): string => count.toLocaleString('en-US');

export function formatMoney({ amount_minor, currency }: Money): string {
  const code = currency.replace(/^[a-z]{3}$/i, (letters) => letters.toUpperCase());
  const decimals = DECIMALS.get(code);
  if (decimals === undefined) return `${formatCount(amount_minor)} minor units of ${currency}`;
  const minor = BigInt(Math.abs(amount_minor));
  const scale = 10n ** BigInt(decimals);
  const fraction = decimals === 0 ? '' : `.${String(minor % scale).padStart(decimals, '0')}`;
  return `${amount_minor < 0 ? '-' : ''}${formatCount(minor / scale)}${fraction} ${code}`;
}

/** Keeps every significant decimal, since a model call costs a fraction of a cent. */
export function formatUsd(usd: string): string {
  const [whole = '0', fraction = ''] = usd.split('.');
  return `$${formatCount(BigInt(whole))}.${fraction.replace(/0+$/, '').padEnd(2, '0')}`;
}

export const formatQuantity = (quantity: Quantity): string =>
  typeof quantity === 'string' ? formatUsd(quantity) : formatCount(quantity);
