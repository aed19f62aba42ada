// Trades a sign-in link for the session cookie, and gives the cookie up.
import { BursarError, type Problem } from '../../../src/client/index.ts';
import { CONSOLE_HEADERS, isSignedOut } from './client.ts';

const HOME_PATH = '/console/';
const SIGN_IN_PATH = '/console/sign-in';

async function callSession(method: 'POST' | 'DELETE', headers: HeadersInit): Promise<void> {
  const response = await fetch('/console/session', { method, headers });
  if (!response.ok) throw new BursarError((await response.json()) as Problem);
}

/** If this page is a sign-in link, spends it. Returns why that failed, if it did. */
export async function redeemSignInLink(): Promise<Error | undefined> {
  if (location.pathname !== SIGN_IN_PATH) return undefined;
  // A new link pasted over this page changes only the fragment, which loads nothing.
  addEventListener('hashchange', () => location.reload());
  const token = location.hash.slice(1);
  if (token === '') return undefined;
  history.replaceState(null, '', SIGN_IN_PATH);
  try {
    await callSession('POST', { authorization: `Bearer ${token}` });
    return undefined;
  } catch (error) {
    return error as Error;
  }
}

export async function signOut(): Promise<void> {
  await callSession('DELETE', CONSOLE_HEADERS).catch((error: unknown) => {
    if (!isSignedOut(error)) throw error;
  });
  // Loading afresh drops every private field that this tab has read.
  location.assign(HOME_PATH);
}
