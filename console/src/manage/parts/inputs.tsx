// Labelled inputs, which a form reads by name when it is submitted.
import { Text, TextField } from '@radix-ui/themes';
import { type ComponentProps, type ReactNode, useId } from 'react';
import { BursarError, problem } from '../../../../src/api/problem.ts';

/** For input that the console turns down itself. It is shown as a refusal, since nothing was changed. */
export const badInput = (detail: string): Error => new BursarError(problem('invalid_request', detail));

export const textIn = (form: FormData, name: string): string => ((form.get(name) as string | null) ?? '').trim();

export const listIn = (form: FormData, name: string): string[] =>
  textIn(form, name)
    .split(/[\s,]+/)
    .filter((entry) => entry !== '');

interface Labels {
  label: string;
  hint?: string;
}

interface LabelledProps extends Labels {
  children: (ids: { id: string; 'aria-describedby'?: string }) => ReactNode;
}

function Labelled({ label, hint, children }: LabelledProps): ReactNode {
  const [id, hintId] = [useId(), useId()];
  return (
    <div className="m-input">
      <label htmlFor={id}>{label}</label>
      {children({ id, 'aria-describedby': hint && hintId })}
      {hint && (
        <Text id={hintId} size="1" color="gray">
          {hint}
        </Text>
      )}
    </div>
  );
}

export function Input({ label, hint, ...input }: Labels & TextField.RootProps): ReactNode {
  return (
    <Labelled label={label} hint={hint}>
      {(ids) => <TextField.Root autoComplete="off" autoCapitalize="none" {...ids} {...input} />}
    </Labelled>
  );
}

type ChoiceProps = Labels & ComponentProps<'select'> & { options: Record<string, string> };

/** A native list, which a phone shows with its own picker. */
export function Choice({ label, hint, options, ...select }: ChoiceProps): ReactNode {
  return (
    <Labelled label={label} hint={hint}>
      {(ids) => (
        <select {...ids} {...select}>
          {Object.entries(options).map(([value, words]) => (
            <option key={value} value={value}>
              {words}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

export function Check({ children, ...checkbox }: { children: ReactNode } & ComponentProps<'input'>): ReactNode {
  return (
    <label className="m-check">
      <input type="checkbox" {...checkbox} />
      <span>{children}</span>
    </label>
  );
}

export function ReasonInput(): ReactNode {
  return <Input label="Reason" name="reason" hint="Kept in the audit log." required maxLength={500} />;
}
