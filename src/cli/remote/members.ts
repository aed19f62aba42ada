import type { Command } from 'commander';
import type { Member } from '../../api/types.ts';
import { list } from './flags.ts';
import { collect } from '../../client/pages.ts';
import { find } from './pages.ts';
import { type Session, remote } from './session.ts';
import { warn } from './streams.ts';
import { type Columns, inline, moment, table } from './text.ts';

const COLUMNS: Columns<Member> = {
  MEMBER: ({ id }) => id,
  ROLES: ({ roles }) => roles.join(', '),
  EMAIL: ({ email }) => email,
};

async function listMembers(session: Session): Promise<void> {
  const { bursar } = await session.inTenant();
  const whenEmpty = 'No members. Add one with: bursar members set <id> --roles admin';
  await session.printList(await collect(bursar.listMembers), COLUMNS, whenEmpty);
}

async function setMember(
  session: Session,
  member: string,
  flags: { roles?: string[] | false; email?: string | false },
): Promise<void> {
  const { bursar, tenant } = await session.inTenant();
  const roles = flags.roles ?? (await find(bursar.listMembers, ({ id }) => id === member))?.roles;
  const email = flags.email === false ? null : flags.email;
  const saved = await bursar.putMember({ tenant, member, roles: roles || [], email });
  await session.print(saved, table([saved], COLUMNS));
}

async function removeMember(session: Session, member: string): Promise<void> {
  const { bursar, tenant } = await session.inTenant();
  await session.print(await bursar.removeMember({ tenant, member }), inline(`Removed ${member} from ${tenant}.`));
}

async function createLink(session: Session, member: string): Promise<void> {
  const { bursar, tenant } = await session.inTenant();
  const link = await bursar.createSignInLink({ tenant, member });
  const url = session.url + link.path;
  if (!session.wantsJson) warn(`This link signs ${inline(member)} in once, until ${moment(link.expires_at)}.\n`);
  await session.print({ ...link, url }, inline(url));
}

export function addMemberCommands(members: Command): void {
  members.command('list').description('list members').action(remote(listMembers));
  members
    .command('set <id>')
    .description('add or change a member; what you leave out is kept')
    .option('--roles <roles>', 'all of their roles, such as admin,finance', list)
    .option('--no-roles', 'take every role away')
    .option('--email <address>', 'for sign-in and notifications')
    .option('--no-email', 'forget their address')
    .action(remote(setMember));
  members
    .command('remove <id>')
    .description('remove a member; their keys, approvals and runs stop working')
    .action(remote(removeMember));
  members.command('link <id>').description('print a link that signs a member in once').action(remote(createLink));
}
