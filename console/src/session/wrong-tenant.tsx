// What a tab shows when the session is in another tenant than the page is for.
import { Button } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import type { Identity } from '../api/client.ts';
import { HOME_PATH, currentPage, signOut, switchTenant } from '../api/session.ts';
import { Notice, errorInWords } from '../ui/notice.tsx';
import { Gate } from './gate.tsx';

interface ChoiceProps {
  label: string;
  act: () => Promise<unknown>;
  homeLabel: string;
}

function Choice({ label, act, homeLabel }: ChoiceProps): ReactNode {
  const acting = useMutation({ mutationFn: act });
  return (
    <>
      <Button size="3" loading={acting.isPending} onClick={() => acting.mutate()}>
        {label}
      </Button>
      <Button size="3" variant="surface" color="gray" highContrast asChild>
        <a href={HOME_PATH}>{homeLabel}</a>
      </Button>
      {acting.error && <Notice color="red">{errorInWords(acting.error)}</Notice>}
    </>
  );
}

export function MovedByAnotherTab({ tenant }: { tenant: string }): ReactNode {
  return (
    <Gate
      title="You changed tenant in another tab"
      lead={
        <>
          This tab was showing <strong>{tenant}</strong>. It has stopped, so that nothing happens in the wrong tenant.
        </>
      }
    >
      <Choice
        label={`Switch back to ${tenant}`}
        act={() => switchTenant(tenant, currentPage())}
        homeLabel="Go to the other tenant"
      />
    </Gate>
  );
}

export function LinkForAnotherTenant({ identity, wanted }: { identity: Identity; wanted: string }): ReactNode {
  const maySwitch = identity.tenants.includes(wanted);
  const obstacle = identity.verified_email
    ? `Your address, ${identity.verified_email}, is not a member there.`
    : 'The link that you signed in with works for one tenant only.';
  const way = maySwitch
    ? { label: `Switch to ${wanted}`, act: () => switchTenant(wanted, currentPage()) }
    : { label: 'Sign out to use another account', act: () => signOut(currentPage()) };
  return (
    <Gate
      title="This link is for another tenant"
      lead={
        <>
          It is for <strong>{wanted}</strong>, and you are signed in to <strong>{identity.tenant}</strong>.{' '}
          {!maySwitch && obstacle}
        </>
      }
    >
      <Choice {...way} homeLabel={`Stay in ${identity.tenant}`} />
    </Gate>
  );
}
