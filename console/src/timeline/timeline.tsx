import { Button } from '@radix-ui/themes';
import { Link } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import type { Event } from '../api/client.ts';
import { useEvents } from '../api/queries.ts';
import { formatClock, formatMoment } from '../format/time.ts';
import { StageBadge } from '../ui/badges.tsx';
import { Meta, Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { describeEvent } from './describe-event.ts';

const FIRST_EVENTS = 200;

function EventTool({ event: { data, action_id } }: { event: Event }): ReactNode {
  if (typeof data.tool !== 'string') return null;
  const name = <SafeText>{data.tool}</SafeText>;
  if (action_id === null) return name;
  return (
    <Link to="/actions/$actionId" params={{ actionId: action_id }}>
      {name}
    </Link>
  );
}

function Entry({ event, namesTool }: { event: Event; namesTool: boolean }): ReactNode {
  const { title, details, tone } = describeEvent(event);
  return (
    <li data-tone={tone}>
      <div>
        <SafeText>{title}</SafeText> <StageBadge stage={event.data.stage} />
        <Meta>
          {namesTool && <EventTool event={event} />}
          {details.map((detail) => (
            <SafeText key={detail}>{detail}</SafeText>
          ))}
        </Meta>
      </div>
      <time dateTime={event.at} title={formatMoment(event.at)}>
        {formatClock(event.at)}
      </time>
    </li>
  );
}

/** A run's events, or only those of one of its actions. */
export function Timeline({ runId, actionId }: { runId: string; actionId?: string }): ReactNode {
  const isWholeRun = actionId === undefined;
  const [count, setCount] = useState(FIRST_EVENTS);
  return (
    <Panel title="Timeline" hint="From the event log, which holds no private content.">
      <Loaded query={useEvents(runId, actionId, count)}>
        {({ events, hasEarlier }) => (
          <>
            {hasEarlier && (
              <Button variant="soft" onClick={() => setCount(count * 4)}>
                Show earlier events
              </Button>
            )}
            <ol className="timeline">
              {events.map((event) => (
                <Entry key={event.seq} event={event} namesTool={isWholeRun} />
              ))}
            </ol>
          </>
        )}
      </Loaded>
    </Panel>
  );
}
