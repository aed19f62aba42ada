import { Argument, type Command } from 'commander';
import type { Output } from '../../api/types.ts';
import { collect } from '../../client/pages.ts';
import { type Session, remote } from './session.ts';
import { warn } from './streams.ts';
import { inline, moment } from './text.ts';

const KINDS = ['service', 'member', 'platform'] as const;

async function listKeys(session: Session): Promise<void> {
  const { bursar } = await session.inTenant();
  await session.printList(
    await collect(bursar.listKeys),
    {
      KEY: ({ id }) => id,
      KIND: ({ kind }) => kind,
      MEMBER: ({ member }) => member,
      NAME: ({ name }) => name,
      CREATED: ({ created_at }) => moment(created_at),
    },
    'No keys. Add one with: bursar keys create service',
  );
}

async function createKey(
  session: Session,
  kind: (typeof KINDS)[number],
  member: string | undefined,
  { name }: { name?: string },
): Promise<void> {
  let key: Output<'createKey'>;
  if (kind === 'platform') {
    if ((member ?? name) !== undefined) throw new Error('A platform key has no member and no name.');
    key = await session.bursar.createPlatformKey();
  } else {
    const { bursar, tenant } = await session.inTenant();
    key = await bursar.createKey({ tenant, kind, member, name });
  }
  // Only the token goes to standard output, so that `$(bursar keys create …)` captures it.
  if (!session.wantsJson) warn(`Created the ${kind} key ${inline(key.id)}. Its token is shown only this once.\n`);
  await session.print(key, inline(key.token));
}

async function revokeKey(session: Session, key_id: string): Promise<void> {
  const revoked = session.isForPlatform
    ? await session.bursar.revokePlatformKey({ key_id })
    : await session.bursar.revokeKey({ tenant: (await session.inTenant()).tenant, key_id });
  await session.print(revoked, inline(`Revoked ${key_id}.`));
}

export function addKeyCommands(keys: Command): void {
  keys.command('list').description('list the service and member keys that work').action(remote(listKeys));
  keys
    .command('create')
    .description('create a service, member or platform key, and print its token')
    .addArgument(new Argument('<kind>', 'who will hold it').choices(KINDS))
    .argument('[member]', "for a member key: the member's id")
    .option('--name <name>', 'what it is for')
    .action(remote(createKey));
  keys
    .command('revoke <id>')
    .description('revoke a key')
    .option('--platform', 'it is a platform key')
    .action(remote(revokeKey));
}
