import { type Bursar, BursarError, type Problem, type ProblemCode, createClient } from '../../../src/client/index.ts';

export type * from '../../../src/client/index.ts';

/** The server accepts the session cookie only together with this header. */
export const CONSOLE_HEADERS = { 'bursar-console': '1' };

export const TIMEOUT_MS = 15_000;

const clientFor = (tenant?: string): Bursar =>
  createClient({ url: location.origin, tenant, headers: CONSOLE_HEADERS, timeoutMs: TIMEOUT_MS });

export let bursar = clientFor();
export let tabTenant: string | undefined;

/**
 * Tabs share the cookie, so every call from now on names the tenant that this tab shows.
 * Once another tab has moved the session, the server refuses them.
 */
export function pinTenant(tenant: string): void {
  if (tabTenant !== undefined) return;
  tabTenant = tenant;
  bursar = clientFor(tenant);
}

const codeOf = (error: unknown): ProblemCode | undefined => (error instanceof BursarError ? error.code : undefined);

export const isSignedOut = (error: unknown): boolean => codeOf(error) === 'unauthenticated';

export const isNotFound = (error: unknown): boolean => codeOf(error) === 'not_found';

/** The server said no, as opposed to giving no answer. */
export const isRefusal = (error: unknown): boolean => error instanceof BursarError && error.status < 500;

/** What the server found wrong with each field of a request. */
export const fieldErrorsOf = (error: unknown): NonNullable<Problem['errors']> =>
  (error instanceof BursarError && error.problem.errors) || [];
