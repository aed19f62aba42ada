import { Button } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { useNavigate } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import { type Action, type Json, type JsonObject, bursar, fieldErrorsOf } from '../api/client.ts';
import { type Entry, applyEntries, entriesOf, jsonEntry, readEntry } from '../format/json-form.ts';
import { differences } from '../format/json.ts';
import { formatMoney } from '../../../src/format/money.ts';
import { CommandDialog } from '../ui/command-dialog.tsx';
import { EntryInput } from '../ui/entry-input.tsx';
import { JsonPath } from '../ui/json-view.tsx';

/** An action does not say which arguments its money came from, so this speaks only where one alone can be meant. */
function moneyHint({ money, arguments: original = {} }: Action, entry: Entry, edited?: Json): string | undefined {
  if (!money) return undefined;
  const namesOf = (value: Json): string[] => Object.keys(original).filter((name) => original[name] === value);
  const [amountName, ...rivals] = namesOf(money.amount_minor);
  if (rivals.length > 0 || entry.path.length !== 1 || entry.path[0] !== amountName) return undefined;
  const { value } = readEntry(entry);
  const keepsCurrency = namesOf(money.currency).every(
    (name) => (edited as JsonObject | undefined)?.[name] === money.currency,
  );
  if (!keepsCurrency || !Number.isSafeInteger(value)) return 'In minor units, as a whole number.';
  return `In minor units: this means ${formatMoney({ ...money, amount_minor: value as number })}.`;
}

export function EditDialog({ action, onClose }: { action: Action; onClose: () => void }): ReactNode {
  const original: Json = action.arguments ?? {};
  const [form, setForm] = useState<{ base: Json; entries: Entry[] }>({ base: original, entries: entriesOf(original) });
  const edited = applyEntries(form.base, form.entries);
  const isJson = form.entries[0]?.path.length === 0;
  const navigate = useNavigate();
  const editing = useMutation({
    mutationFn: () => bursar.editAction({ action_id: action.id, hash: action.hash, arguments: edited as JsonObject }),
    onSuccess: ({ id }) => navigate({ to: '/actions/$actionId', params: { actionId: id } }),
  });
  const errorAt = ({ path }: Entry): string | undefined =>
    fieldErrorsOf(editing.error).find(({ field }) => field === ['arguments', ...path].join('.'))?.message;

  function change(index: number, entry: Entry): void {
    if (editing.isError && errorAt(entry) !== undefined) editing.reset();
    setForm({ ...form, entries: form.entries.with(index, entry) });
  }

  function switchView(base: Json): void {
    setForm({ base, entries: isJson ? entriesOf(base) : [jsonEntry(base)] });
  }

  return (
    <CommandDialog
      title="Edit into a new proposal"
      description="This cancels the request and proposes yours in its place. Someone else must then approve it."
      submitLabel="Propose edit"
      canSubmit={edited !== undefined && differences(original, edited).length > 0}
      command={editing}
      onSubmit={() => editing.mutate()}
      onClose={onClose}
    >
      {form.entries.map((entry, index) => (
        <EntryInput
          key={JSON.stringify(entry.path)}
          label={isJson ? 'Request' : <JsonPath path={entry.path} />}
          entry={entry}
          hint={moneyHint(action, entry, edited)}
          serverError={errorAt(entry)}
          onChange={(changed) => change(index, changed)}
        />
      ))}
      <div>
        <Button
          type="button"
          variant="ghost"
          disabled={edited === undefined}
          onClick={() => switchView(edited as Json)}
        >
          {isJson ? 'Edit as fields' : 'Add or remove fields as JSON'}
        </Button>
      </div>
    </CommandDialog>
  );
}
