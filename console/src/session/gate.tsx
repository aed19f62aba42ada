import { Heading, Text } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import logo from '../ui/logo.svg';

interface GateProps {
  title: string;
  lead: ReactNode;
  children?: ReactNode;
}

/** A page that stands between a person and the console, with the way forward as its children. */
export function Gate({ title, lead, children }: GateProps): ReactNode {
  return (
    <main className="gate">
      <title>{`${title} · Bursar`}</title>
      <img src={logo} alt="Bursar" width="40" height="40" />
      <div aria-live="polite">
        <Heading size="5">{title}</Heading>
        <Text as="p" color="gray" mt="2">
          {lead}
        </Text>
      </div>
      {children}
    </main>
  );
}
