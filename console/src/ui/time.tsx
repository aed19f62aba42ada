import { type ReactNode, useEffect, useState } from 'react';
import { formatDuration, formatMoment } from '../format/time.ts';

const TICK_MS = 10_000;

function RelativeTime({ at, phrase }: { at: string; phrase: (aheadMs: number) => string }): ReactNode {
  const [nowMs, setNowMs] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNowMs(Date.now()), TICK_MS);
    return () => clearInterval(timer);
  }, []);
  return (
    <time dateTime={at} title={formatMoment(at)}>
      {phrase(Date.parse(at) - nowMs)}
    </time>
  );
}

export function Age({ verb, since }: { verb: string; since: string }): ReactNode {
  return <RelativeTime at={since} phrase={(aheadMs) => `${verb} ${formatDuration(-aheadMs)} ago`} />;
}

export function TimeLeft({ until }: { until: string }): ReactNode {
  return (
    <RelativeTime at={until} phrase={(aheadMs) => (aheadMs > 0 ? `${formatDuration(aheadMs)} left` : 'no time left')} />
  );
}
