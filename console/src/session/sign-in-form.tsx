import { Button, Text, TextField } from '@radix-ui/themes';
import { useMutation, useQuery } from '@tanstack/react-query';
import { type ReactNode, useId, useState } from 'react';
import { getSignInMethods, requestLink } from '../api/session.ts';
import { Notice, errorInWords } from '../ui/notice.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { Gate } from './gate.tsx';

export interface Setback {
  title: string;
  cause: string;
  /** The provider would otherwise send the same account straight back. */
  needsOtherAccount?: boolean;
}

interface EmailFormProps {
  initial: string | undefined;
  isSending: boolean;
  isSecondary: boolean;
  onSubmit: (email: string) => void;
}

function EmailForm({ initial = '', isSending, isSecondary, onSubmit }: EmailFormProps): ReactNode {
  const id = useId();
  const [email, setEmail] = useState(initial);
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit(email);
      }}
    >
      <Text as="label" htmlFor={id} weight="medium">
        Email address
      </Text>
      <TextField.Root
        id={id}
        type="email"
        name="email"
        autoComplete="email"
        size="3"
        required
        value={email}
        onChange={({ target }) => setEmail(target.value)}
      />
      <Button
        size="3"
        mt="1"
        loading={isSending}
        {...(isSecondary && { variant: 'surface', color: 'gray', highContrast: true })}
      >
        Email me a link
      </Button>
    </form>
  );
}

/** Offers each way to sign in that the server has. All of them lead to `next`. */
export function SignInForm({ next, setback }: { next: string; setback?: Setback }): ReactNode {
  const { data: methods, error } = useQuery({
    queryKey: ['sign-in-methods'],
    queryFn: getSignInMethods,
    refetchInterval: false,
  });
  const [sentTo, setSentTo] = useState<string>();
  const sending = useMutation({ mutationFn: (email: string) => requestLink(email, next).then(() => setSentTo(email)) });
  if (!methods) return error && <Gate title="Bursar did not answer" lead="Reload this page to try again." />;

  if (sentTo !== undefined) {
    return (
      <Gate
        title="Check your email"
        lead={
          <>
            If{' '}
            <strong>
              <SafeText>{sentTo}</SafeText>
            </strong>{' '}
            belongs to a member, a sign-in link is on its way. It works once, within an hour.
          </>
        }
      >
        <Button size="3" variant="surface" color="gray" highContrast onClick={() => setSentTo(undefined)}>
          Ask for another link
        </Button>
      </Gate>
    );
  }
  if (!methods.email && !methods.oidc) {
    return (
      <Gate
        title={setback?.title ?? 'You are signed out'}
        lead={`${setback?.cause ?? ''} To sign in, ask your administrator for a sign-in link.`}
      >
        <Text as="p" size="1" color="gray" className="gate-note">
          Administrators: set <code>BURSAR_SMTP_URL</code> or <code>BURSAR_OIDC_ISSUER</code>, and people can sign in by
          themselves.
        </Text>
      </Gate>
    );
  }
  const oidcQuery = new URLSearchParams({ next, ...(setback?.needsOtherAccount && { prompt: 'login' }) });
  return (
    <Gate title={setback?.title ?? 'Sign in to Bursar'} lead={setback?.cause ?? 'Use your work account to continue.'}>
      {methods.oidc && (
        <Button size="3" asChild>
          <a href={`${methods.oidc.url}?${oidcQuery.toString()}`}>Continue with {methods.oidc.name}</a>
        </Button>
      )}
      {methods.oidc && methods.email && <div className="gate-divider">or</div>}
      {methods.email && (
        <EmailForm
          initial={sending.variables}
          isSending={sending.isPending}
          isSecondary={methods.oidc !== null}
          onSubmit={sending.mutate}
        />
      )}
      {sending.error && <Notice color="red">{errorInWords(sending.error)}</Notice>}
    </Gate>
  );
}
