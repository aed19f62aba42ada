import { Kbd } from '@radix-ui/themes';
import { type ReactNode, useEffect } from 'react';

export interface Shortcut {
  key: string;
  label: string;
  /** It may move the focus or open something. One key must never send a command. */
  run?: () => void;
}

const TAKES_KEYS = 'input, textarea, select, [role=combobox], [role=listbox], [role=menu]';

function isMeantForPage({ ctrlKey, metaKey, altKey, target }: KeyboardEvent): boolean {
  const isTyped = target instanceof Element && target.closest(TAKES_KEYS) !== null;
  return !(ctrlKey || metaKey || altKey || isTyped || document.querySelector('[role=dialog], [role=alertdialog]'));
}

/** Listens for keys and lists them, so that no shortcut is a secret. */
export function Shortcuts({ shortcuts }: { shortcuts: Shortcut[] }): ReactNode {
  useEffect(() => {
    function onKey(event: KeyboardEvent): void {
      const run = shortcuts.find(({ key }) => key === event.key.toLowerCase())?.run;
      if (!run || !isMeantForPage(event)) return;
      event.preventDefault();
      run();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [shortcuts]);
  return (
    <ul className="shortcuts" aria-label="Keyboard shortcuts">
      {shortcuts.map(({ key, label }) => (
        <li key={key}>
          <Kbd size="1">{key.charAt(0).toUpperCase() + key.slice(1)}</Kbd> {label}
        </li>
      ))}
    </ul>
  );
}
