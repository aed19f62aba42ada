// How long things are kept.
import { DAY_MS } from './time.ts';

export const DEFAULT_RETENTION_DAYS = 90;
export const MAX_RETENTION_DAYS = 36_500;

/** How long a late bill, a reversal, or a repeat of a call that belongs to no run, is sure to find its record. */
export const LATE_WINDOW_MS = 60 * DAY_MS;

export function checkDays(name: string, days: number): number {
  if (Number.isInteger(days) && days >= 1 && days <= MAX_RETENTION_DAYS) return days;
  throw new Error(`${name} must be a whole number of days from 1 to ${MAX_RETENTION_DAYS}.`);
}
