import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { button, heading, lacksChromium, panel, statusShown, textOf, useBrowser } from '../helpers/browser.ts';
import { newDatabase } from '../helpers/databases.ts';
import { spawnBursar, stopProcesses } from '../helpers/processes.ts';

describe.skipIf(lacksChromium)('a newcomer with `bursar demo`', () => {
  const open = useBrowser();
  const links = {};
  let page;

  beforeAll(async () => {
    const demo = spawnBursar(['demo'], await newDatabase());
    for (const tenant of ['acme', 'globex']) {
      [, links[tenant]] = await demo.printed(new RegExp(`Sign in to ${tenant}: (\\S+)\\n`));
    }
    page = await open(links.acme);
  });
  afterAll(stopProcesses);

  const goTo = (name) => page.getByRole('navigation').getByRole('link', { name }).click();

  async function openPending(name) {
    await goTo('Inbox');
    await panel(page, 'Waiting for approval').getByRole('link', { name }).click();
  }

  test('the printed link opens the inbox, and leaves no token in the address', async () => {
    await expect
      .poll(textOf(panel(page, 'Waiting for approval')))
      .toMatch(/Refund \$49\.00 of payment pay_1001 \S+ \S+ 49\.00 USD Needs approval Mock 23 h left/);
    expect(page.url()).toBe(new URL('/console/', links.acme).href);
    expect(await textOf(page.getByRole('banner'))()).toContain('acme / approver');
  });

  test('the link does not work a second time', async () => {
    const stranger = await open(links.acme);
    await expect.poll(textOf(heading(stranger))).toBe('This link no longer works');
    expect(stranger.url()).not.toContain('#');
    await stranger.close();
  });

  test('an approved refund succeeds once, with its cost and timeline', async () => {
    await openPending('pay_1001');
    await expect.poll(textOf(panel(page, 'Request'))).toContain('Reason Charged for a plan that I canceled');
    const facts = await textOf(panel(page, 'Facts'))();
    for (const fact of ['Customer', 'customer-1001@example.com', 'Original payment', '$49.00', 'USD', 'T-1001']) {
      expect(facts).toContain(fact);
    }

    await button(page, 'Approve').click();
    await statusShown(page, 'Succeeded');
    expect(await textOf(panel(page, 'Result'))()).toContain('Refund ID');
    await expect.poll(textOf(panel(page, 'Run'))).toMatch(/Model scripted-stand-in Run cost \$0\.00\d+/);
    await expect.poll(textOf(panel(page, 'Timeline'))).toMatch(/Proposed.*Approved by approver.*Action succeeded/);
    expect(await panel(page, 'Timeline').getByText('Execution started').count()).toBe(1);

    await goTo('Inbox');
    await expect.poll(textOf(panel(page, 'Recent actions'))).toMatch(/pay_1001 \S+ \S+ 49\.00 USD Succeeded Mock/);
  });

  test('a lost reply reads "Checking provider outcome", and then succeeds', async () => {
    await openPending('pay_1005');
    await button(page, 'Approve').click();
    await statusShown(page, 'Checking provider outcome');
    await statusShown(page, 'Succeeded');
    await expect.poll(textOf(panel(page, 'Timeline'))).toMatch(/Asking the provider what happened.*Action succeeded/);
    expect(await panel(page, 'Timeline').getByText('Execution started').count()).toBe(1);
  });

  test('a rejection keeps its note', async () => {
    await openPending('about ticket T-1001');
    await page.getByLabel('Note for the agent').fill('Apologise first.');
    await button(page, 'Reject').click();
    await statusShown(page, 'Rejected');
    expect(await textOf(panel(page, 'Note for the agent'))()).toContain('Apologise first.');
  });

  test('canceling a run, once confirmed, cancels what it was waiting for', async () => {
    await openPending('about ticket T-1005');
    await page.getByRole('link', { name: 'Open run' }).click();
    await button(page, 'Cancel run').click();
    await button(page.getByRole('alertdialog'), 'Cancel run').click();
    await statusShown(page, 'Canceled');
    await expect.poll(textOf(panel(page, 'Actions'))).toContain('about ticket T-1005 Canceled');
    await expect.poll(textOf(panel(page, 'Timeline'))).toContain('Run canceled by approver');
  });

  test('a run shows its model, its denials and the limit that stopped it', async () => {
    await goTo('Runs');
    const runaway = page.getByRole('link', { name: 'T-1004' });
    await runaway.click();
    await expect.poll(textOf(panel(page, 'Details'))).toContain('scripted-stand-in');
    await expect.poll(textOf(panel(page, 'Limits'))).toContain('Model calls 8 of 8');
    await expect
      .poll(textOf(panel(page, 'Timeline')))
      .toMatch(/Model call settled scripted-stand-in cost \$0\.\d+.*Reservation denied .*run\.model_calls/);
  });

  test("acme cannot open globex's action", async () => {
    const globex = await open(links.globex);
    await globex.getByRole('link', { name: 'pay_2001' }).click();
    await statusShown(globex, 'Needs approval');
    await page.goto(globex.url());
    await globex.close();
    await expect.poll(textOf(page.getByRole('alert'))).toContain('No such action.');
    expect(await page.content()).not.toContain('pay_2001');
  });

  test('signing out ends the session', async () => {
    await button(page, 'acme / approver').click();
    await page.getByRole('menuitem', { name: 'Sign out' }).click();
    await heading(page, 'You are signed out').waitFor();
    expect(await page.context().cookies()).toEqual([]);
  });
});
