import { DateTime } from 'luxon';
import type { Window } from '../api/budgets.ts';

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

export const toTimestamp = (atMs: number): string => new Date(atMs).toISOString();

export const toOptionalTimestamp = (atMs: number | null): string | null => (atMs === null ? null : toTimestamp(atMs));

export interface Span {
  startMs: number;
  /** Null for a window that never resets. */
  endMs: number | null;
}

const ALL_TIME: Span = { startMs: 0, endMs: null };

// Time zone arithmetic is slow, and nearly every call falls in the same window as the one before.
const latestSpans = new Map<string, { startMs: number; endMs: number }>();

/** The window that holds this moment. Weeks start on Monday. */
export function windowAt(window: Window, timeZone: string, atMs: number): Span {
  if (window === 'total') return ALL_TIME;
  const key = window + timeZone;
  const latest = latestSpans.get(key);
  if (latest && latest.startMs <= atMs && atMs < latest.endMs) return latest;

  const moment = DateTime.fromMillis(atMs, { zone: timeZone });
  const span = window === 'hour' ? hourOf(moment) : calendarSpanOf(moment, window);
  latestSpans.set(key, span);
  return span;
}

// Counted from the offset, since the hour that clocks repeat in autumn is two windows.
function hourOf(moment: DateTime): { startMs: number; endMs: number } {
  const startMs = moment.toMillis() - ((moment.toMillis() + moment.offset * MINUTE_MS) % HOUR_MS);
  return { startMs, endMs: startMs + HOUR_MS };
}

function calendarSpanOf(moment: DateTime, window: 'day' | 'week' | 'month'): { startMs: number; endMs: number } {
  // Where clocks go back at midnight there are two midnights, and the window starts at the first.
  const startMsOf = (day: DateTime): number =>
    Math.min(
      ...day
        .startOf(window)
        .getPossibleOffsets()
        .map((start) => start.toMillis()),
    );
  return { startMs: startMsOf(moment), endMs: startMsOf(moment.plus({ [window]: 1 })) };
}

/** The dates of the last days up to today, oldest first. */
export function lastDays(count: number, timeZone: string, atMs: number): string[] {
  const todayMs = Date.parse(DateTime.fromMillis(atMs, { zone: timeZone }).toFormat('yyyy-MM-dd'));
  return Array.from({ length: count }, (_, index) => toTimestamp(todayMs - (count - 1 - index) * DAY_MS).slice(0, 10));
}
