import { Navigate, useRouteContext } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { isRefusal } from '../api/client.ts';
import { useIdentity } from '../api/queries.ts';
import { MessagePage } from '../ui/message-page.tsx';

/** The link has been spent by now. The inbox deals with whoever came without one. */
export function SignInPage(): ReactNode {
  const { signInError } = useRouteContext({ from: '/sign-in' });
  return signInError ? <FailedSignIn error={signInError} /> : <Navigate to="/" replace />;
}

function FailedSignIn({ error }: { error: Error }): ReactNode {
  const identity = useIdentity();
  if (!isRefusal(error)) {
    return <MessagePage title="Could not sign you in">Bursar did not answer. Open your link again.</MessagePage>;
  }
  if (identity.isSuccess) return <Navigate to="/" replace />;
  if (!identity.isFetched) return null;
  return (
    <MessagePage title="This link no longer works">
      A sign-in link works once, and only for a short time. Ask your administrator for a new one.
    </MessagePage>
  );
}
