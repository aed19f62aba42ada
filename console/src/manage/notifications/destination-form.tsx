import { type ReactNode, useState } from 'react';
import { type Destination, type Output, type Topic, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { CommandForm } from '../parts/dialog-button.tsx';
import { Check, Choice, Input, badInput, listIn, textIn } from '../parts/inputs.tsx';

type Kind = Destination['kind'];

export const KIND_NAMES: Record<Kind, string> = { email: 'Email', slack: 'Slack', webhook: 'Webhook' };

export const TOPIC_NAMES: Record<Topic, string> = {
  'approval.needed': 'Approval needed',
  'approval.decided': 'Approval decided',
  'approval.lapsed': 'Approval lapsed',
  'action.ready': 'Ready to resume',
  'action.failed': 'Action failed',
  'action.unknown': 'Outcome unknown',
  'budget.threshold': 'Budget running low',
};

/** `action.ready` is for programs. */
export const isUsual = (topic: Topic, kind: Kind): boolean => topic !== 'action.ready' || kind === 'webhook';

async function save(
  tenant: string,
  kind: Kind,
  form: FormData,
  opened?: Destination,
): Promise<Output<'putDestination'>> {
  const name = opened?.name ?? textIn(form, 'name');
  const [topics, to] = [form.getAll('topic') as Topic[], listIn(form, 'to')];
  if (topics.length === 0) throw badInput('Choose at least one topic.');
  if (!opened && (await bursar.listDestinations()).items.some((other) => other.name === name)) {
    throw badInput(`A destination named "${name}" already exists. Edit that one instead.`);
  }
  const address = kind === 'email' ? { to: to.length > 0 ? to : undefined } : { url: textIn(form, 'url') };
  return bursar.putDestination({ tenant, name, kind, topics, ...address, rotate_secret: form.has('rotate') });
}

function AddressInput({ kind, opened }: { kind: Kind; opened?: Destination }): ReactNode {
  if (kind === 'email') {
    const hint = 'Separated by commas. Leave it empty to write to the members who can act.';
    return <Input key="to" label="Recipients" name="to" hint={hint} defaultValue={opened?.to?.join(', ')} />;
  }
  const hint = opened ? 'A URL can be a secret, so it is never shown. Type it again.' : 'It is never shown again.';
  const placeholder = kind === 'slack' ? 'Slack’s incoming webhook URL' : 'https://';
  return <Input key="url" label="URL" name="url" type="url" hint={hint} placeholder={placeholder} required />;
}

export function DestinationForm({ destination }: { destination?: Destination }): ReactNode {
  const { tenant } = useViewer();
  const [opened] = useState(destination);
  const [kind, setKind] = useState<Kind>(opened?.kind ?? 'email');
  const isChosen = (topic: Topic): boolean => opened?.topics.includes(topic) ?? isUsual(topic, kind);
  return (
    <CommandForm
      title={opened ? `Edit ${opened.name}` : 'New destination'}
      description="A notification links to the console. It holds no private content and cannot approve anything."
      confirm="Save"
      send={(form) => save(tenant, kind, form, opened)}
      secretOf={({ secret }) => (secret === undefined ? undefined : { noun: 'signing secret', value: secret })}
    >
      {!opened && (
        <div className="m-pair">
          <Input label="Name" name="name" hint="No spaces." required />
          <Choice
            label="Kind"
            options={KIND_NAMES}
            value={kind}
            onChange={({ target }) => setKind(target.value as Kind)}
          />
        </div>
      )}
      <AddressInput kind={kind} opened={opened} />
      <fieldset className="m-fieldset">
        <legend>Topics</legend>
        {(Object.entries(TOPIC_NAMES) as [Topic, string][]).map(([topic, words]) => (
          <Check key={`${topic} ${isChosen(topic)}`} name="topic" value={topic} defaultChecked={isChosen(topic)}>
            {words}
          </Check>
        ))}
      </fieldset>
      {opened?.kind === 'webhook' && (
        <fieldset className="m-fieldset">
          <legend>Signing secret</legend>
          <Check name="rotate">Rotate it. The old one stops being used at once.</Check>
        </fieldset>
      )}
    </CommandForm>
  );
}
