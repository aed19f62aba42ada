import type { ReactNode } from 'react';

/** A stretch is part of a long list. The browser lays it out only when it is scrolled to, or searched. */
export function Fields({ children, isStretch }: { children: ReactNode; isStretch?: boolean }): ReactNode {
  return <dl className={isStretch ? 'fields stretch' : 'fields'}>{children}</dl>;
}

export function Field({ label, children }: { label: ReactNode; children: ReactNode }): ReactNode {
  return (
    <div className="field">
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}
