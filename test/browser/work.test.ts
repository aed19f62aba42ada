import { describe, expect, test } from 'vitest';
import { SUPPORT_POLICY, supportConfig } from '../../src/support/index.ts';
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
import { refundsOf, startTicket } from '../helpers/support.ts';
import { REFUND, withRefund } from '../helpers/tenants.ts';

describe.skipIf(lacksChromium)('daily work in the console', () => {
  const bursar = useBursar({ config: supportConfig() });
  const signIn = signInWith(bursar, useBrowser());

  const dialog = (page) => page.getByRole('dialog');
  const focused = (page) => textOf(page.locator(':focus'));

  async function press(page, ...keys) {
    for (const key of keys) await page.keyboard.press(key);
  }

  async function expectUsable(page) {
    expect(await accessibilityFindings(page)).toEqual([]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  }

  async function ended(tenant, payment_id, outcome) {
    const { action } = await tenant.approvedRefund({}, { payment_id });
    await tenant.claim(action);
    return tenant.report(action, outcome);
  }

  test('says why approval is needed, who has given it, and what else touched the resource', async () => {
    const auto_approve = [{ name: 'small', when: { amount_minor: { max: 100 } }, max_per_day: 5 }];
    const tenant = await bursar.tenant({ policy: withRefund({ approvers: 2, auto_approve }) });
    const run = await tenant.startRun();
    const about = { resources: ['customer:7'] };
    await tenant.propose(run, { payment_id: 'pay_0', amount_minor: 50 }, about);
    const page = await signIn(tenant, 'finance');
    await tenant.decide(await tenant.propose(run, {}, about), 'approve', 'finance2');

    const row = panel(page, 'Waiting for approval').getByRole('link');
    await expect
      .poll(textOf(row))
      .toMatch(/^Refund for 10.00 USD on customer:7.*needs 2 from finance approved by finance2/);
    await row.click();
    await page.getByText('by 2 people with the role “finance”. Approved so far by finance2.').waitFor();
    await panel(page, 'Other actions on the same resources').getByRole('link', { name: 'by the rule “small”' }).click();
    await page.getByText('Approved without a person, by the rule “small”').waitFor();
  });

  test('is worked by keyboard, and stray typing approves nothing', async () => {
    const tenant = await bursar.tenant();
    const run = await tenant.startRun();
    const older = await tenant.propose(run, { payment_id: 'pay_0', amount_minor: 500 });
    const newer = await tenant.propose(run);
    const page = await signIn(tenant, 'finance');
    await page.getByRole('link', { name: '5.00 USD' }).waitFor();
    await press(page, 'j', 'j', 'k', 'j', 'Enter');
    await button(page, 'Approve').waitFor();
    for (const stray of ['Space', 'Enter']) {
      await press(page, 'a');
      await expect.poll(focused(page)).toBe('Go back');
      await press(page, stray);
      await dialog(page).waitFor({ state: 'detached' });
    }
    expect((await tenant.action(older)).state).toBe('pending');

    await press(page, 'a');
    await expect.poll(textOf(dialog(page))).toContain('5.00 USD');
    await expectUsable(page);
    await press(page, 'Tab', 'Enter');
    await statusShown(page, 'Approved, not yet run');

    await press(page, 'u');
    await expect.poll(() => panel(page, 'Waiting for approval').getByRole('link').count()).toBe(1);
    await press(page, 'j', 'Enter');
    await button(page, 'Reject').waitFor();
    await press(page, 'r');
    await page.keyboard.type('a rude sum');
    await press(page, 'Tab', 'Enter');
    await statusShown(page, 'Rejected');
    expect(await tenant.actions()).toMatchObject([
      { id: older.id, state: 'approved' },
      { id: newer.id, state: 'rejected', note: 'a rude sum' },
    ]);
  });

  test('an edit keeps every other value, and the old page cannot approve it', async () => {
    const amount_minor = { type: 'integer', maximum: 5000 };
    const properties = { payment_id: {}, amount_minor, currency: {}, reason: {}, urgent: {}, lines: {} };
    const tenant = await bursar.tenant({ policy: withRefund({ schema: { type: 'object', properties } }) });
    const extras = { reason: 'one\r\ntwo', urgent: true, lines: ['7', null] };
    const action = await tenant.propose(await tenant.startRun(), extras, { facts: { paid: '10.00' } });
    const other = await signIn(tenant, 'finance2', `/actions/${action.id}`);
    await button(other, 'Approve').waitFor();
    await press(other, 'a');

    const page = await signIn(tenant, 'finance', `/actions/${action.id}`, PHONE);
    await button(page, 'Edit').click();
    const amount = page.getByLabel('Amount minor');
    await amount.fill('9000');
    await button(page, 'Propose edit').click();
    await expect.poll(textOf(amount.locator('../..'))).toBe('Amount minor Must be <= 5000');
    await expectUsable(page);
    await amount.fill('750');
    await page.getByText('this means 7.50 USD').waitFor();
    await button(page, 'Add or remove fields as JSON').click();
    await button(page, 'Edit as fields').click();
    await page.getByLabel('Lines › #1').fill('8');
    await button(page, 'Propose edit').click();

    await expect.poll(textOf(panel(page, 'What changed'))).toContain('Amount minor Was 1000 Now 750');
    expect(await textOf(panel(page, 'Request'))()).toContain('then edited by finance');
    expect(await textOf(panel(page, 'Facts'))()).toContain('loaded for the original request');
    expect(await textOf(panel(page, 'Your decision'))()).toContain('You edited this, so someone else must approve');
    expect(await button(page, 'Approve').count()).toBe(0);
    await expectUsable(page);

    await button(dialog(other), 'Approve').click();
    await expect.poll(textOf(other.getByRole('alert'))).toContain('Refused.');
    const [, edit] = await tenant.actions();
    expect(edit.state).toBe('pending');
    expect(edit.arguments).toEqual({ ...REFUND, ...extras, amount_minor: 750, lines: ['8', null] });
    await button(other, 'Go back').click();
    await other.getByRole('link', { name: 'See the new proposal' }).click();
    await panel(other, 'What changed').waitFor();
    await button(other, 'Approve').click();
    await statusShown(other, 'Approved, not yet run');
  });

  test('an admin resolves whatever is stuck, each with a reason, and others are told who can', async () => {
    const tenant = await bursar.tenant();
    const unknown = await ended(tenant, 'pay_1', 'unknown');
    const submitted = await ended(tenant, 'pay_2', 'submitted');
    const { run, action: blocked } = await tenant.approvedRefund({}, { payment_id: 'pay_3' });
    const hold = await tenant.reserve(run, { usd: '0.12' });
    await tenant.service.markUnknown({ reservation_id: hold.id });
    await tenant.setRoles('finance', []);
    await expect(tenant.claim(blocked)).rejects.toThrow('does not hold the role');

    const viewer = await signIn(tenant, 'viewer', '/attention');
    await expect.poll(textOf(panel(viewer, 'Outcome not known'))).toContain('An admin can resolve this.');
    await expect
      .poll(textOf(panel(viewer, 'Approved, but cannot run')))
      .toMatch(/does not hold.*admin, operator, finance/);
    expect(await viewer.getByRole('main').getByRole('button').count()).toBe(0);

    const page = await signIn(tenant, 'owner', undefined, PHONE);
    await page.clock.setFixedTime(Date.parse(submitted.changed_at) + 2 * 3600_000);
    await page.getByRole('link', { name: 'See what is in doubt' }).click();
    await expect.poll(textOf(panel(page, 'Slow at the provider'))).toContain('submitted 2 h ago');
    await expect.poll(() => panel(page, 'Held money').getByRole('link', { name: 'Open action' }).count()).toBe(2);
    await expectUsable(page);

    async function answer(section, ending, reason) {
      await panel(page, section).getByRole('button').click();
      expect(await dialog(page).locator('[type=submit]').isDisabled()).toBe(true);
      if (ending) await page.getByRole('radio', { name: ending }).click();
      await page.getByLabel('Reason').fill(reason);
    }
    async function submit() {
      await dialog(page).locator('[type=submit]').click();
      await dialog(page).waitFor({ state: 'detached' });
    }
    await answer('Outcome not known', 'It happened', 'On the statement.');
    await submit();
    await answer('Slow at the provider', 'It did not happen', 'The bank dropped it.');
    await submit();
    await answer('Approved, but cannot run', undefined, 'The approver left.');
    await submit();
    await answer('Held money', 'It was charged', 'On the invoice.');
    await page.getByLabel('Actual cost in dollars').fill('0.07');
    await expectUsable(page);
    await submit();

    await page.getByText('No money is held in doubt.').waitFor();
    expect(await Promise.all([unknown, submitted, blocked].map(tenant.action))).toMatchObject([
      { state: 'succeeded', reason: 'On the statement.' },
      { state: 'failed', reason: 'The bank dropped it.' },
      { state: 'canceled', reason: 'The approver left.' },
    ]);
    expect(await tenant.service.getReservation({ reservation_id: hold.id })).toMatchObject({
      state: 'settled',
      usd: '0.07',
    });
  });

  test('a list that could not be loaded is never shown as empty', async () => {
    const page = await signIn(await bursar.tenant(), 'owner');
    await page.route(/state=unknown/, (route) => route.abort());
    await page.goto(`${bursar.url}/console/attention`);
    await page.getByText('No approved action is blocked.').waitFor();
    await expect.poll(textOf(panel(page, 'Outcome not known'))).toMatch(/Bursar did not answer. Trying again…$/);
    await page.unrouteAll();
    await page.getByText('No outcome is in doubt.').waitFor();
  });

  test('filters runs through the address, and shows who delegated to whom', async () => {
    const tenant = await bursar.tenant();
    const root = await tenant.startRun({ agent: 'triage' });
    const child = await tenant.startRun({ agent: '42', parent_id: root.id });
    const grandchild = await tenant.startRun({ agent: 'lookup', parent_id: child.id });
    await tenant.service.cancelRun({ run_id: grandchild.id });
    const page = await signIn(tenant, 'viewer', '/runs?agent=42&status=nonsense');
    const agents = () => page.locator('.row-title').allInnerTexts();
    await expect.poll(agents).toEqual(['42']);
    await button(page, 'Clear filters').click();
    await page.getByLabel('User').fill('operator');
    await press(page, 'Enter');
    await page.getByLabel('Status').click();
    await page.getByRole('option', { name: 'Canceled' }).click();
    await expect
      .poll(() => Object.fromEntries(new URL(page.url()).searchParams))
      .toEqual({ status: 'canceled', user: 'operator' });
    await page.reload();
    await expect.poll(agents).toEqual(['lookup']);

    await page.getByRole('link', { name: 'lookup' }).click();
    const tree = panel(page, 'Delegation');
    await expect.poll(textOf(tree)).toMatch(/triage Running.*42 Running.*lookup Canceled/);
    expect(await textOf(tree.locator('li li li [aria-current]'))()).toContain('lookup');
    await expectUsable(page);
  });

  test('an operator starts the support agent on a ticket, and an edited refund is what gets paid', async () => {
    const tenant = await bursar.tenant({ policy: SUPPORT_POLICY });
    await tenant.operator.cancelRun({ run_id: (await startTicket(bursar.sql, tenant, 1001)).id });
    const page = await signIn(tenant, 'operator', '/runs');
    await button(page, 'Start a run').click();
    await page.getByRole('radio', { name: 'T-1001' }).click();
    await expectUsable(page);
    await button(page, 'Start run').click();
    await heading(page, 'support run').waitFor();
    await bursar.drain();

    await panel(page, 'Actions').getByRole('link', { name: 'Refund $49.00' }).click();
    await button(page, 'Edit').waitFor();
    await press(page, 'e');
    await page.getByLabel('Amount minor').fill('2000');
    await press(page, 'Enter');
    await heading(page, 'Refund $20.00').waitFor();
    await tenant.decide((await tenant.actions({ state: 'pending' }))[0]);
    await bursar.drain();
    expect(await refundsOf(bursar.sql, tenant)).toEqual([{ payment_id: 'pay_1001', amount_minor: 2000, requests: 1 }]);
  });

  test('an operator enters a new ticket, and the Tools page counts its refund', async () => {
    const tenant = await bursar.tenant({ policy: SUPPORT_POLICY });
    const page = await signIn(tenant, 'operator', '/runs', PHONE);
    await button(page, 'Start a run').click();
    const ticket = {
      'Ticket ID': 'ZD-7',
      'Customer ID': 'cus_7',
      'Customer email': 'nobody',
      Subject: 'Broken',
      Message: 'Refund $20.',
    };
    for (const [label, value] of Object.entries(ticket)) await page.getByLabel(label).fill(value);
    await button(page, 'Start run').click();
    await page.getByText('Customer email must be an email address').waitFor();
    await expectUsable(page);
    await page.getByLabel('Customer email').fill('customer@example.com');
    await button(page, 'Start run').click();
    await heading(page, 'support run').waitFor();
    await bursar.drain();
    await panel(page, 'Actions').getByRole('link', { name: 'Refund $20.00' }).click();
    await panel(page, 'Your decision').getByText('nothing real happens').waitFor();
    await page.getByRole('link', { name: 'Tools' }).click();
    await expect
      .poll(textOf(panel(page, 'propose_refund')))
      .toMatch(/Mock Needs approval.*As mock Proposed 1 Denied 0/);
    await expectUsable(page);
  });
});
