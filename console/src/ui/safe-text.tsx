import type { ReactNode } from 'react';
import { revealHidden } from '../../../src/format/text.ts';

/** For all text that the console did not write: whole, isolated from its neighbours, hidden characters marked. */
export function SafeText({ children }: { children: string }): ReactNode {
  return (
    <bdi className="safe-text" dir="ltr">
      {revealHidden(children).map(({ text, isHidden }, index) =>
        isHidden ? (
          <mark key={index} className="hidden-character" dir="ltr" title="A hidden character">
            {text}
          </mark>
        ) : (
          text
        ),
      )}
    </bdi>
  );
}
