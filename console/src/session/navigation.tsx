import { Link, useLocation } from '@tanstack/react-router';
import { type ReactNode, useEffect, useRef } from 'react';
import type { Identity } from '../api/client.ts';

interface Destination {
  label: string;
  to: string;
  /** An outline on a grid of 16. */
  icon: string;
  isFor?: (identity: Identity) => boolean;
}

const GROUPS: Destination[][] = [
  [
    { label: 'Inbox', to: '/', icon: 'M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.5l1 1.5h3l1-1.5H14' },
    { label: 'Needs attention', to: '/attention', icon: 'M8 2.2l6.2 11H1.8zM8 6.5v3M8 11.3v.1' },
    { label: 'Runs', to: '/runs', icon: 'M1.5 8h3L6.5 3l3 10 2-5h3' },
    { label: 'Overview', to: '/overview', icon: 'M2 13.5h12M4 11V8M8 11V3M12 11V6' },
    {
      label: 'Tools',
      to: '/tools',
      icon: 'M2 5h6M12 5h2M2 11h2M8 11h6M12 5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M8 11a2 2 0 1 1-4 0 2 2 0 0 1 4 0',
    },
  ],
  [
    { label: 'Budgets', to: '/budgets', icon: 'M14 8a6 6 0 1 1-6-6v6zM10.5 2.5a6 6 0 0 1 3 3' },
    { label: 'Policy', to: '/policy', icon: 'M8 1.8l5 1.9V8c0 3-2.2 5-5 6.2C5.2 13 3 11 3 8V3.7zM6 8l1.5 1.5L10 6.5' },
    {
      label: 'Members',
      to: '/members',
      icon: 'M10.5 5a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M3 13.5c.4-2.3 2.3-3.5 5-3.5s4.6 1.2 5 3.5',
    },
    { label: 'Audit', to: '/audit', icon: 'M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2' },
    {
      label: 'Notifications',
      to: '/notifications',
      icon: 'M2.8 11.5L4 9.5V6a4 4 0 0 1 8 0v3.5l1.2 2zM6.8 14h2.4',
      isFor: ({ roles }) => roles.includes('admin'),
    },
  ],
  [
    {
      label: 'Platform',
      to: '/platform',
      icon: 'M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3',
      isFor: ({ is_owner }) => is_owner,
    },
  ],
];

/** A sidebar on a wide screen, and a strip that scrolls sideways on a narrow one. */
export function Navigation({ identity }: { identity: Identity }): ReactNode {
  const strip = useRef<HTMLElement>(null);
  const pathname = useLocation({ select: (location) => location.pathname });
  useEffect(() => {
    const link = strip.current?.querySelector<HTMLElement>('[aria-current]');
    // Not scrollIntoView, which would also undo the page's restored position.
    if (link) strip.current?.scrollTo({ left: link.offsetLeft + (link.offsetWidth - innerWidth) / 2 });
  }, [pathname]);
  const groups = GROUPS.map((group) => group.filter(({ isFor }) => isFor?.(identity) ?? true));
  return (
    <nav aria-label="Main" ref={strip}>
      {groups.map((group, index) => (
        <div key={index}>
          {group.map(({ label, to, icon }) => (
            <Link key={to} to={to} activeOptions={{ exact: to === '/', includeSearch: false }}>
              <svg viewBox="0 0 16 16" aria-hidden>
                <path d={icon} />
              </svg>
              {label}
            </Link>
          ))}
        </div>
      ))}
    </nav>
  );
}
