import { Button, DropdownMenu } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { Link, Outlet } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { type Identity, isSignedOut } from '../api/client.ts';
import { useIdentity } from '../api/queries.ts';
import { signOut } from '../api/session.ts';
import { Loading } from '../ui/loaded.tsx';
import logo from '../ui/logo.svg';
import { MessagePage } from '../ui/message-page.tsx';
import { CommandError } from '../ui/notice.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { IdentityContext } from './identity.ts';

function AccountMenu({ identity, onSignOut }: { identity: Identity; onSignOut: () => void }): ReactNode {
  return (
    <DropdownMenu.Root>
      <DropdownMenu.Trigger>
        <Button variant="ghost" color="gray" highContrast className="account">
          <span>
            <strong>{identity.tenant}</strong> / <SafeText>{identity.member ?? identity.kind}</SafeText>
          </span>
          <DropdownMenu.TriggerIcon />
        </Button>
      </DropdownMenu.Trigger>
      <DropdownMenu.Content align="end">
        <DropdownMenu.Label>Roles: {identity.roles.join(', ') || 'none'}</DropdownMenu.Label>
        <DropdownMenu.Item onSelect={onSignOut}>Sign out</DropdownMenu.Item>
      </DropdownMenu.Content>
    </DropdownMenu.Root>
  );
}

/** Frames every page that needs a session, and replaces it when there is none. */
export function Shell(): ReactNode {
  const { data: identity, error } = useIdentity();
  const signingOut = useMutation({ mutationFn: signOut });
  if (isSignedOut(error)) {
    return <MessagePage title="You are signed out">To sign in, ask your administrator for a sign-in link.</MessagePage>;
  }
  if (!identity && error)
    return <MessagePage title="Bursar did not answer">Reload this page to try again.</MessagePage>;
  return (
    <>
      <header className="top-bar">
        <div>
          <span className="brand">
            <img src={logo} alt="" width="24" height="24" />
            <span>Bursar</span>
          </span>
          <nav aria-label="Main">
            <Link to="/" activeOptions={{ exact: true }}>
              Inbox
            </Link>
            <Link to="/runs">Runs</Link>
          </nav>
          {identity && <AccountMenu identity={identity} onSignOut={() => signingOut.mutate()} />}
        </div>
      </header>
      <main>
        <CommandError error={signingOut.error} />
        {identity ? (
          <IdentityContext value={identity}>
            <Outlet />
          </IdentityContext>
        ) : (
          <Loading />
        )}
      </main>
    </>
  );
}
