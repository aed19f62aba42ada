import { createContext, use } from 'react';
import type { Identity } from '../api/client.ts';

export const IdentityContext = createContext<Identity | null>(null);

/** For pages inside the shell, which shows them only to someone signed in. */
export const useViewer = (): Identity => use(IdentityContext) as Identity;
