// A form for a part of an agent's input, such as a new ticket, made from the agent's schema.
import { TextArea, TextField } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { type JsonObject, fieldErrorsOf } from '../api/client.ts';
import { humanize } from '../../../src/format/text.ts';
import { Labeled } from '../ui/labeled.tsx';
import { Muted } from '../ui/layout.tsx';

/** A field that may be longer than this gets several lines. */
const MAX_LINE_LENGTH = 1000;

interface Schema {
  type?: string;
  title?: string;
  description?: string;
  format?: string;
  maxLength?: number;
  required?: string[];
  properties?: Record<string, Schema>;
}

export interface InputForm extends Schema {
  name: string;
  title: string;
  properties: Record<string, Schema>;
}

/** The input's first object that has a title and only text fields, if the input needs nothing else. */
export function formOf(inputSchema: JsonObject): InputForm | undefined {
  const { properties: parts = {}, required = [] } = inputSchema as Schema;
  return Object.entries(parts).flatMap(([name, { title, properties, ...rest }]) => {
    const isText = properties && Object.values(properties).every(({ type }) => type === 'string');
    return title && isText && required.every((other) => other === name) ? { ...rest, name, title, properties } : [];
  })[0];
}

export function inputFrom({ name, properties }: InputForm, data: FormData): JsonObject {
  const given = Object.keys(properties).map((field) => [field, (data.get(field) as string).trim()]);
  return { [name]: Object.fromEntries(given.filter(([, value]) => value !== '')) as JsonObject };
}

export const errorAt = (form: InputForm, field: string, error: Error | null): string | undefined =>
  fieldErrorsOf(error).find((found) => found.field === `input.${form.name}.${field}`)?.message;

export function NewInput({ form, error }: { form: InputForm; error: Error | null }): ReactNode {
  return (
    <>
      {form.description && <Muted>{form.description}</Muted>}
      {Object.entries(form.properties).map(([name, { title = humanize(name), description, format, maxLength = 0 }]) => {
        const flaw = errorAt(form, name, error);
        const box = { name, size: '3', required: form.required?.includes(name), autoComplete: 'off' } as const;
        return (
          <Labeled key={name} label={title} hint={description} error={flaw && `${title} ${flaw}.`}>
            {(control) =>
              maxLength > MAX_LINE_LENGTH ? (
                <TextArea {...control} {...box} rows={5} />
              ) : (
                <TextField.Root {...control} {...box} inputMode={format === 'email' ? 'email' : undefined} />
              )
            }
          </Labeled>
        );
      })}
    </>
  );
}
