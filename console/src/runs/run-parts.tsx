// How a run is described, the same wherever it appears.
import { Badge } from '@radix-ui/themes';
import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Run } from '../api/client.ts';
import { useModels } from '../api/queries.ts';
import { formatUsd } from '../../../src/format/money.ts';
import { StatusBadge } from '../ui/badges.tsx';
import { Field, Fields } from '../ui/fields.tsx';
import { Meta } from '../ui/layout.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Age } from '../ui/time.tsx';

/** Every run has these, and they are shown in their own places. */
const BUILT_IN_LABELS = ['agent', 'user'];

export function RunLabels({ run }: { run: Run }): ReactNode {
  return Object.entries(run.labels)
    .filter(([name]) => !BUILT_IN_LABELS.includes(name))
    .map(([name, value]) => (
      <Badge key={name} className="label" color="gray" highContrast>
        <SafeText>{`${name}: ${value}`}</SafeText>
      </Badge>
    ));
}

export function RunStatusLine({ run }: { run: Run }): ReactNode {
  return (
    <Meta>
      <StatusBadge status={run.status} />
      {run.reason !== null && <SafeText>{run.reason}</SafeText>}
      {run.user !== null && <SafeText>{`for ${run.user}`}</SafeText>}
      {run.parent_id !== null && <span>delegated</span>}
      <Age verb="started" since={run.created_at} />
    </Meta>
  );
}

export function RunFields({ run }: { run: Run }): ReactNode {
  const { data: models = [] } = useModels(run);
  return (
    <Fields>
      <Field label="Agent">
        <SafeText>{run.agent}</SafeText>
      </Field>
      {models.length > 0 && (
        <Field label="Model">
          <SafeText>{models.join('\n')}</SafeText>
        </Field>
      )}
      <Field label="Run cost">{formatUsd(run.settled_usd)}</Field>
      <Field label="Reserved">{formatUsd(run.reserved_usd)}</Field>
      {run.parent_id !== null && (
        <Field label="Part of">
          <Link to="/runs/$runId" params={{ runId: run.parent_id }}>
            Parent run
          </Link>
        </Field>
      )}
    </Fields>
  );
}
