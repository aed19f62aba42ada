import { type Router, createRootRouteWithContext, createRoute, createRouter } from '@tanstack/react-router';
import { ActionPage } from './actions/action-page.tsx';
import { InboxPage } from './actions/inbox-page.tsx';
import { AttentionPage } from './attention/attention-page.tsx';
import { manageRoutes } from './manage/routes.tsx';
import { parseRunFilter } from './runs/run-filters.tsx';
import { RunPage } from './runs/run-page.tsx';
import { RunsPage } from './runs/runs-page.tsx';
import { Shell } from './session/shell.tsx';
import { SignInPage } from './session/sign-in-page.tsx';
import { CrashPage, NotFoundPage } from './ui/message-page.tsx';

interface Context {
  signInError: Error | undefined;
}

const root = createRootRouteWithContext<Context>()();
const signedIn = createRoute({ getParentRoute: () => root, id: 'signed-in', component: Shell });

const routeTree = root.addChildren([
  createRoute({ getParentRoute: () => root, path: '/sign-in', component: SignInPage }),
  signedIn.addChildren([
    createRoute({ getParentRoute: () => signedIn, path: '/', component: InboxPage }),
    createRoute({ getParentRoute: () => signedIn, path: '/actions/$actionId', component: ActionPage }),
    createRoute({ getParentRoute: () => signedIn, path: '/attention', component: AttentionPage }),
    ...manageRoutes(signedIn),
    createRoute({ getParentRoute: () => signedIn, path: '/runs', component: RunsPage, validateSearch: parseRunFilter }),
    createRoute({ getParentRoute: () => signedIn, path: '/runs/$runId', component: RunPage }),
  ]),
]);

export const createConsoleRouter = (context: Context): Router<typeof routeTree> =>
  createRouter({
    routeTree,
    context,
    basepath: '/console',
    scrollRestoration: true,
    notFoundMode: 'root',
    defaultNotFoundComponent: NotFoundPage,
    defaultErrorComponent: CrashPage,
    // A note or a refusal must never carry over from one action to another.
    defaultRemountDeps: ({ params }) => params,
  });

declare module '@tanstack/react-router' {
  interface Register {
    router: Router<typeof routeTree>;
  }
}
