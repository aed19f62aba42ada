// The span of a report. It is kept in the address, so that it can be shared.
import { SegmentedControl } from '@radix-ui/themes';
import { useNavigate, useSearch } from '@tanstack/react-router';
import type { ReactNode } from 'react';

const PERIODS_DAYS = [7, 30, 90, 365];
const DEFAULT_DAYS = 30;

export function usePeriodDays(): number {
  const search: Record<string, unknown> = useSearch({ strict: false });
  return PERIODS_DAYS.find((period) => period === search.days) ?? DEFAULT_DAYS;
}

export function PeriodChoice(): ReactNode {
  const [days, navigate] = [usePeriodDays(), useNavigate()];
  return (
    <SegmentedControl.Root
      className="m-period"
      aria-label="Period"
      value={String(days)}
      onValueChange={(value) => void navigate({ href: `${location.pathname}?days=${value}`, replace: true })}
    >
      {PERIODS_DAYS.map((option) => (
        <SegmentedControl.Item key={option} value={String(option)}>
          {option} days
        </SegmentedControl.Item>
      ))}
    </SegmentedControl.Root>
  );
}
