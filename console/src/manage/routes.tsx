import type { AnyRoute } from '@tanstack/react-router';

/** The pages for running a tenant, under the route that needs a session. */
export const manageRoutes = (_parent: AnyRoute): AnyRoute[] => [];
