import '@radix-ui/themes/styles.css';
import './styles.css';
import { QueryClientProvider } from '@tanstack/react-query';
import { RouterProvider } from '@tanstack/react-router';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { queryClient } from './api/queries.ts';
import { redeemSignInLink } from './api/session.ts';
import { createConsoleRouter } from './router.tsx';
import { SystemTheme } from './ui/system-theme.tsx';

// A link works once, so it is spent before React, which may run anything twice.
const router = createConsoleRouter({ signInError: await redeemSignInLink() });

createRoot(document.getElementById('root') as HTMLElement).render(
  <StrictMode>
    <SystemTheme>
      <QueryClientProvider client={queryClient}>
        <RouterProvider router={router} />
      </QueryClientProvider>
    </SystemTheme>
  </StrictMode>,
);
