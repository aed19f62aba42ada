import type { ReactNode } from 'react';
import { type Member, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Panel } from '../../ui/layout.tsx';
import { PagedList } from '../../ui/paged-list.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { DialogButton, CommandForm } from '../parts/dialog-button.tsx';
import { Item, ManagePage, Tag } from '../parts/page.tsx';
import { useIsAdmin, useMembers } from '../queries.ts';
import { Keys } from './keys.tsx';
import { AddMemberForm, RolesForm } from './member-form.tsx';

function MemberItem({ member }: { member: Member }): ReactNode {
  const viewer = useViewer();
  const isViewer = member.id === viewer.member;
  const controls = useIsAdmin() && (
    <>
      <DialogButton button="Change roles">
        <RolesForm member={member} />
      </DialogButton>
      <DialogButton button="Remove">
        <CommandForm
          title={isViewer ? 'Remove yourself?' : `Remove ${member.id}?`}
          description={`${isViewer ? 'Your' : 'Their'} sessions, keys, runs and approvals that have not yet run stop working at once.`}
          confirm="Remove"
          isDangerous
          send={() => bursar.removeMember({ tenant: viewer.tenant, member: member.id })}
        />
      </DialogButton>
    </>
  );
  const meta = (
    <>
      <SafeText>{member.email ?? 'No email'}</SafeText>
      {member.roles.length === 0 ? <span>View only</span> : member.roles.map((role) => <Tag key={role}>{role}</Tag>)}
    </>
  );
  return <Item name={member.id} tags={isViewer && <Tag color="indigo">You</Tag>} meta={meta} controls={controls} />;
}

export function MembersPage(): ReactNode {
  const isAdmin = useIsAdmin();
  const add = isAdmin && (
    <DialogButton button="Add member" isMain>
      <AddMemberForm />
    </DialogButton>
  );
  return (
    <ManagePage title="Members" hint="Who can see this tenant, and what each may do." control={add}>
      <Panel title="People" hint={!isAdmin && 'Only an admin can change members or see keys.'}>
        <PagedList query={useMembers()} empty="There are no members.">
          {(member) => <MemberItem member={member} />}
        </PagedList>
      </Panel>
      {isAdmin && <Keys />}
    </ManagePage>
  );
}
