import type { ReactNode } from 'react';
import { type Budget, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { Loaded } from '../../ui/loaded.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { DialogButton, CommandForm } from '../parts/dialog-button.tsx';
import { FreezeButton, FreezeNotice, FreezeTenant } from '../parts/freeze.tsx';
import { Disclosure, Item, ManagePage } from '../parts/page.tsx';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { formatWithUnit } from '../parts/quantity.ts';
import { useBudgets, useIsAdmin } from '../queries.ts';
import { BudgetForm } from './budget-form.tsx';
import { Allowances, BudgetScope, BudgetTags, BudgetUse, Moment } from './budget-use.tsx';
import { RaiseForm } from './raise-form.tsx';

function BudgetControls({ budget }: { budget: Budget }): ReactNode {
  const { tenant } = useViewer();
  const { name, frozen, inherited } = budget;
  return (
    <>
      {!frozen && (
        <DialogButton button="Edit">
          <BudgetForm budget={budget} />
        </DialogButton>
      )}
      <DialogButton button="Raise">
        <RaiseForm budget={budget} />
      </DialogButton>
      <FreezeButton
        name={name}
        frozen={frozen}
        refused="Every new call that this budget matches"
        send={(change) => bursar.freezeBudget({ tenant, name, ...change })}
      />
      {!frozen && !inherited && (
        <DialogButton button="Delete">
          <CommandForm
            title={`Delete ${name}?`}
            description="It stops limiting calls at once. If the platform has a default of this name, that applies again."
            confirm="Delete"
            isDangerous
            send={() => bursar.deleteBudget({ tenant, name })}
          />
        </DialogButton>
      )}
    </>
  );
}

function BudgetItem({ budget }: { budget: Budget }): ReactNode {
  const { name, unit, limit, each, raises, frozen } = budget;
  return (
    <Item
      name={name}
      tags={<BudgetTags budget={budget} />}
      meta={<BudgetScope budget={budget} />}
      controls={useIsAdmin() && <BudgetControls budget={budget} />}
    >
      <BudgetUse budget={budget} />
      {raises.map(({ amount, value, until }) => (
        <Muted key={value ?? ''}>
          The usual {formatWithUnit(unit, fromQuantity(limit))} is raised by{' '}
          {formatWithUnit(unit, fromQuantity(amount))}
          {value !== null && <SafeText>{` for ${value}`}</SafeText>} <Moment verb="until" at={until} />.
        </Muted>
      ))}
      <FreezeNotice frozen={frozen} />
      {each !== null && (
        <Disclosure summary={`Allowance of each ${each}`}>
          <Allowances budget={budget} />
        </Disclosure>
      )}
    </Item>
  );
}

export function BudgetsPage(): ReactNode {
  const { tenant, frozen, time_zone } = useViewer();
  const controls = useIsAdmin() && (
    <div className="m-controls">
      <FreezeTenant tenant={tenant} frozen={frozen} noun="tenant" />
      <DialogButton button="New budget" isMain>
        <BudgetForm />
      </DialogButton>
    </div>
  );
  return (
    <ManagePage
      title="Budgets"
      hint="A call goes ahead only if it fits every budget that it matches."
      control={controls}
    >
      <Panel title="Current use" hint={`Windows follow the clock in ${time_zone}. Times are shown in your own zone.`}>
        <Loaded query={useBudgets()}>
          {(budgets) =>
            budgets.length === 0 ? (
              <Muted>There are no budgets, so only each run’s own limits apply.</Muted>
            ) : (
              <ul className="rows">
                {budgets.map((budget) => (
                  <li key={budget.name}>
                    <BudgetItem budget={budget} />
                  </li>
                ))}
              </ul>
            )
          }
        </Loaded>
      </Panel>
    </ManagePage>
  );
}
