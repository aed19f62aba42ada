import { Fragment, type ReactNode } from 'react';
import type { Json } from '../api/client.ts';
import type { Path } from '../format/json.ts';
import { humanize } from '../../../src/format/text.ts';
import { Field, Fields } from './fields.tsx';
import { SafeText } from './safe-text.tsx';

const FIELDS_PER_STRETCH = 100;
const SNAKE_CASE = /^[a-z][a-z0-9]*(_[a-z0-9]+)*$/;

function Quoted({ children }: { children: string }): ReactNode {
  return (
    <span className="quoted">
      <SafeText>{children}</SafeText>
    </span>
  );
}

/** Only snake case is reworded, so that two different keys never read the same. */
function Key({ name }: { name: string }): ReactNode {
  return SNAKE_CASE.test(name) ? humanize(name).replace(/\b[Ii]d\b/g, 'ID') : <Quoted>{name}</Quoted>;
}

/** Where a value is inside another, named as `JsonView` names it. */
export function JsonPath({ path }: { path: Path }): ReactNode {
  return path.map((step, index) => (
    <Fragment key={index}>
      {index > 0 && ' › '}
      {typeof step === 'number' ? `#${step + 1}` : <Key name={step} />}
    </Fragment>
  ));
}

function Literal({ children }: { children: string }): ReactNode {
  return <code className="literal">{children}</code>;
}

/** Shows all of a value. Text is always in quotes, and nothing else ever is. */
export function JsonView({ value }: { value: Json }): ReactNode {
  if (value === '') return <Literal>empty text</Literal>;
  if (typeof value === 'string') return <Quoted>{value}</Quoted>;
  if (typeof value !== 'object' || value === null) return <Literal>{String(value)}</Literal>;
  const isList = Array.isArray(value);
  const entries = Object.entries(value);
  if (entries.length === 0) return <Literal>{isList ? 'empty list' : 'no fields'}</Literal>;
  const fields = entries.map(([name, child], index) => (
    <Field key={name} label={isList ? `#${index + 1}` : <Key name={name} />}>
      <JsonView value={child} />
    </Field>
  ));
  if (fields.length <= FIELDS_PER_STRETCH) return <Fields>{fields}</Fields>;
  return Array.from({ length: Math.ceil(fields.length / FIELDS_PER_STRETCH) }, (_, index) => (
    <Fields key={index} isStretch>
      {fields.slice(index * FIELDS_PER_STRETCH, (index + 1) * FIELDS_PER_STRETCH)}
    </Fields>
  ));
}
