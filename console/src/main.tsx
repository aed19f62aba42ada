import '@radix-ui/themes/styles.css';
import './styles.css';
import './session/session.css';
import { QueryClientProvider } from '@tanstack/react-query';
import { RouterProvider } from '@tanstack/react-router';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { queryClient } from './api/queries.ts';
import { arrive } from './api/session.ts';
import { createConsoleRouter } from './router.tsx';
import { SystemTheme } from './ui/system-theme.tsx';

// A link works once, so it is spent before React, which may run anything twice.
const router = createConsoleRouter({ signInError: await arrive() });

createRoot(document.getElementById('root') as HTMLElement).render(
  <StrictMode>
    <SystemTheme>
      <QueryClientProvider client={queryClient}>
        <RouterProvider router={router} />
      </QueryClientProvider>
    </SystemTheme>
  </StrictMode>,
);
