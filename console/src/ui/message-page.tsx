// Pages that say one thing and show no data.
import { Heading, Text } from '@radix-ui/themes';
import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import logo from './logo.svg';

export function MessagePage({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <div className="message-page">
      <title>{`${title} · Bursar`}</title>
      <img src={logo} alt="Bursar" width="40" height="40" />
      <Heading>{title}</Heading>
      <Text as="p" color="gray">
        {children}
      </Text>
    </div>
  );
}

export function NotFoundPage(): ReactNode {
  return (
    <MessagePage title="No such page">
      Check the address, or <Link to="/">go to the inbox</Link>.
    </MessagePage>
  );
}

export function CrashPage(): ReactNode {
  return <MessagePage title="This page could not be shown">Reload it to try again.</MessagePage>;
}
