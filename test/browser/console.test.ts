import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import {
  PHONE,
  accessibilityFindings,
  button,
  heading,
  lacksChromium,
  panel,
  signInWith,
  statusShown,
  textOf,
  useBrowser,
} from '../helpers/browser.ts';
import { useBursar } from '../helpers/bursar.ts';
import { withRefund } from '../helpers/tenants.ts';

const GREETER = { name: 'greeter', input: z.object({}), step: async () => ({ status: 'succeeded', output: 'Hello.' }) };

describe.skipIf(lacksChromium)('the console', () => {
  const bursar = useBursar({ config: { agents: [GREETER] } });
  const signIn = signInWith(bursar, useBrowser());

  async function pendingRefund(args, request) {
    const schema = { type: 'object', properties: { payment_id: {}, amount_minor: {}, currency: {}, reason: {} } };
    const tenant = await bursar.tenant({ policy: withRefund({ schema, stage: 'mock' }) });
    const run = await tenant.startRun();
    const action = await tenant.propose(run, args, request);
    return { tenant, run, action, path: `/actions/${action.id}` };
  }

  test('shows all of a long body as text, with hidden characters marked', async () => {
    const body = 'Pay\u200Bme \u202Etxt.exe <b>now</b><img src="x">\n'.padEnd(4993, 'x') + 'THE END';
    const { tenant, path } = await pendingRefund({ reason: body }, { facts: { 'na\u200Bme': 'a\u2066b' } });
    const page = await signIn(tenant, 'finance', path, PHONE);

    const shown = panel(page, 'Request').locator('dd', { hasText: 'THE END' });
    expect(await shown.innerText()).toBe(body.replace('\u200B', 'U+200B').replace('\u202E', 'U+202E'));
    expect(await page.locator('mark').allInnerTexts()).toEqual(['U+200B', 'U+202E', 'U+200B', 'U+2066']);
    expect(await page.locator('main').locator('b, img').count()).toBe(0);
    expect(await page.content()).not.toMatch(/[\u200B\u202E\u2066]/);
    expect(await page.getByText('This contains hidden characters').count()).toBe(1);
    const isClipped = (box) => box.scrollHeight > box.clientHeight || box.scrollWidth > box.clientWidth;
    expect(await panel(page, 'Request').evaluate(isClipped)).toBe(false);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.viewport.width);
  });

  test("shows every row of a long list, and a long run's latest events first", async () => {
    const { tenant, run, path } = await pendingRefund({
      reason: Array.from({ length: 250 }, (_, row) => `row ${row}`),
    });
    await Promise.all(Array.from({ length: 200 }, () => tenant.reserve(run, { usd: '0.0001' })));
    const page = await signIn(tenant, 'finance', path);
    const rows = panel(page, 'Request').locator('dd .field');
    await rows.last().scrollIntoViewIfNeeded();
    expect([await rows.count(), await rows.last().textContent()]).toEqual([250, '#250row 249']);

    await page.goto(`${bursar.url}/console/runs/${run.id}`);
    const events = panel(page, 'Timeline').getByRole('listitem');
    await expect.poll(() => events.count()).toBe(200);
    await page.getByRole('button', { name: 'Show earlier events' }).click();
    await expect.poll(() => events.count()).toBe(202);
  });

  test('tells text from numbers, null and emptiness', async () => {
    const { tenant, path } = await pendingRefund({ reason: ['7', 7, 'null', null, '', [], {}] });
    const page = await signIn(tenant, 'finance', path);
    const values = panel(page, 'Request').locator('dd dd');
    await values.first().waitFor();
    expect(await values.locator('.quoted').allInnerTexts()).toEqual(['7', 'null']);
    expect(await values.locator('code').allInnerTexts()).toEqual([
      '7',
      'null',
      'empty text',
      'empty list',
      'no fields',
    ]);
  });

  test.for([
    ['operator', 'You started this run, so someone else must approve it.', false],
    ['viewer', 'Deciding this needs the role “finance”, which you do not have.', true],
  ])('tells %s why they cannot approve', async ([member, why, isPrivate]) => {
    const { tenant, path } = await pendingRefund();
    const page = await signIn(tenant, member, path);
    await expect.poll(textOf(panel(page, 'Your decision'))).toContain(why);
    expect(await button(page, 'Approve').count()).toBe(0);
    expect(await page.getByText('The details of this action are private').isVisible()).toBe(isPrivate);
  });

  test('says so when another person decided first', async () => {
    const { tenant, action, path } = await pendingRefund();
    const page = await signIn(tenant, 'finance', path);
    await page.route('**/decision', async (route) => {
      await tenant.decide(action, 'reject', 'finance2');
      await route.continue();
    });
    await button(page, 'Approve').press('Enter');
    await statusShown(page, 'Rejected');
    await expect.poll(textOf(page.getByRole('alert'))).toBe("Refused. The action's state is rejected.");
  });

  test('warns of a repeat, and links to the first', async () => {
    const { tenant, action } = await pendingRefund();
    await tenant.claim(await tenant.decide(action));
    await tenant.report(action, 'succeeded');
    const repeat = await tenant.propose(await tenant.startRun());
    const page = await signIn(tenant, 'finance', `/actions/${repeat.id}`);
    await page.getByRole('link', { name: 'See the earlier action' }).click();
    await statusShown(page, 'Succeeded');
    expect(page.url()).toContain(action.id);
  });

  test("marks a hosted agent's answer as the model's", async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun({ agent: 'greeter', input: {} });
    await bursar.drain();
    const page = await signIn(tenant, 'operator', `/runs/${run.id}`);
    await expect.poll(textOf(panel(page, 'Answer'))).toMatch(/Written by the model.*Hello\./);
  });

  test('shows more of a long inbox on request, and notices a session that has ended', async () => {
    const { tenant } = await pendingRefund();
    const run = await tenant.startRun({ limits: { tool_calls: 50 } });
    await Promise.all(Array.from({ length: 50 }, (_, index) => tenant.propose(run, { payment_id: `more_${index}` })));
    const page = await signIn(tenant, 'finance');
    const waiting = panel(page, 'Waiting for approval');
    await button(waiting, 'Show more').click();
    await expect.poll(() => waiting.getByRole('link').count()).toBe(51);

    await bursar.admin.removeMember({ tenant: tenant.id, member: 'finance' });
    await page.getByRole('link', { name: 'Runs' }).click();
    await expect.poll(textOf(heading(page))).toBe('You are signed out');
  });

  test('has no serious accessibility findings on any page, in light or dark', async () => {
    const { tenant, run, path } = await pendingRefund({ reason: 'a\u200Bb' }, { facts: { customer: { id: 'cus_1' } } });
    const doubtful = await tenant.decide(await tenant.propose(run, { payment_id: 'pay_2' }));
    await tenant.claim(doubtful);
    await tenant.report(doubtful, 'unknown');
    await tenant.decide(await tenant.propose(run, { payment_id: 'pay_3' }), 'reject');
    await tenant.setRoles('finance', ['finance', 'operator']);
    const page = await signIn(tenant, 'finance');
    for (const address of ['/', path, '/runs', `/runs/${run.id}`]) {
      await page.goto(`${bursar.url}/console${address}`);
      await heading(page).waitFor();
      expect({ address, findings: await accessibilityFindings(page) }).toEqual({ address, findings: [] });
    }
    await page.context().clearCookies();
    await page.goto(`${bursar.url}/console/sign-in#spent`);
    await heading(page, 'This link no longer works').waitFor();
    expect(await accessibilityFindings(page)).toEqual([]);
  });
});
