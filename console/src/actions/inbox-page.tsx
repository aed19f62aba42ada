import { Flex, Heading, Switch, Text } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { useActions } from '../api/queries.ts';
import { Page, Panel } from '../ui/layout.tsx';
import { ActionList } from './action-list.tsx';

function RecentActions(): ReactNode {
  const [showsAutomatic, setShowsAutomatic] = useState(false);
  const control = (
    <Flex asChild align="center" gap="2">
      <Text as="label" size="2" color="gray">
        <Switch size="1" checked={showsAutomatic} onCheckedChange={setShowsAutomatic} />
        Include those that needed no approval
      </Text>
    </Flex>
  );
  return (
    <Panel title="Recent actions" control={control}>
      <ActionList
        query={useActions({})}
        empty="Nothing has been decided yet."
        keep={({ state, role }) => state !== 'pending' && state !== 'unknown' && (showsAutomatic || role !== null)}
      />
    </Panel>
  );
}

export function InboxPage(): ReactNode {
  return (
    <Page title="Inbox">
      <Heading>Inbox</Heading>
      <Panel title="Waiting for approval">
        <ActionList query={useActions({ state: 'pending' })} empty="Nothing is waiting for approval." />
      </Panel>
      <Panel title="Outcome not yet known">
        <ActionList query={useActions({ state: 'unknown' })} empty="No outcome is in doubt." />
      </Panel>
      <RecentActions />
    </Page>
  );
}
