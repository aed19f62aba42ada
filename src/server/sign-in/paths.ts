// What the server and the console agree on about signing in. The console shares this file, so it imports nothing.

export const HOME_PATH = '/console/';
export const SIGN_IN_PATH = '/console/sign-in';
export const SESSION_PATH = '/console/session';
export const METHODS_PATH = `${SESSION_PATH}/methods`;
export const EMAIL_PATH = `${SESSION_PATH}/email`;
export const SWITCH_PATH = `${SESSION_PATH}/tenant`;
export const OIDC_PATH = `${SESSION_PATH}/oidc`;

export interface SignInMethods {
  email: boolean;
  oidc: { name: string; url: string } | null;
}

/** Travels in the address as `failed`. A code, so that no link can put its own words on the page. */
export type OidcFailure = 'expired' | 'provider_error' | 'unverified' | 'not_a_member' | 'unavailable';

const MAX_PATH_LENGTH = 1000;

const resolve = (path: string): URL => new URL(path, 'http://localhost');

/** Where to go after signing in: the wanted page if it is one of the console's own, or else the inbox. */
export function returnPath(wanted: unknown): string {
  if (typeof wanted !== 'string' || !wanted.startsWith(HOME_PATH)) return HOME_PATH;
  const { pathname, search } = resolve(wanted);
  const path = pathname + search;
  const isPage = path.startsWith(HOME_PATH) && !path.startsWith(SIGN_IN_PATH) && !path.startsWith(SESSION_PATH);
  return isPage && path.length <= MAX_PATH_LENGTH ? path : HOME_PATH;
}

/** The tenant that a page's address asks for. Only a plain name counts, since the console shows it. */
export const tenantOf = (path: string): string | undefined =>
  /^[\w-]{1,64}$/.exec(resolve(path).searchParams.get('tenant') ?? '')?.[0];
