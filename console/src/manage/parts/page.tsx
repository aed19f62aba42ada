// The frame and the rows that every management page is made of.
import '../manage.css';
import { Badge, type BadgeProps, Button, type ButtonProps, Heading } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { Meta, Muted, Page } from '../../ui/layout.tsx';
import { SafeText } from '../../ui/safe-text.tsx';

interface ManagePageProps {
  title: string;
  hint: string;
  control?: ReactNode;
  children: ReactNode;
}

export function ManagePage({ title, hint, control, children }: ManagePageProps): ReactNode {
  return (
    <Page title={title}>
      <header className="page-header">
        <div>
          <Heading>{title}</Heading>
          <Muted>{hint}</Muted>
        </div>
        {control}
      </header>
      {children}
    </Page>
  );
}

interface ItemProps {
  name: string;
  tags?: ReactNode;
  meta?: ReactNode;
  controls?: ReactNode;
  children?: ReactNode;
}

/** One row of a list. Its name tells a screen reader what its buttons act on. */
export function Item({ name, tags, meta, controls, children }: ItemProps): ReactNode {
  return (
    <article className="m-item" aria-label={name}>
      <div className="m-item-head">
        <div className="row-title">
          <SafeText>{name}</SafeText>
          {tags}
        </div>
        {meta && <Meta>{meta}</Meta>}
      </div>
      {children && <div className="m-item-body">{children}</div>}
      {controls && <div className="m-controls">{controls}</div>}
    </article>
  );
}

export function Tag({ color = 'gray', children }: { color?: BadgeProps['color']; children: string }): ReactNode {
  return (
    <Badge className="label" color={color} highContrast>
      <SafeText>{children}</SafeText>
    </Badge>
  );
}

export function QuietButton(props: ButtonProps): ReactNode {
  return <Button type="button" variant="surface" color="gray" highContrast {...props} />;
}

/** Its content is mounted, and so fetched, only while it is open. */
export function Disclosure({ summary, children }: { summary: ReactNode; children: ReactNode }): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <details className="m-disclosure" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {isOpen && <div className="m-stack">{children}</div>}
    </details>
  );
}
