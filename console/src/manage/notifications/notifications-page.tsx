import type { BadgeProps } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { type Delivery, type Destination, type Topic, bursar } from '../../api/client.ts';
import { formatClock } from '../../format/time.ts';
import { useViewer } from '../../session/identity.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { CommandError, Notice } from '../../ui/notice.tsx';
import { PagedList } from '../../ui/paged-list.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { Age } from '../../ui/time.tsx';
import { DialogButton, CommandForm } from '../parts/dialog-button.tsx';
import { Item, ManagePage, QuietButton, Tag } from '../parts/page.tsx';
import { counted } from '../parts/quantity.ts';
import { useIsAdmin, useList } from '../queries.ts';
import { DestinationForm, KIND_NAMES, TOPIC_NAMES, isUsual } from './destination-form.tsx';

const STATES: Record<Delivery['state'], [label: string, color: BadgeProps['color']]> = {
  pending: ['Pending', 'amber'],
  delivered: ['Delivered', 'green'],
  failed: ['Failed', 'red'],
};

function DestinationItem({ destination }: { destination: Destination }): ReactNode {
  const { name, kind, host, to, topics } = destination;
  const { tenant } = useViewer();
  const testing = useMutation({ mutationFn: () => bursar.testDestination({ tenant, name }) });
  const controls = (
    <>
      <QuietButton loading={testing.isPending} onClick={() => testing.mutate()}>
        Send a test
      </QuietButton>
      <DialogButton button="Edit">
        <DestinationForm destination={destination} />
      </DialogButton>
      <DialogButton button="Delete">
        <CommandForm
          title={`Delete ${name}?`}
          description="Nothing more is sent to it."
          confirm="Delete"
          isDangerous
          send={() => bursar.deleteDestination({ tenant, name })}
        />
      </DialogButton>
    </>
  );
  const address = <SafeText>{host ?? to?.join(', ') ?? 'The members who can act'}</SafeText>;
  const hasAll = (Object.keys(TOPIC_NAMES) as Topic[]).every(
    (topic) => topics.includes(topic) || !isUsual(topic, kind),
  );
  return (
    <Item name={name} tags={<Tag>{KIND_NAMES[kind]}</Tag>} meta={address} controls={controls}>
      <Muted>{hasAll ? 'All topics' : topics.map((topic) => TOPIC_NAMES[topic]).join(' · ')}</Muted>
      {testing.isSuccess && <output>A test is queued. The delivery log shows how it went.</output>}
      <CommandError error={testing.error} />
    </Item>
  );
}

function DeliveryItem({ delivery }: { delivery: Delivery }): ReactNode {
  const { topic, destination, for_platform, state, attempts, last_result, next_attempt_at, action_id } = delivery;
  const [label, color] = STATES[state];
  const meta = (
    <>
      <SafeText>{`to ${destination}${for_platform ? ' (the platform’s)' : ''}`}</SafeText>
      <Age verb="queued" since={delivery.created_at} />
      {attempts > 0 && <span>{counted(attempts, 'attempt')}</span>}
      {last_result !== null && <SafeText>{last_result}</SafeText>}
      {attempts > 0 && next_attempt_at !== null && <span>next attempt {formatClock(next_attempt_at)}</span>}
      {action_id !== null && (
        <Link to="/actions/$actionId" params={{ actionId: action_id }}>
          View action
        </Link>
      )}
    </>
  );
  return (
    <Item name={topic === 'test' ? 'Test' : TOPIC_NAMES[topic]} tags={<Tag color={color}>{label}</Tag>} meta={meta} />
  );
}

function Lists(): ReactNode {
  const destinations = useList(
    ['destinations'],
    async () => {
      // The server lists a destination last once it is edited.
      const page = await bursar.listDestinations();
      return { ...page, items: page.items.toSorted((a, b) => a.name.localeCompare(b.name)) };
    },
    ({ name }) => name,
  );
  return (
    <>
      <Panel title="Destinations">
        <PagedList query={destinations} empty="None yet. Add one so that approvers hear when they are needed.">
          {(destination) => <DestinationItem destination={destination} />}
        </PagedList>
      </Panel>
      <Panel title="Delivery log" hint="Newest first.">
        <PagedList
          query={useList(['deliveries'], bursar.listDeliveries, ({ id }) => id)}
          empty="Nothing has been sent yet."
        >
          {(delivery) => <DeliveryItem delivery={delivery} />}
        </PagedList>
      </Panel>
    </>
  );
}

export function NotificationsPage(): ReactNode {
  const isAdmin = useIsAdmin();
  const create = isAdmin && (
    <DialogButton button="New destination" isMain>
      <DestinationForm />
    </DialogButton>
  );
  return (
    <ManagePage title="Notifications" hint="Where to tell people of approvals, failures and budgets." control={create}>
      {isAdmin ? <Lists /> : <Notice color="gray">Only an admin can see or change notifications.</Notice>}
    </ManagePage>
  );
}
