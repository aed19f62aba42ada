// Freezing and unfreezing, the same for a budget as for a tenant.
import { type ReactNode, useState } from 'react';
import { type Budget, bursar } from '../../api/client.ts';
import { Notice } from '../../ui/notice.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { Age } from '../../ui/time.tsx';
import { actorInWords } from './actor.ts';
import { DialogButton, CommandForm } from './dialog-button.tsx';
import { ReasonInput, textIn } from './inputs.tsx';

type Freeze = Budget['frozen'];

interface FreezeProps {
  name: string;
  frozen: Freeze;
  /** What a freeze refuses, as the start of a sentence. */
  refused: string;
  /** Follows "Freeze" on the button. */
  noun?: string;
  send: (change: { frozen: boolean; reason: string }) => Promise<unknown>;
}

function FreezeForm({ name, frozen, refused, send }: FreezeProps): ReactNode {
  // Fixed on opening, so that someone else's freeze cannot turn this one into its opposite.
  const [freezes] = useState(frozen === null);
  const verb = freezes ? 'Freeze' : 'Unfreeze';
  const effect = freezes ? 'refused until it is unfrozen. Work in flight can still finish.' : 'allowed again at once.';
  return (
    <CommandForm
      title={`${verb} ${name}?`}
      description={`${refused} will be ${effect}`}
      confirm={verb}
      isDangerous={freezes}
      send={(form) => send({ frozen: freezes, reason: textIn(form, 'reason') })}
    >
      <ReasonInput />
    </CommandForm>
  );
}

export function FreezeButton(props: FreezeProps): ReactNode {
  return (
    <DialogButton button={`${props.frozen ? 'Unfreeze' : 'Freeze'} ${props.noun ?? ''}`.trim()}>
      <FreezeForm {...props} />
    </DialogButton>
  );
}

export function FreezeTenant({ tenant, ...rest }: { tenant: string; frozen: Freeze; noun?: string }): ReactNode {
  return (
    <FreezeButton
      {...rest}
      name={tenant}
      refused="All of this tenant’s new runs, spending and actions"
      send={(change) => bursar.freezeTenant({ tenant, ...change })}
    />
  );
}

export function FreezeNotice({ frozen }: { frozen: Freeze }): ReactNode {
  if (!frozen) return null;
  return (
    <Notice color="amber">
      <Age verb="Frozen" since={frozen.at} /> by <SafeText>{actorInWords(frozen.by)}</SafeText>:{' '}
      <SafeText>{frozen.reason}</SafeText>
    </Notice>
  );
}
