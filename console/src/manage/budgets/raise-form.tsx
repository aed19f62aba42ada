import type { ReactNode } from 'react';
import { type Budget, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { CommandForm } from '../parts/dialog-button.tsx';
import { Choice, Input, ReasonInput, textIn } from '../parts/inputs.tsx';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { UNIT_NAMES, formatWithUnit, quantityIn } from '../parts/quantity.ts';

const DURATIONS_BY_SECONDS = {
  3600: '1 hour',
  14_400: '4 hours',
  86_400: '24 hours',
  604_800: '7 days',
  2_592_000: '30 days',
};

export function RaiseForm({ budget: { name, unit, limit, each } }: { budget: Budget }): ReactNode {
  const { tenant } = useViewer();
  return (
    <CommandForm
      title={`Raise ${name} for a while`}
      description={`Adds to the limit of ${formatWithUnit(unit, fromQuantity(limit))}, in place of an earlier raise. An amount of 0 ends one.`}
      confirm="Raise"
      send={(form) =>
        bursar.raiseBudget({
          tenant,
          name,
          amount: quantityIn(form, 'amount', unit),
          seconds: Number(textIn(form, 'seconds')),
          value: textIn(form, 'value') || undefined,
          reason: textIn(form, 'reason'),
        })
      }
    >
      <div className="m-pair">
        <Input label={`${UNIT_NAMES[unit]} to add`} name="amount" inputMode="decimal" required />
        <Choice label="Duration" name="seconds" options={DURATIONS_BY_SECONDS} />
      </div>
      {each !== null && <Input label={`Only for this ${each}`} name="value" hint="Leave it empty to raise all." />}
      <ReasonInput />
    </CommandForm>
  );
}
