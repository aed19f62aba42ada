import { Button, TextField } from '@radix-ui/themes';
import { Link } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import { ActionLink } from '../actions/action-parts.tsx';
import { type Reservation, bursar, fieldErrorsOf } from '../api/client.ts';
import { useHeldMoney } from '../api/queries.ts';
import { formatCount, formatUsd } from '../../../src/format/money.ts';
import { useViewer } from '../session/identity.ts';
import { Labeled } from '../ui/labeled.tsx';
import { Meta, Muted, Panel } from '../ui/layout.tsx';
import { PagedList } from '../ui/paged-list.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Age } from '../ui/time.tsx';
import { type Ending, ResolutionDialog } from './resolution-dialog.tsx';
import { ADMINS_ONLY } from './resolve-action.tsx';

function titleOf({ model, action_id }: Reservation): string {
  if (action_id !== null) return 'Cost of running an action';
  return model === null ? 'Reserved cost' : `Model call to ${model}`;
}

function HoldFacts({ hold }: { hold: Reservation }): ReactNode {
  return (
    <>
      <Age verb="reserved" since={hold.created_at} />
      {(['tokens', 'credits', 'risk_points'] as const).map((unit) => {
        const count = Number(hold.estimate[unit] ?? 0);
        return count > 0 && <span key={unit}>{`${formatCount(count)} ${unit.replace('_', ' ')}`}</span>;
      })}
      {hold.provider_request_id !== null && <SafeText>{`provider reference ${hold.provider_request_id}`}</SafeText>}
    </>
  );
}

function ResolveHoldDialog({ hold, onClose }: { hold: Reservation; onClose: () => void }): ReactNode {
  const [usd, setUsd] = useState(hold.usd);
  const reservation_id = hold.id;
  const endings: Ending[] = [
    {
      label: 'It was charged',
      consequence: 'The cost that you give counts as spent.',
      fields: (error) => (
        <Labeled
          label="Actual cost in dollars"
          error={fieldErrorsOf(error).find(({ field }) => field === 'usd')?.message}
        >
          {(control) => (
            <TextField.Root
              {...control}
              size="3"
              inputMode="decimal"
              value={usd}
              onChange={(event) => setUsd(event.target.value)}
            />
          )}
        </Labeled>
      ),
      send: (reason) => bursar.resolveReservation({ reservation_id, state: 'settled', usd: usd.trim(), reason }),
    },
    {
      label: 'It was not charged',
      consequence: 'What is held goes back to its budgets.',
      send: (reason) => bursar.resolveReservation({ reservation_id, state: 'released', reason }),
    },
  ];
  return (
    <ResolutionDialog
      title="Was this charged?"
      description="Check the provider’s bill first."
      endings={endings}
      onClose={onClose}
    >
      <div className="recap">
        <div className="amount">{formatUsd(hold.usd)}</div>
        <SafeText>{titleOf(hold)}</SafeText>
        <Meta>
          <HoldFacts hold={hold} />
        </Meta>
      </div>
    </ResolutionDialog>
  );
}

function HoldRow({ hold, onResolve }: { hold: Reservation; onResolve: () => void }): ReactNode {
  const isAdmin = useViewer().roles.includes('admin');
  const { action_id, run_id } = hold;
  const control = isAdmin ? (
    <Button variant="surface" color="gray" highContrast onClick={onResolve}>
      Resolve…
    </Button>
  ) : (
    <Muted>{ADMINS_ONLY}</Muted>
  );
  return (
    <div className="row">
      <div className="row-title">
        <SafeText>{titleOf(hold)}</SafeText>
      </div>
      <div className="amount">{formatUsd(hold.usd)}</div>
      <div className="row-detail">
        <div>
          {action_id === null
            ? 'Its actual cost was never reported.'
            : 'Its action has no final outcome. This ends when that does.'}
          <Meta>
            <HoldFacts hold={hold} />
            {action_id === null && run_id !== null && (
              <Link to="/runs/$runId" params={{ runId: run_id }}>
                Open run
              </Link>
            )}
          </Meta>
        </div>
        {action_id === null ? control : <ActionLink id={action_id}>Open action</ActionLink>}
      </div>
    </div>
  );
}

export function HeldMoney(): ReactNode {
  const [resolving, setResolving] = useState<Reservation>();
  return (
    <Panel title="Held money" hint="It counts against budgets until its real cost is known.">
      <PagedList query={useHeldMoney()} empty="No money is held in doubt.">
        {(hold) => <HoldRow hold={hold} onResolve={() => setResolving(hold)} />}
      </PagedList>
      {resolving && <ResolveHoldDialog hold={resolving} onClose={() => setResolving(undefined)} />}
    </Panel>
  );
}
