// Drives the built console in Chromium.
import { AxeBuilder } from '@axe-core/playwright';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, inject, onTestFinished } from 'vitest';

const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-first-run'];
const PATIENCE_MS = 20_000;

export const lacksChromium = !inject('chromium');

/** One Chromium for the enclosing suite. Returns a function that opens an address with no cookies. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: inject('chromium'), args: QUIET });
  });
  afterAll(() => browser?.close());
  return async (url, options) => {
    const page = await (await browser.newContext(options)).newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    await page.goto(url);
    return page;
  };
}

export const PHONE = { viewport: { width: 375, height: 740 } };

/** Returns a function that signs a member in, for the length of one test, and goes to a page of the console. */
export const signInWith = (bursar, open) => async (tenant, member, path, options) => {
  const link = await bursar.admin.createSignInLink({ tenant: tenant.id, member });
  const page = await open(bursar.url + link.path, options);
  onTestFinished(() => page.close());
  await heading(page, 'Inbox').waitFor();
  if (path) await page.goto(`${bursar.url}/console${path}`);
  return page;
};

export const panel = (page, name) => page.getByRole('region', { name, exact: true });

export const button = (within, name) => within.getByRole('button', { name, exact: true });

export const heading = (page, name) => page.getByRole('heading', { level: 1, name });

/** Waits for the page's own status, as opposed to one in a list or a timeline. */
export const statusShown = (page, status) => page.locator('.page-header').getByText(status, { exact: true }).waitFor();

/** For `expect.poll`: the text of an element, with each run of white space as one space. */
export const textOf = (locator) => async () => (await locator.innerText()).replaceAll(/\s+/g, ' ');

/** The serious and critical axe findings on a loaded page, in light and in dark. */
export async function accessibilityFindings(page) {
  await page.locator('[aria-busy]').first().waitFor({ state: 'detached' });
  const findings = [];
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme, reducedMotion: 'reduce' });
    await page.locator(`#root > .${colorScheme}`).waitFor();
    // Colours are judged as they end up, not halfway through a transition.
    await page.waitForFunction(() => document.getAnimations().every(({ playState }) => playState !== 'running'));
    // Legacy mode saves opening a second page for each scan, and the console has no frames.
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    for (const { id, impact, nodes } of violations) {
      if (impact === 'serious' || impact === 'critical') findings.push({ colorScheme, id, html: nodes[0].html });
    }
  }
  return findings;
}
