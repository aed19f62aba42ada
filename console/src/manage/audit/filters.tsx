// The audit log's search form. Its filter lives in the URL, so that a search can be shared.
import { Button } from '@radix-ui/themes';
import { useSearch } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { EventFilter } from '../../api/client.ts';
import { Input, textIn } from '../parts/inputs.tsx';
import { QuietButton } from '../parts/page.tsx';

const MINUTE_MS = 60_000;
const FIELDS = ['text', 'type', 'actor', 'run_id', 'action_id', 'from', 'to'] as const;

/** Only suggestions: any type can be typed. */
const TYPES = `action.proposed action.approved action.rejected action.succeeded action.failed action.unknown
  request.denied run.started run.canceled reservation.settled budget.changed budget.raised budget.frozen
  budget.threshold_crossed policy.changed member.changed member.removed member.signed_in key.created key.revoked
  tenant.frozen`.split(/\s+/);

const filterOf = (valueOf: (field: (typeof FIELDS)[number]) => string): EventFilter =>
  Object.fromEntries(FIELDS.map((field) => [field, valueOf(field)]).filter(([, value]) => value !== ''));

export function useFilter(): EventFilter {
  const search: Record<string, unknown> = useSearch({ strict: false });
  // The router reads `text=42` as a number.
  return filterOf((field) => {
    const value = search[field] ?? '';
    return typeof value === 'string' ? value : JSON.stringify(value);
  });
}

function toLocalMinute(timestamp = ''): string {
  const date = new Date(timestamp);
  if (Number.isNaN(date.getTime())) return '';
  return new Date(date.getTime() - date.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);
}

const filterIn = (form: FormData): EventFilter =>
  filterOf((field) => {
    const typed = textIn(form, field);
    if (typed === '' || (field !== 'from' && field !== 'to')) return typed;
    // The last minute counts whole.
    return new Date(Date.parse(typed) + (field === 'to' ? MINUTE_MS - 1 : 0)).toISOString();
  });

export function Filters({
  filter,
  onSearch,
}: {
  filter: EventFilter;
  onSearch: (next: EventFilter) => void;
}): ReactNode {
  const { text, ...others } = filter;
  const time = { type: 'datetime-local', max: '9999-12-30T23:59' } as const;
  return (
    <form
      className="m-stack"
      aria-label="Search events"
      onSubmit={(event) => {
        event.preventDefault();
        onSearch(filterIn(new FormData(event.currentTarget)));
      }}
    >
      <div className="m-search">
        <Input label="Text" name="text" type="search" placeholder="Anywhere in an event" defaultValue={text} />
        <Button>Search</Button>
        {Object.keys(filter).length > 0 && <QuietButton onClick={() => onSearch({})}>Clear</QuietButton>}
      </div>
      <details className="m-disclosure" open={Object.keys(others).length > 0}>
        <summary>More filters</summary>
        <div className="m-filters">
          <Input label="Type" name="type" list="event-types" placeholder="action.approved" defaultValue={filter.type} />
          <Input label="Actor" name="actor" placeholder="member:finance" defaultValue={filter.actor} />
          <Input label="Run ID" name="run_id" defaultValue={filter.run_id} />
          <Input label="Action ID" name="action_id" defaultValue={filter.action_id} />
          <Input label="From" name="from" {...time} defaultValue={toLocalMinute(filter.from)} />
          <Input label="To" name="to" {...time} defaultValue={toLocalMinute(filter.to)} />
        </div>
      </details>
      <datalist id="event-types">
        {TYPES.map((type) => (
          <option key={type}>{type}</option>
        ))}
      </datalist>
    </form>
  );
}
