import type { ReactNode } from 'react';
import { bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Panel } from '../../ui/layout.tsx';
import { PagedList } from '../../ui/paged-list.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { Age } from '../../ui/time.tsx';
import { DialogButton, CommandForm } from '../parts/dialog-button.tsx';
import { Choice, Input, textIn } from '../parts/inputs.tsx';
import { Item, Tag } from '../parts/page.tsx';
import { type Key, useList } from '../queries.ts';

const KINDS = { service: 'Service key, for your backend', member: 'Member key, which acts as you' };

function NewKeyForm(): ReactNode {
  const { tenant, member } = useViewer();
  return (
    <CommandForm
      title="New key"
      description="A service key starts runs and spends, but cannot approve. A member key can do all that you can."
      confirm="Create key"
      send={(form) =>
        bursar.createKey({
          tenant,
          name: textIn(form, 'name'),
          ...(form.get('kind') === 'member' ? { kind: 'member', member: member ?? undefined } : { kind: 'service' }),
        })
      }
      secretOf={({ token }) => ({ noun: 'key', value: token })}
    >
      <Input label="Name" name="name" hint="Where it will be used." required maxLength={100} />
      <Choice label="Kind" name="kind" options={KINDS} />
    </CommandForm>
  );
}

function KeyItem({ item: { id, name, member, created_at } }: { item: Key }): ReactNode {
  const { tenant } = useViewer();
  const revoke = (
    <DialogButton button="Revoke">
      <CommandForm
        title={`Revoke ${name ?? id}?`}
        description="Whatever uses this key is refused from its next call. This cannot be undone."
        confirm="Revoke"
        isDangerous
        send={() => bursar.revokeKey({ tenant, key_id: id })}
      />
    </DialogButton>
  );
  const meta = (
    <>
      <SafeText>{id}</SafeText>
      <Age verb="created" since={created_at} />
    </>
  );
  const kind = <Tag>{member === null ? 'Service' : `Acts as ${member}`}</Tag>;
  return <Item name={name ?? 'Unnamed key'} tags={kind} meta={meta} controls={revoke} />;
}

export function Keys(): ReactNode {
  const create = (
    <DialogButton button="New key">
      <NewKeyForm />
    </DialogButton>
  );
  return (
    <Panel title="Keys" hint="For programs that call the API." control={create}>
      <PagedList query={useList(['keys'], bursar.listKeys, ({ id }) => id)} empty="There are no keys.">
        {(key) => <KeyItem item={key} />}
      </PagedList>
    </Panel>
  );
}
