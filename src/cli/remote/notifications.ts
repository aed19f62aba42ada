import { setTimeout } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { BursarError, problem } from '../../api/problem.ts';
import type { Delivery, Destination, Request, Topic } from '../../api/types.ts';
import { defaultFlag, limitFlag, list } from './flags.ts';
import { find, newest } from './pages.ts';
import { type Session, remote } from './session.ts';
import { readLine } from './streams.ts';
import { type Columns, inline, moment, paragraphs, table } from './text.ts';

const TEST_POLL_MS = 250;
const TEST_PATIENCE_MS = 30_000;

const COLUMNS: Columns<Destination> = {
  NAME: ({ name }) => name,
  KIND: ({ kind }) => kind,
  TO: ({ host, to }) => host ?? to?.join(', ') ?? 'members who can act',
  TOPICS: ({ topics }) => topics.join(', '),
};

async function readDestinations(session: Session): Promise<Destination[]> {
  const { items } = session.isForPlatform
    ? await session.bursar.listPlatformDestinations()
    : await (await session.inTenant()).bursar.listDestinations();
  return items;
}

async function listDestinations(session: Session): Promise<void> {
  await session.printList(await readDestinations(session), COLUMNS, 'No destinations.');
}

interface DestinationFlags {
  webhook?: string;
  slack?: string;
  email?: string[] | true;
  topics?: Topic[];
  rotateSecret?: boolean;
}

async function addressFrom(flags: DestinationFlags): Promise<Pick<Request<'putDestination'>, 'kind' | 'url' | 'to'>> {
  if (flags.email) return { kind: 'email', to: flags.email === true ? undefined : flags.email };
  const url = flags.webhook ?? flags.slack;
  if (url === undefined) throw new Error('Say where to send them, with --webhook, --slack or --email.');
  return { kind: flags.webhook === undefined ? 'slack' : 'webhook', url: url === '-' ? await readLine() : url };
}

async function setDestination(session: Session, name: string, flags: DestinationFlags): Promise<void> {
  const address = await addressFrom(flags);
  const topics = flags.topics ?? (await readDestinations(session)).find((other) => other.name === name)?.topics;
  const terms = { name, ...address, topics, rotate_secret: flags.rotateSecret };
  const saved = session.isForPlatform
    ? await session.bursar.putPlatformDestination(terms)
    : await session.bursar.putDestination({ ...terms, tenant: (await session.inTenant()).tenant });
  const secret = saved.secret && inline(`Its signing secret, shown only this once: ${saved.secret}`);
  await session.print(saved, paragraphs(table([saved], COLUMNS), secret));
}

async function deleteDestination(session: Session, name: string): Promise<void> {
  const deleted = session.isForPlatform
    ? await session.bursar.deletePlatformDestination({ name })
    : await session.bursar.deleteDestination({ name, tenant: (await session.inTenant()).tenant });
  await session.print(deleted, inline(`Deleted the destination ${name}.`));
}

/** Waits for the first attempt, since its result is what the person wants to know. */
async function testDestination(session: Session, name: string): Promise<void> {
  const { bursar, tenant } = await session.inTenant();
  const queued = await bursar.testDestination({ tenant, name });
  const deadlineMs = Date.now() + TEST_PATIENCE_MS;
  let delivery: Delivery = queued;
  while (delivery.last_result === null && Date.now() < deadlineMs) {
    await setTimeout(TEST_POLL_MS);
    delivery = (await find(bursar.listDeliveries, ({ id }) => id === queued.id)) ?? queued;
  }
  if (delivery.state !== 'delivered') {
    const cause = delivery.last_result ?? 'It is still queued. Is a worker running?';
    throw new BursarError(problem('unavailable', `The test has not reached ${name}. ${cause}`));
  }
  await session.print(delivery, inline(`The test reached ${name}.`));
}

async function listDeliveries(session: Session, { limit }: { limit: number }): Promise<void> {
  await session.printList(
    await newest((await session.inTenant()).bursar.listDeliveries, limit),
    {
      CREATED: ({ created_at }) => moment(created_at),
      DESTINATION: ({ destination, for_platform }) => (for_platform ? `${destination} (platform)` : destination),
      TOPIC: ({ topic }) => topic,
      STATE: ({ state }) => state,
      ATTEMPTS: ({ attempts }) => attempts,
      'NEXT ATTEMPT': ({ next_attempt_at }) => moment(next_attempt_at),
      RESULT: ({ last_result }) => last_result,
    },
    'No deliveries.',
  );
}

export function addNotificationCommands(notifications: Command): void {
  const shared = defaultFlag('destinations, which hear of every tenant');
  notifications.command('list').description('list destinations').addOption(shared).action(remote(listDestinations));
  notifications
    .command('set <name>')
    .description('create or change a destination')
    .addOption(
      new Option('--webhook <url>', 'a signed webhook; "-" reads the URL from standard input').conflicts([
        'slack',
        'email',
      ]),
    )
    .addOption(new Option('--slack <url>', 'a Slack incoming webhook; "-" likewise').conflicts('email'))
    .option('--email [addresses]', 'email these addresses, or else the members who can act', list)
    .option(
      '--topics <topics>',
      'such as approval.needed,action.failed (default: as before, or all that suit the kind)',
      list,
    )
    .option('--rotate-secret', 'give a webhook a new signing secret')
    .addOption(shared)
    .action(remote(setDestination));
  notifications
    .command('delete <name>')
    .description('stop sending to a destination')
    .addOption(shared)
    .action(remote(deleteDestination));
  notifications
    .command('test <name>')
    .description('send a test, and wait for its result')
    .action(remote(testDestination));
  notifications
    .command('log')
    .description('list deliveries, newest first')
    .addOption(limitFlag(50))
    .action(remote(listDeliveries));
}
