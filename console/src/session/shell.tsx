import { type UseQueryResult, useMutation } from '@tanstack/react-query';
import { Outlet } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import { BursarError } from '../../../src/client/index.ts';
import { type Identity, isSignedOut, pinTenant } from '../api/client.ts';
import { useIdentity } from '../api/queries.ts';
import { arrival, currentPage, signOut, switchTenant } from '../api/session.ts';
import { Loading } from '../ui/loaded.tsx';
import logo from '../ui/logo.svg';
import { CommandError } from '../ui/notice.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Age } from '../ui/time.tsx';
import { AccountMenu } from './account-menu.tsx';
import { Gate } from './gate.tsx';
import { IdentityContext } from './identity.ts';
import { Navigation } from './navigation.tsx';
import { SignInForm } from './sign-in-form.tsx';
import { LinkForAnotherTenant, MovedByAnotherTab } from './wrong-tenant.tsx';

/** A query without data forgets its error while it asks again, which would wipe the sign-in form. */
function useLastError({ error, isPending }: UseQueryResult): Error | null {
  const [last, setLast] = useState(error);
  if (!isPending && error !== last) setLast(error);
  return isPending ? last : error;
}

/** Any member may ask who they are, so this refusal can only be about the tenant that the tab names. */
const isWrongTenant = (error: Error | null): boolean => error instanceof BursarError && error.code === 'forbidden';

function FrozenBanner({ identity: { tenant, frozen } }: { identity: Identity }): ReactNode {
  if (!frozen) return null;
  return (
    <aside className="frozen-banner" aria-label="Freeze">
      <p>
        <strong>{tenant} is frozen.</strong> No new run, model call or action can start, even an approved one.
      </p>
      <p>
        <Age verb="Frozen" since={frozen.at} /> by <SafeText>{frozen.by.replace(/^\w+:/, '')}</SafeText>:{' '}
        <SafeText>{frozen.reason}</SafeText>
      </p>
    </aside>
  );
}

/** Frames every page that needs a session, and replaces it when there is none or it is in the wrong tenant. */
export function Shell(): ReactNode {
  const query = useIdentity();
  const { data: identity } = query;
  const error = useLastError(query);
  const leaving = useMutation({ mutationFn: (leave: () => Promise<never>) => leave() });

  const loading = (
    <main>
      <Loading />
    </main>
  );
  if (leaving.isPending) return loading;
  if (isSignedOut(error)) return <SignInForm next={currentPage()} />;
  if (!identity) return error ? <Gate title="Bursar did not answer" lead="Reload this page to try again." /> : loading;
  if (arrival.tenant && arrival.tenant !== identity.tenant)
    return <LinkForAnotherTenant identity={identity} wanted={arrival.tenant} />;
  if (isWrongTenant(error)) return <MovedByAnotherTab tenant={identity.tenant} />;

  // Here and not in an effect, because the pages' own effects run first and make calls.
  pinTenant(identity.tenant);
  return (
    <div className="shell">
      <header className="shell-bar">
        <span className="brand">
          <img src={logo} alt="" width="24" height="24" />
          Bursar
        </span>
        <AccountMenu
          identity={identity}
          onSwitch={(tenant) => leaving.mutate(() => switchTenant(tenant))}
          onSignOut={() => leaving.mutate(signOut)}
        />
        <Navigation identity={identity} />
      </header>
      <FrozenBanner identity={identity} />
      <main>
        <CommandError error={leaving.error} />
        <IdentityContext value={identity}>
          <Outlet />
        </IdentityContext>
      </main>
    </div>
  );
}
