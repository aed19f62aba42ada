import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { supabaseSettings } from '../../src/server/jwt.ts';
import {
  accessibilityFindings,
  button,
  heading,
  lacksChromium,
  statusShown,
  textOf,
  useBrowser,
} from '../helpers/browser.ts';
import { startBursar } from '../helpers/bursar.ts';
import { freePort } from '../helpers/programs.ts';
import { enrol, listenOnLoopback, newAddress, startIssuer, startMailbox, startProvider } from '../helpers/sign-in.ts';

const PHONE = { viewport: { width: 375, height: 740 } };
const OWNER = 'owner@example.com';

describe.skipIf(lacksChromium)('signing in, in a browser', () => {
  const openBrowser = useBrowser();
  let bursar, mailbox, provider, issuer, frontEnd, first, second;

  beforeAll(async () => {
    const port = await freePort();
    const publicUrl = `http://127.0.0.1:${port}`;
    [mailbox, provider, issuer] = await Promise.all([startMailbox(), startProvider(publicUrl), startIssuer()]);
    frontEnd = await listenOnLoopback((_request, response) => response.end('A front end'));
    const oidc = { ...provider.settings, name: 'Example SSO' };
    const server = { oidc, jwt: supabaseSettings(issuer.url), corsOrigins: [frontEnd.url] };
    bursar = await startBursar({ port, publicUrl, server, mail: mailbox.settings, owners: [OWNER] });
    [first, second] = [await bursar.tenant(), await bursar.tenant()].sort((a, b) => a.id.localeCompare(b.id));
  });
  afterAll(() => Promise.all([bursar, mailbox, provider, issuer, frontEnd].map(async (part) => part?.close())));

  async function open(url, options) {
    const page = await openBrowser(url, options);
    onTestFinished(() => page.context().close());
    return page;
  }
  async function pendingIn(tenant) {
    const action = await tenant.propose(await tenant.startRun(), { payment_id: newAddress() });
    return { action, url: `${bursar.url}/console/actions/${action.id}?tenant=${tenant.id}` };
  }
  async function logInAtProvider(page, account, choice = 'Log in') {
    await page.getByRole('link', { name: 'Continue with Example SSO' }).click();
    await page.getByLabel('Account').fill(account);
    await button(page, choice).click();
  }
  async function signedIn(email, url = `${bursar.url}/console/`, options = {}) {
    const page = await open(url, options);
    await logInAtProvider(page, email);
    return page;
  }
  const account = (page, tenant) => button(page, `${tenant.id} / finance`);

  test('an emailed link waits for a click, and then returns to the action', async () => {
    const [email, { url }] = [await enrol(bursar, [first, second]), await pendingIn(second)];
    const page = await open(url, PHONE);
    await page.getByLabel('Email address').fill(email);
    expect(await accessibilityFindings(page)).toEqual([]);
    await button(page, 'Email me a link').click();
    await heading(page, 'Check your email').waitFor();
    const link = (await mailbox.linkTo(email)).href;

    await button(await open(link), 'Continue').waitFor();
    await page.goto(link);
    await button(page, 'Continue').click();
    await statusShown(page, 'Needs approval');
    expect(page.url()).toBe(url);

    const late = await open(link);
    await button(late, 'Continue').click();
    await heading(late, 'This link no longer works').waitFor();
    await late.getByLabel('Email address').fill(email);
    await button(late, 'Email me a link').click();
    expect(bursar.url + (await mailbox.linkTo(email, 1)).searchParams.get('next')).toBe(url);
  });

  test('a provider on another site returns to the action, after a refusal and a wrong account', async () => {
    const [email, { url }] = [await enrol(bursar, [first, second]), await pendingIn(second)];
    const page = await open(url);
    await logInAtProvider(page, email, 'Cancel');
    await heading(page, 'Your provider did not sign you in').waitFor();
    await logInAtProvider(page, newAddress());
    await heading(page, 'That account is not a member').waitFor();
    await logInAtProvider(page, email);
    await statusShown(page, 'Needs approval');
    expect(page.url()).toBe(url);
  });

  test('after a switch, another tab cannot act in the new tenant, and can switch back', async () => {
    const { url } = await pendingIn(first);
    const page = await signedIn(await enrol(bursar, [first, second]));
    await account(page, first).waitFor();
    const other = await page.context().newPage();
    await other.goto(url);
    await statusShown(other, 'Needs approval');
    const named = new Set();
    other.on('request', (request) => named.add(request.headers()['bursar-tenant']));

    await account(page, first).click();
    await page.getByRole('menuitemradio', { name: second.id }).click();
    await account(page, second).waitFor();
    await heading(other, 'You changed tenant in another tab').waitFor();
    expect([...named]).toEqual([first.id]);
    await button(other, `Switch back to ${first.id}`).click();
    await statusShown(other, 'Needs approval');
  });

  test('a link for another tenant switches to it, or says why not', async () => {
    const email = await enrol(bursar, [first]);
    const page = await signedIn(email);
    await account(page, first).waitFor();
    await page.goto((await pendingIn(second)).url);
    await heading(page, 'This link is for another tenant').waitFor();
    expect(await textOf(page.getByRole('main'))()).toContain(`${email}, is not a member there.`);

    await enrol(bursar, [second], email);
    await page.reload();
    await statusShown(page, 'Needs approval');
  });

  test('the frame fits a phone, links what the person may use, and shows a freeze', async () => {
    const tenant = await bursar.tenant();
    await pendingIn(tenant);
    const page = await signedIn(await enrol(bursar, [tenant], OWNER), undefined, PHONE);
    const links = () => page.getByRole('navigation', { name: 'Main' }).getByRole('link').allInnerTexts();
    const common = ['Inbox', 'Needs attention', 'Runs', 'Overview', 'Tools', 'Budgets', 'Policy', 'Members', 'Audit'];
    await expect.poll(links).toEqual([...common, 'Platform']);

    await tenant.setRoles('finance', ['admin']);
    await bursar.admin.freezeTenant({ tenant: tenant.id, frozen: true, reason: 'Spend is <b>high</b>' });
    await expect.poll(textOf(page.getByRole('complementary', { name: 'Freeze' }))).toMatch(/is frozen.*<b>high<\/b>/);
    expect(await links()).toEqual([...common, 'Notifications', 'Platform']);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.viewport.width);
    expect(await accessibilityFindings(page)).toEqual([]);
  });

  test('a listed origin approves with a JWT, and cannot use the session cookie', async () => {
    const page = await signedIn(await enrol(bursar, [first]));
    await account(page, first).waitFor();
    const { action } = await pendingIn(first);
    await page.goto(frontEnd.url);
    const decide = (init) =>
      page.evaluate(
        ([url, request]) =>
          fetch(url, request).then(
            (response) => response.json(),
            () => 'blocked',
          ),
        [
          `${bursar.url}/api/v1/actions/${action.id}/decision`,
          { method: 'POST', body: JSON.stringify({ decision: 'approve', hash: action.hash }), ...init },
        ],
      );
    const headers = { 'content-type': 'application/json', 'bursar-tenant': first.id };
    expect(await decide({ credentials: 'include', headers: { ...headers, 'bursar-console': '1' } })).toBe('blocked');
    expect(await first.action(action)).toMatchObject({ state: 'pending' });
    const authorization = `Bearer ${await issuer.sign()}`;
    expect(await decide({ headers: { ...headers, authorization } })).toMatchObject({ state: 'approved' });
  });
});
