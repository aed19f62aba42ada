import { type AnyRoute, createRoute, lazyRouteComponent } from '@tanstack/react-router';

// Each page loads on its first visit, so that the inbox does not wait for charts or a YAML parser.
const PAGES = {
  '/overview': lazyRouteComponent(() => import('./overview/overview-page.tsx'), 'OverviewPage'),
  '/tools': lazyRouteComponent(() => import('./tools/tools-page.tsx'), 'ToolsPage'),
  '/budgets': lazyRouteComponent(() => import('./budgets/budgets-page.tsx'), 'BudgetsPage'),
  '/policy': lazyRouteComponent(() => import('./policy/policy-page.tsx'), 'PolicyPage'),
  '/members': lazyRouteComponent(() => import('./members/members-page.tsx'), 'MembersPage'),
  '/audit': lazyRouteComponent(() => import('./audit/audit-page.tsx'), 'AuditPage'),
  '/notifications': lazyRouteComponent(() => import('./notifications/notifications-page.tsx'), 'NotificationsPage'),
  '/platform': lazyRouteComponent(() => import('./platform/platform-page.tsx'), 'PlatformPage'),
};

/** The pages for running a tenant, under the route that needs a session. */
export const manageRoutes = (parent: AnyRoute): AnyRoute[] =>
  Object.entries(PAGES).map(([path, component]) => createRoute({ getParentRoute: () => parent, path, component }));
