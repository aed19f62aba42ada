// Gets the session cookie, moves it between tenants, and gives it up.
import { BursarError, type Problem } from '../../../src/client/index.ts';
import {
  EMAIL_PATH,
  HOME_PATH,
  METHODS_PATH,
  SESSION_PATH,
  SIGN_IN_PATH,
  SWITCH_PATH,
  type SignInMethods,
  returnPath,
  tenantOf,
} from '../../../src/server/sign-in/paths.ts';
import { CONSOLE_HEADERS, TIMEOUT_MS, isSignedOut, tabTenant } from './client.ts';

export { HOME_PATH, type OidcFailure } from '../../../src/server/sign-in/paths.ts';

const query = new URLSearchParams(location.search);

/** What the address said when this tab loaded. */
export const arrival = {
  token: (location.pathname === SIGN_IN_PATH && location.hash.slice(1)) || undefined,
  isMailed: query.has('next'),
  next: returnPath(query.get('next')),
  tenant: tenantOf(location.href),
  failed: query.get('failed'),
};

async function call(
  method: string,
  path: string,
  { body, token }: { body?: object; token?: string } = {},
): Promise<unknown> {
  const response = await fetch(path, {
    method,
    headers: {
      ...CONSOLE_HEADERS,
      ...(body && { 'content-type': 'application/json' }),
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const answer: unknown = await response.json();
  if (!response.ok) throw new BursarError(answer as Problem);
  return answer;
}

/** Loading afresh drops every private field that this tab has read. It never resolves, since the page is going. */
function loadAfresh(path: string): Promise<never> {
  if (path === location.pathname + location.search) location.reload();
  else location.replace(path);
  return new Promise(() => {});
}

const redeemLink = (): Promise<unknown> => call('POST', SESSION_PATH, { token: arrival.token });

const moveSession = (tenant: string): Promise<unknown> => call('POST', SWITCH_PATH, { body: { tenant } });

/** Does what the address asks for: spends a sign-in link, or moves to a tenant. Returns why a link failed, if it did. */
export async function arrive(): Promise<Error | undefined> {
  // A page that the Back button restores may belong to a session that has ended or moved.
  addEventListener('pageshow', ({ persisted }) => persisted && location.reload());
  // The shell sees for itself when the session is not in this tenant, and says so.
  if (arrival.tenant) await moveSession(arrival.tenant).catch(() => {});
  if (location.pathname !== SIGN_IN_PATH) return undefined;
  // A new link pasted over this page changes only the fragment, which loads nothing.
  addEventListener('hashchange', () => location.reload());
  // A mailed link waits for a click, because some mail scanners run a page's scripts.
  if (!arrival.token || arrival.isMailed) return undefined;
  history.replaceState(null, '', SIGN_IN_PATH);
  return redeemLink().then(
    () => undefined,
    (error: Error) => error,
  );
}

/** This page's address, with the tenant that it was showing. */
export function currentPage(): string {
  const url = new URL(location.href);
  if (tabTenant !== undefined) url.searchParams.set('tenant', tabTenant);
  return url.pathname + url.search;
}

export const getSignInMethods = (): Promise<SignInMethods> => call('GET', METHODS_PATH) as Promise<SignInMethods>;

export const requestLink = (email: string, next: string): Promise<unknown> =>
  call('POST', EMAIL_PATH, { body: { email, next } });

export const signInWithLink = (): Promise<never> => redeemLink().then(() => loadAfresh(arrival.next));

export const switchTenant = (tenant: string, page = HOME_PATH): Promise<never> =>
  moveSession(tenant).then(() => loadAfresh(page));

export async function signOut(page = HOME_PATH): Promise<never> {
  await call('DELETE', SESSION_PATH).catch((error: unknown) => {
    if (!isSignedOut(error)) throw error;
  });
  return loadAfresh(page);
}
