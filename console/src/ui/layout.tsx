import { Flex, Heading, Text } from '@radix-ui/themes';
import { type ReactNode, useId } from 'react';

export function Page({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <Flex direction="column" gap="5">
      <title>{`${title} · Bursar`}</title>
      {children}
    </Flex>
  );
}

/** On a wide screen `aside` is beside the others. On a phone it comes between them. */
export function Columns({ children, aside, last }: Record<'children' | 'aside' | 'last', ReactNode>): ReactNode {
  return (
    <div className="columns">
      <div>{children}</div>
      <div className="aside">{aside}</div>
      <div>{last}</div>
    </div>
  );
}

interface PanelProps {
  title: string;
  hint?: ReactNode;
  control?: ReactNode;
  /** Sets the panel apart as something that a model wrote. */
  byModel?: boolean;
  children: ReactNode;
}

export function Panel({ title, hint, control, byModel, children }: PanelProps): ReactNode {
  const headingId = useId();
  return (
    <section className="panel" aria-labelledby={headingId} data-by-model={byModel}>
      <header>
        <div>
          <Heading as="h2" size="3" id={headingId}>
            {title}
          </Heading>
          {hint && <Muted>{hint}</Muted>}
        </div>
        {control}
      </header>
      <div className="panel-body">{children}</div>
    </section>
  );
}

export function Muted({ children }: { children: ReactNode }): ReactNode {
  return (
    <Text as="div" size="2" color="gray">
      {children}
    </Text>
  );
}

/** Short pieces in a line that wraps. */
export function Meta({ children }: { children: ReactNode }): ReactNode {
  return <div className="meta">{children}</div>;
}
