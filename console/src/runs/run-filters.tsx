import { Button, Select, TextField } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import type { RunStatus } from '../api/client.ts';
import type { RunFilter } from '../api/queries.ts';
import { statusLabel } from '../ui/badges.tsx';
import { Labeled } from '../ui/labeled.tsx';

const STATUSES: RunStatus[] = ['running', 'suspended', 'succeeded', 'failed', 'canceled', 'expired'];

/** The router reads `user=42` as a number. */
const nameIn = (value: unknown): string | undefined =>
  typeof value === 'number' || (typeof value === 'string' && value !== '') ? String(value) : undefined;

export const parseRunFilter = (search: Partial<Record<keyof RunFilter, unknown>>): RunFilter => ({
  status: STATUSES.find((status) => status === search.status),
  agent: nameIn(search.agent),
  user: nameIn(search.user),
});

interface NameFilterProps {
  label: string;
  value?: string;
  onChange: (value: string) => void;
}

/** Names match whole, so one applies on Enter or on leaving the box, and not at each key. */
function NameFilter({ label, value = '', onChange }: NameFilterProps): ReactNode {
  const [draft, setDraft] = useState<string>();
  function apply(): void {
    if (draft !== undefined && draft.trim() !== value) onChange(draft.trim());
    setDraft(undefined);
  }
  return (
    <Labeled label={label}>
      {(control) => (
        <TextField.Root
          {...control}
          placeholder="Any"
          autoCapitalize="none"
          enterKeyHint="search"
          value={draft ?? value}
          onChange={(event) => setDraft(event.target.value)}
          onBlur={apply}
          onKeyDown={(event) => event.key === 'Enter' && apply()}
        />
      )}
    </Labeled>
  );
}

export function RunFilters({
  filter,
  onChange,
}: {
  filter: RunFilter;
  onChange: (filter: RunFilter) => void;
}): ReactNode {
  const change = (name: keyof RunFilter) => (value: string) => onChange(parseRunFilter({ ...filter, [name]: value }));
  return (
    <div className="filters" role="search" aria-label="Filter runs">
      <NameFilter label="Agent" value={filter.agent} onChange={change('agent')} />
      <NameFilter label="User" value={filter.user} onChange={change('user')} />
      <Labeled label="Status">
        {(control) => (
          <Select.Root value={filter.status ?? 'any'} onValueChange={change('status')}>
            <Select.Trigger {...control} />
            <Select.Content position="popper">
              <Select.Item value="any">Any</Select.Item>
              {STATUSES.map((status) => (
                <Select.Item key={status} value={status}>
                  {statusLabel(status)}
                </Select.Item>
              ))}
            </Select.Content>
          </Select.Root>
        )}
      </Labeled>
      {Object.values(filter).some(Boolean) && (
        <Button variant="soft" color="gray" highContrast onClick={() => onChange({})}>
          Clear filters
        </Button>
      )}
    </div>
  );
}
