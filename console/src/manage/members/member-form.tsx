import { type ReactNode, useState } from 'react';
import { type Member, type Policy, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Muted } from '../../ui/layout.tsx';
import { Notice } from '../../ui/notice.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { CommandForm } from '../parts/dialog-button.tsx';
import { Check, Input, badInput, listIn, textIn } from '../parts/inputs.tsx';
import { collect } from '../../../../src/client/pages.ts';
import { useMembers, usePolicy } from '../queries.ts';

/** The built-in roles, those that policy names and those that anyone holds, each with what it allows. */
function rolesOnOffer(policy: Policy | undefined, held: string[]): Map<string, string> {
  const roles = new Map([
    ['admin', 'Changes budgets, policy, members and keys'],
    ['operator', 'Starts and cancels runs'],
  ]);
  for (const [tool, { decision, role = 'admin' }] of Object.entries(policy?.tools ?? {})) {
    if (decision !== 'approve') continue;
    roles.set(role, roles.has(role) ? `${roles.get(role)}; approves ${tool}` : `Approves ${tool}`);
  }
  for (const role of held) if (!roles.has(role)) roles.set(role, '');
  return roles;
}

const rolesIn = (form: FormData): string[] => [...(form.getAll('role') as string[]), ...listIn(form, 'other_roles')];

function RoleInputs({ held }: { held: string[] }): ReactNode {
  const inUse = useMembers().data?.pages.flatMap(({ items }) => items.flatMap((member) => member.roles)) ?? [];
  const roles = rolesOnOffer(usePolicy().data?.effective, [...held, ...inUse]);
  return (
    <>
      <fieldset className="m-fieldset">
        <legend>Roles</legend>
        {[...roles].map(([role, allows]) => (
          <Check key={role} name="role" value={role} defaultChecked={held.includes(role)}>
            <SafeText>{role}</SafeText>
            <Muted>
              <SafeText>{allows}</SafeText>
            </Muted>
          </Check>
        ))}
      </fieldset>
      <Input label="Other roles" name="other_roles" hint="Separated by commas, such as finance, support." />
    </>
  );
}

/** The same call replaces a member's roles, which adding must never do by accident. */
async function add(tenant: string, form: FormData): Promise<Member> {
  const member = textIn(form, 'member');
  if ((await collect(bursar.listMembers)).some(({ id }) => id === member)) {
    throw badInput(`"${member}" is already a member. Change their roles instead.`);
  }
  return bursar.putMember({ tenant, member, roles: rolesIn(form), email: textIn(form, 'email') || undefined });
}

export function AddMemberForm(): ReactNode {
  const { tenant } = useViewer();
  return (
    <CommandForm
      title="Add a member"
      description="Every member can view runs, budgets and the audit log. Roles allow more."
      confirm="Add"
      send={(form) => add(tenant, form)}
    >
      <Input label="Member ID" name="member" hint="How they are named in approvals and the audit log." required />
      <Input
        label="Email"
        name="email"
        type="email"
        hint="For signing in and notifications. It cannot be added or changed here later."
      />
      <RoleInputs held={[]} />
    </CommandForm>
  );
}

export function RolesForm({ member }: { member: Member }): ReactNode {
  const viewer = useViewer();
  const [held] = useState(member.roles);
  return (
    <CommandForm
      title={`Roles of ${member.id}`}
      description="Changes apply at once. An approval that has not yet run needs its approver to still hold the role."
      confirm="Save"
      send={(form) => bursar.putMember({ tenant: viewer.tenant, member: member.id, roles: rolesIn(form) })}
    >
      {member.id === viewer.member && <Notice color="amber">If you give up admin, you cannot take it back.</Notice>}
      <RoleInputs held={held} />
    </CommandForm>
  );
}
