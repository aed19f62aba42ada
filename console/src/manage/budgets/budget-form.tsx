import { type ReactNode, useState } from 'react';
import { type Budget, type Unit, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { CommandForm } from '../parts/dialog-button.tsx';
import { Check, Choice, Input, badInput, listIn, textIn } from '../parts/inputs.tsx';
import { QuietButton } from '../parts/page.tsx';
import { UNIT_NAMES, quantityIn } from '../parts/quantity.ts';
import { collect } from '../../../../src/client/pages.ts';
import { WINDOW_NAMES } from './budget-use.tsx';

const TERMS = ['unit', 'limit', 'window', 'match', 'each', 'mode', 'thresholds'] as const;
type Terms = Pick<Budget, (typeof TERMS)[number]>;

const NEW_TERMS: Terms = {
  unit: 'usd',
  limit: '',
  window: 'day',
  match: {},
  each: null,
  mode: 'enforce',
  thresholds: [50, 80, 95],
};

function matchIn(form: FormData): Terms['match'] {
  const values = form.getAll('value') as string[];
  const pairs = (form.getAll('label') as string[])
    .map((label, index) => [label.trim(), values[index] ?? ''] as const)
    .filter(([label, value]) => label !== '' || value !== '');
  if (pairs.some((pair) => pair.includes(''))) throw badInput('A condition needs both a label and a value.');
  const match = Object.fromEntries(pairs);
  if (Object.keys(match).length < pairs.length) throw badInput('Each label can have only one condition.');
  return match;
}

function termsIn(form: FormData): Terms {
  const unit = textIn(form, 'unit') as Unit;
  const thresholds = listIn(form, 'thresholds');
  if (!thresholds.every((percent) => /^\d+$/.test(percent))) {
    throw badInput('Alerts must be whole percentages, such as 50, 80, 95.');
  }
  return {
    unit,
    limit: quantityIn(form, 'limit', unit),
    window: textIn(form, 'window') as Terms['window'],
    match: matchIn(form),
    each: textIn(form, 'each') || null,
    mode: form.has('observe') ? 'observe' : 'enforce',
    thresholds: thresholds.map(Number),
  };
}

/** A PUT replaces the whole budget, so what was not edited is taken from how the budget stands by now. */
async function save(tenant: string, form: FormData, opened?: Budget): Promise<Budget> {
  const name = opened?.name ?? textIn(form, 'name');
  const typed = termsIn(form);
  const current = (await collect(bursar.listBudgets)).find((budget) => budget.name === name);
  if (current && !opened) throw badInput(`A budget named "${name}" already exists. Edit that one instead.`);
  if (opened && current?.unit !== opened.unit) {
    throw badInput('Someone has deleted this budget or changed its unit since you opened it.');
  }
  const isUntouched = (term: keyof Terms): boolean => JSON.stringify(typed[term]) === JSON.stringify(opened?.[term]);
  const kept = current && Object.fromEntries(TERMS.filter(isUntouched).map((term) => [term, current[term]]));
  const terms: Terms = { ...typed, ...kept };
  return bursar.putBudget({ tenant, name, ...terms, each: terms.each ?? undefined });
}

function Conditions({ match }: { match: Terms['match'] }): ReactNode {
  const [pairs, setPairs] = useState(Object.entries(match));
  return (
    <fieldset className="m-fieldset">
      <legend>{pairs.length === 0 ? 'Counts all calls' : 'Counts only the calls where'}</legend>
      {pairs.map(([label, value], index) => (
        <div key={index} className="m-pair">
          <Input label="Label" name="label" defaultValue={label} placeholder="agent" hint="Clear both to remove." />
          <Input label="Value" name="value" defaultValue={value} />
        </div>
      ))}
      <div>
        <QuietButton onClick={() => setPairs([...pairs, ['', '']])}>Add a condition</QuietButton>
      </div>
    </fieldset>
  );
}

function describe(opened?: Budget): string {
  if (!opened) return 'It counts the calls made from now on.';
  const effect = 'A new limit keeps what has been used. A new window, or a new label for each, counts afresh.';
  return opened.inherited ? `Saving replaces the platform’s default for this tenant. ${effect}` : effect;
}

export function BudgetForm({ budget }: { budget?: Budget }): ReactNode {
  const { tenant } = useViewer();
  const [opened] = useState(budget);
  const terms = opened ?? NEW_TERMS;
  return (
    <CommandForm
      title={opened ? `Edit ${opened.name}` : 'New budget'}
      description={describe(opened)}
      confirm="Save"
      send={(form) => save(tenant, form, opened)}
    >
      {!opened && <Input label="Name" name="name" hint="No spaces, as in support-monthly." required />}
      <div className="m-pair">
        <Input label="Limit" name="limit" inputMode="decimal" defaultValue={terms.limit} required />
        <Choice label="Unit" name="unit" options={UNIT_NAMES} defaultValue={terms.unit} />
      </div>
      <div className="m-pair">
        <Choice label="Window" name="window" options={WINDOW_NAMES} defaultValue={terms.window} />
        <Input label="Alerts at (%)" name="thresholds" defaultValue={terms.thresholds.join(', ')} />
      </div>
      <Input
        label="For each (optional)"
        name="each"
        hint="A label, such as user or agent, whose every value gets the whole limit."
        defaultValue={terms.each ?? ''}
      />
      <Conditions match={terms.match} />
      <Check name="observe" defaultChecked={terms.mode === 'observe'}>
        Only observe: count calls, but deny none
      </Check>
    </CommandForm>
  );
}
