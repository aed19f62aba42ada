// Where a sign-in link opens, and where a sign-in through a provider ends if it fails.
import { Button } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { Navigate, useRouteContext } from '@tanstack/react-router';
import { type ReactNode, useEffect } from 'react';
import { isSignedOut } from '../api/client.ts';
import { useIdentity } from '../api/queries.ts';
import { type OidcFailure, arrival, signInWithLink } from '../api/session.ts';
import { Notice, errorInWords } from '../ui/notice.tsx';
import { Gate } from './gate.tsx';
import { type Setback, SignInForm } from './sign-in-form.tsx';

const SPENT_LINK: Setback = {
  title: 'This link no longer works',
  cause: 'A sign-in link works once, and only for an hour.',
};

const OIDC_SETBACKS: Record<OidcFailure, Setback> = {
  expired: { title: 'That sign-in has expired', cause: 'It took too long, or began in another browser. Start again.' },
  provider_error: {
    title: 'Your provider did not sign you in',
    cause: 'The sign-in was canceled or refused there. If it keeps happening, tell your administrator.',
  },
  unverified: {
    title: 'Your email address is not verified',
    cause: 'Your provider did not confirm an address for that account. Verify it there, or use another account.',
    needsOtherAccount: true,
  },
  not_a_member: {
    title: 'That account is not a member',
    cause: 'No tenant has a member with its email address. Ask your administrator to add you, or use another account.',
    needsOtherAccount: true,
  },
  unavailable: {
    title: 'Could not sign you in',
    cause: 'Bursar could not complete the sign-in with your provider. If it keeps happening, tell your administrator.',
  },
};

/** Someone who opens a mail twice is signed in already, and only wants the page. */
function SpentLink(): ReactNode {
  const { isSuccess, isFetched } = useIdentity();
  useEffect(() => {
    if (isSuccess) location.replace(arrival.next);
  }, [isSuccess]);
  return isFetched && !isSuccess && <SignInForm next={arrival.next} setback={SPENT_LINK} />;
}

function UnspentLink({ firstError }: { firstError: Error | undefined }): ReactNode {
  const signingIn = useMutation({ mutationFn: signInWithLink });
  const error = signingIn.isIdle ? firstError : signingIn.error;
  if (isSignedOut(error)) return <SpentLink />;
  return (
    <Gate title="Finish signing in" lead="Continue only if you asked for this link.">
      <Button size="3" loading={signingIn.isPending} onClick={() => signingIn.mutate()}>
        Continue
      </Button>
      {error && <Notice color="red">{errorInWords(error)}</Notice>}
    </Gate>
  );
}

export function SignInPage(): ReactNode {
  const { signInError } = useRouteContext({ from: '/sign-in' });
  if (signInError || (arrival.token && arrival.isMailed)) return <UnspentLink firstError={signInError} />;
  const setback = Object.entries(OIDC_SETBACKS).find(([failure]) => failure === arrival.failed)?.[1];
  if (setback) return <SignInForm next={arrival.next} setback={setback} />;
  return <Navigate to="/" replace />;
}
