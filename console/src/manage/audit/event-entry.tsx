import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import type { Event } from '../../api/client.ts';
import { formatClock, formatMoment } from '../../format/time.ts';
import { StageBadge } from '../../ui/badges.tsx';
import { Field, Fields } from '../../ui/fields.tsx';
import { JsonView } from '../../ui/json-view.tsx';
import { Meta } from '../../ui/layout.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { Disclosure } from '../parts/page.tsx';
import { describeInLog } from './describe-in-log.ts';

function EventData({ event: { seq, at, type, actor, run_id, action_id, data, hash } }: { event: Event }): ReactNode {
  return (
    <Fields>
      {Object.entries({ Number: String(seq), Time: formatMoment(at), Type: type, Actor: actor, Hash: hash }).map(
        ([label, value]) => (
          <Field key={label} label={label}>
            <SafeText>{value}</SafeText>
          </Field>
        ),
      )}
      {run_id !== null && (
        <Field label="Run">
          <Link to="/runs/$runId" params={{ runId: run_id }}>
            {run_id}
          </Link>
        </Field>
      )}
      {action_id !== null && (
        <Field label="Action">
          <Link to="/actions/$actionId" params={{ actionId: action_id }}>
            {action_id}
          </Link>
        </Field>
      )}
      <Field label="Data">
        <JsonView value={data} />
      </Field>
    </Fields>
  );
}

export function EventEntry({ event }: { event: Event }): ReactNode {
  const { title, details, tone } = describeInLog(event);
  const summary = (
    <div className="m-event" data-tone={tone}>
      <div>
        <SafeText>{title}</SafeText> <StageBadge stage={event.data.stage} />
        <Meta>
          {details.map((detail, index) => (
            <SafeText key={index}>{detail}</SafeText>
          ))}
        </Meta>
      </div>
      <time dateTime={event.at} title={formatMoment(event.at)}>
        {formatClock(event.at)}
      </time>
    </div>
  );
  return (
    <Disclosure summary={summary}>
      <EventData event={event} />
    </Disclosure>
  );
}
