import { Flex, Heading, Switch, Text } from '@radix-ui/themes';
import { Link } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import { useActions } from '../api/queries.ts';
import { Page, Panel } from '../ui/layout.tsx';
import { Notice } from '../ui/notice.tsx';
import { type Shortcut, Shortcuts } from '../ui/shortcuts.tsx';
import { ActionList } from './action-list.tsx';

/** The focus is the selection, so it stays with its action as others arrive and leave. */
function moveFocus(step: 1 | -1): void {
  const rows = [...document.querySelectorAll<HTMLElement>('main a.row')];
  const current = rows.indexOf(document.activeElement as HTMLElement);
  rows[current === -1 ? 0 : current + step]?.focus();
}

const SHORTCUTS: Shortcut[] = [
  { key: 'j', label: 'Next', run: () => moveFocus(1) },
  { key: 'k', label: 'Previous', run: () => moveFocus(-1) },
  { key: 'enter', label: 'Open' },
];

function OutcomesInDoubt(): ReactNode {
  const { data } = useActions({ state: 'unknown' });
  if (!data?.pages[0]?.items.length) return null;
  return (
    <Notice color="amber">
      At least one action has an outcome that is not yet known. <Link to="/attention">See what is in doubt</Link>
    </Notice>
  );
}

function RecentActions(): ReactNode {
  const [showsAutomatic, setShowsAutomatic] = useState(false);
  const control = (
    <Flex asChild align="center" gap="2">
      <Text as="label" size="2" color="gray">
        <Switch size="1" checked={showsAutomatic} onCheckedChange={setShowsAutomatic} />
        Include those that needed no person
      </Text>
    </Flex>
  );
  return (
    <Panel title="Recent actions" control={control}>
      <ActionList
        query={useActions(showsAutomatic ? {} : { needs_person: true })}
        empty="Nothing has been decided yet."
        keep={({ state }) => state !== 'pending'}
      />
    </Panel>
  );
}

export function InboxPage(): ReactNode {
  return (
    <Page title="Inbox">
      <header className="page-header">
        <Heading>Inbox</Heading>
        <Shortcuts shortcuts={SHORTCUTS} />
      </header>
      <Panel title="Waiting for approval">
        <ActionList query={useActions({ state: 'pending' })} empty="Nothing is waiting for approval." />
      </Panel>
      <OutcomesInDoubt />
      <RecentActions />
    </Page>
  );
}
