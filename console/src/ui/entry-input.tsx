import { Switch, TextArea, TextField } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { type Entry, readEntry } from '../format/json-form.ts';
import { Labeled } from './labeled.tsx';

const CHARACTERS_PER_ROW = 40;
const MAX_ROWS = 12;

const KIND_HINTS: Partial<Record<Entry['kind'], string>> = {
  number: 'A number.',
  json: 'JSON, so text goes in quotes.',
};

const rowsFor = (text: string): number =>
  Math.min(MAX_ROWS, Math.max(text.split('\n').length, Math.ceil(text.length / CHARACTERS_PER_ROW)));

interface EntryInputProps {
  label: ReactNode;
  entry: Entry;
  hint?: string;
  serverError?: string;
  onChange: (entry: Entry) => void;
}

export function EntryInput({ label, entry, hint, serverError, onChange }: EntryInputProps): ReactNode {
  const { kind, text } = entry;
  const flaw = readEntry(entry).flaw ?? serverError;
  const typed = {
    size: '3',
    value: text,
    color: flaw === undefined ? undefined : 'red',
    onChange: (event: { target: { value: string } }) => onChange({ ...entry, text: event.target.value }),
  } as const;
  return (
    <Labeled label={label} hint={hint ?? KIND_HINTS[kind]} error={flaw && flaw.charAt(0).toUpperCase() + flaw.slice(1)}>
      {(control) => {
        if (kind === 'boolean') {
          const toggle = (isOn: boolean): void => onChange({ ...entry, text: String(isOn) });
          return <Switch {...control} checked={text === 'true'} onCheckedChange={toggle} />;
        }
        if (kind === 'number') return <TextField.Root {...control} {...typed} />;
        return <TextArea {...control} {...typed} className="entry" data-kind={kind} rows={rowsFor(text)} />;
      }}
    </Labeled>
  );
}
