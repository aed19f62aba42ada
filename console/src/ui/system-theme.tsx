import { Theme } from '@radix-ui/themes';
import { type ReactNode, useSyncExternalStore } from 'react';

const prefersDark = matchMedia('(prefers-color-scheme: dark)');

function subscribe(onChange: () => void): () => void {
  prefersDark.addEventListener('change', onChange);
  return () => prefersDark.removeEventListener('change', onChange);
}

export function SystemTheme({ children }: { children: ReactNode }): ReactNode {
  const isDark = useSyncExternalStore(subscribe, () => prefersDark.matches);
  return (
    <Theme appearance={isDark ? 'dark' : 'light'} accentColor="indigo" grayColor="slate" panelBackground="solid">
      {children}
    </Theme>
  );
}
