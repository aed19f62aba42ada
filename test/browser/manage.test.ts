import { readFile } from 'node:fs/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  accessibilityFindings,
  button,
  heading,
  lacksChromium,
  panel,
  textOf,
  useBrowser,
} from '../helpers/browser.ts';
import { useBursar } from '../helpers/bursar.ts';
import { POLICY, refusal } from '../helpers/tenants.ts';

const OWNER_EMAIL = 'owner@example.com';
const PHONE = { viewport: { width: 375, height: 740 }, reducedMotion: 'reduce' };

const row = (page, name) => page.getByRole('article', { name, exact: true });
const field = (within, label) => within.getByLabel(label, { exact: true });
const overflows = (page) => page.evaluate(() => document.documentElement.scrollWidth > innerWidth);

async function openDialog(page, opener, fields = {}) {
  await opener.click();
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(fields)) await field(dialog, label).fill(value);
  return dialog;
}

async function confirm(dialog, name) {
  await button(dialog, name).click();
  await dialog.waitFor({ state: 'detached' });
}

describe.skipIf(lacksChromium)('the management pages', () => {
  const bursar = useBursar({ owners: [OWNER_EMAIL] });
  const open = useBrowser();

  async function visit(link, path) {
    const page = await open(bursar.url + link.path, PHONE);
    onTestFinished(() => page.close());
    await heading(page, 'Inbox').waitFor();
    await page.goto(`${bursar.url}/console${path}`);
    return page;
  }

  const signIn = async (tenant, member, path) =>
    visit(await bursar.admin.createSignInLink({ tenant: tenant.id, member }), path);

  async function spend(tenant, usd, agent = 'billing') {
    const run = await tenant.startRun({ agent, limits: { usd: null } });
    const reservation = await tenant.reserve(run, { usd });
    await tenant.service.settle({ reservation_id: reservation.id, usd });
    return run;
  }

  test('sums up spend, denials and approvals against the budgets', async () => {
    const tenant = await bursar.tenant();
    await tenant.putBudget('per-agent', { limit: '3', each: 'agent' });
    await spend(tenant, '0.1', 'triage');
    const run = await spend(tenant, '2.195');
    await refusal(tenant.reserve(run, { usd: '1' }));
    const action = await tenant.propose(run);
    bursar.advance(120);
    await tenant.decide(action);
    const page = await signIn(tenant, 'viewer', '/overview');

    await expect.poll(textOf(panel(page, 'Spend by agent'))).toContain('billing 1 call $2.20 triage 1 call $0.10');
    expect(await textOf(page.locator('main'))()).toContain('Spent $2.30 in 30 days Today $2.30 of $10.00');
    expect(await textOf(panel(page, 'Denials by cause'))()).toContain('Over budget per-agent 1');
    await expect.poll(textOf(row(page, 'per-agent'))).toContain('triage $0.10 settled of $3.00 $2.90 left');
    await panel(page, 'Time to approve').getByText('Show the figures').click();
    await expect.poll(textOf(panel(page, 'Time to approve'))).toContain('1 min 0 approvals 5 min 1 approval');
    await page.getByRole('radio', { name: '7 days' }).click();
    await page.getByText('in 7 days').waitFor();
    expect(page.url()).toBe(`${bursar.url}/console/overview?days=7`);
    expect(await overflows(page)).toBe(false);
    expect(await accessibilityFindings(page)).toEqual([]);
  });

  test('edits a budget and keeps the rest of it, even what changed meanwhile', async () => {
    const tenant = await bursar.tenant();
    const terms = { match: { team: 'a, b\u200B' }, each: 'user', mode: 'observe', thresholds: [10] };
    await tenant.putBudget('team', { limit: '5', ...terms });
    const page = await signIn(tenant, 'owner', '/budgets');
    await expect.poll(textOf(row(page, 'team'))).toContain('team is a, bU+200B');

    const dialog = await openDialog(page, button(row(page, 'team'), 'Edit'), { Limit: '7,5' });
    await button(dialog, 'Save').click();
    await dialog.getByText('The limit must be dollars').waitFor();
    expect(await accessibilityFindings(page)).toEqual([]);
    await tenant.putBudget('team', { limit: '5', ...terms, window: 'week' });
    await field(dialog, 'Limit').fill('7.50000001');
    await confirm(dialog, 'Save');
    expect(await tenant.budget('team')).toMatchObject({ ...terms, limit: '7.50000001', window: 'week' });
  });

  test('creates, raises, freezes and deletes a budget, and freezes the tenant', async () => {
    const tenant = await bursar.tenant();
    const page = await signIn(tenant, 'owner', '/budgets');
    const dialog = await openDialog(page, button(page, 'New budget'), { Name: 'daily', Limit: '1000' });
    await field(dialog, 'Unit').selectOption('Tokens');
    await button(dialog, 'Save').click();
    await dialog.getByText('already exists').waitFor();
    await field(dialog, 'Name').fill('words');
    await confirm(dialog, 'Save');

    const words = row(page, 'words');
    await confirm(
      await openDialog(page, button(words, 'Raise'), { 'Tokens to add': '500', Reason: 'Launch' }),
      'Raise',
    );
    expect(await textOf(words)()).toContain('0 settled of 1,500 tokens');
    await confirm(await openDialog(page, button(words, 'Freeze'), { Reason: 'Runaway <b>' }), 'Freeze');
    expect(await textOf(words)()).toContain('by owner: Runaway <b>');
    expect(await accessibilityFindings(page)).toEqual([]);
    await confirm(await openDialog(page, button(words, 'Unfreeze'), { Reason: 'Fixed' }), 'Unfreeze');
    await confirm(await openDialog(page, button(words, 'Delete')), 'Delete');
    expect(await tenant.budget('words')).toBeUndefined();

    await confirm(await openDialog(page, button(page, 'Freeze tenant'), { Reason: 'Audit' }), 'Freeze');
    expect(await refusal(tenant.startRun())).toMatchObject({ code: 'frozen' });
  });

  test('shows a policy’s errors at their lines, and never loses or overwrites a change', async () => {
    const tenant = await bursar.tenant({ policy: {} });
    const page = await signIn(tenant, 'owner', '/policy');
    const editor = field(page, 'Policy as YAML');
    const errors = textOf(page.getByRole('list', { name: 'Errors' }));
    await editor.fill('tools: {}\ntools: {}\n');
    await expect.poll(errors).toContain('Line 2 Map keys must be unique');
    await editor.fill('limits:\n  tokens: .inf\n');
    await expect.poll(errors).toContain('Line 2 .inf is not a number that can be kept exactly');
    await editor.fill('limits:\n  usd:\n');
    await expect.poll(errors).toContain('Line 2 the value is missing');

    const text = '# A note\ntools:\n  mail.send:\n    decision: allow\n    usd: 0.5\n';
    await editor.fill(text);
    await button(page, 'Review changes').click();
    await button(page, 'Save as version 3').click();
    await expect.poll(errors).toContain('Line 5 tools.mail.send.usd: must be dollars');
    expect(await accessibilityFindings(page)).toEqual([]);

    await tenant.putPolicy({ approval_seconds: 60 });
    await page.reload();
    await page.getByText('The policy became version 3').waitFor();
    expect(await editor.inputValue()).toBe(text);
    expect(await button(page, 'Review changes').isDisabled()).toBe(true);
    await button(page, 'Continue from version 3').click();
    await editor.fill(text.replace('0.5', '"0.5"'));
    await button(page, 'Review changes').click();
    expect(await textOf(panel(page, 'Review your changes'))()).toContain('- approval_seconds: 60 + tools:');
    await button(page, 'Save as version 4').click();
    await page.getByText('Saved as version 4.').waitFor();
    expect((await tenant.owner.getPolicy()).policy).toEqual({
      tools: { 'mail.send': { decision: 'allow', usd: '0.5' } },
    });

    await page.getByRole('tab', { name: 'In effect' }).click();
    expect(await textOf(panel(page, 'Policy in effect'))()).toContain('mail.send: decision: allow');
    await page.getByRole('tab', { name: 'Versions' }).click();
    await row(page, 'Version 3').getByText('What changed').click();
    await expect.poll(textOf(row(page, 'Version 3'))).toContain('+ approval_seconds: 60');
  });

  test('says which tool a change is in, and refuses it if the policy changed during the review', async () => {
    const tenant = await bursar.tenant();
    const page = await signIn(tenant, 'owner', '/policy');
    const text = (await field(page, 'Policy as YAML').inputValue()).replace('maximum: 5000', 'maximum: 9000');
    await field(page, 'Policy as YAML').fill(text);
    await button(page, 'Review changes').click();
    expect(await textOf(panel(page, 'Review your changes'))()).toContain(
      'tools: refund: schema: properties: amount_minor: - maximum: 5000 + maximum: 9000',
    );
    await page.route('**/policy', async (route) => {
      if (route.request().method() === 'PUT') await tenant.putPolicy(POLICY);
      await route.continue();
    });
    await button(page, 'Save as version 3').click();
    await page.getByText('The policy has changed since version 2').waitFor();
    expect(await field(page, 'Policy as YAML').inputValue()).toBe(text);
    expect((await tenant.owner.getPolicy()).policy).toEqual(POLICY);
  });

  test('manages members, and shows a key once', async () => {
    const tenant = await bursar.tenant();
    const page = await signIn(tenant, 'owner', '/members');
    const adding = await openDialog(page, button(page, 'Add member'), {
      'Member ID': 'finance',
      Email: 'a@example.com',
    });
    await button(adding, 'Add').click();
    await adding.getByText('already a member').waitFor();
    await field(adding, 'Member ID').fill('approver');
    await adding.getByRole('checkbox', { name: 'finance Approves refund' }).check();
    expect(await accessibilityFindings(page)).toEqual([]);
    await confirm(adding, 'Add');
    const approver = row(page, 'approver');
    await confirm(await openDialog(page, button(approver, 'Change roles'), { 'Other roles': 'legal' }), 'Save');
    await confirm(await openDialog(page, button(row(page, 'viewer'), 'Remove')), 'Remove');
    const { items } = await tenant.owner.listMembers();
    expect(items).toContainEqual({ id: 'approver', roles: ['finance', 'legal'], email: 'a@example.com' });
    expect(items.map(({ id }) => id)).not.toContain('viewer');

    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    const dialog = await openDialog(page, button(page, 'New key'), { Name: 'Backend' });
    await button(dialog, 'Create key').click();
    await button(dialog, 'Copy').click();
    await button(dialog, 'Copied').waitFor();
    const token = await page.evaluate(() => navigator.clipboard.readText());
    expect(await bursar.as(token).whoAmI()).toMatchObject({ kind: 'service', tenant: tenant.id });
    await confirm(dialog, 'Done');
    expect(await page.content()).not.toContain(token);
    await confirm(await openDialog(page, button(row(page, 'Backend'), 'Revoke')), 'Revoke');
    expect(await refusal(bursar.as(token).whoAmI())).toMatchObject({ code: 'unauthenticated' });
  });

  test('searches past an empty stretch of the log, and can be stopped', async () => {
    const tenant = await bursar.tenant();
    await tenant.owner.freezeTenant({ tenant: tenant.id, frozen: false, reason: 'Case 42 <b>' });
    // More filler than one call looks at.
    await bursar.sql(
      `with head as (update bursar.tenants set event_seq = event_seq + 20000 where tenant_id = $1 returning event_seq)
       insert into bursar.agent_events (tenant_id, seq, at, type, actor, data, hash)
       select $1, seq, now(), 'run.started', 'system', '{}', '' from head, generate_series(event_seq - 19999, event_seq) seq`,
      [tenant.id],
    );
    const page = await signIn(tenant, 'viewer', '/audit?type=tenant.unfrozen');
    await expect.poll(textOf(panel(page, 'Events'))).toContain('1 event. There are no more.');
    await button(page, 'Clear').click();
    await page.getByText('Search further back').waitFor();

    const held = [];
    await page.route(/cursor=/, (route) => held.push(route), { times: 1 });
    await field(page, 'Text').fill('case 42');
    await button(page, 'Search').click();
    await page.getByRole('progressbar', { name: 'Searching' }).waitFor();
    await button(page, 'Stop').click();
    await page.getByRole('progressbar').waitFor({ state: 'detached' });
    await button(page, 'Search further back').click();
    await expect.poll(() => held.length).toBe(1);
    await held[0].continue();
    await page.getByText('Case 42 <b>').click();
    await expect.poll(textOf(panel(page, 'Events'))).toContain('Actor member:owner');
    expect(new URL(page.url()).searchParams.get('text')).toBe('case 42');
    expect(await accessibilityFindings(page)).toEqual([]);
  });

  test('exports to a chosen file or as a download, and saves nothing when canceled', async () => {
    const tenant = await bursar.tenant();
    const page = await signIn(tenant, 'viewer', '/audit?type=member.changed');
    await page.getByText('Roles of finance set to finance, support by the admin token').waitFor();
    const exportAs = async (name) => {
      await button(page, 'Export').click();
      await page.getByRole('menuitem', { name }).click();
    };
    // Nobody can answer the picker, so it hands back a real file in the browser's own storage.
    await page.evaluate(async () => {
      const file = await (await navigator.storage.getDirectory()).getFileHandle('events', { create: true });
      globalThis.showSaveFilePicker = async () => file;
    });
    const saved = () => page.evaluate(async () => (await (await globalThis.showSaveFilePicker()).getFile()).text());

    const held = [];
    await page.route(/cursor=0/, (route) => held.push(route), { times: 1 });
    await exportAs('CSV');
    await expect.poll(() => held.length).toBe(1);
    await button(page, 'Cancel export').click();
    await held[0].continue();
    await page.getByText('Canceled. No events were saved.').waitFor();
    expect(await saved()).toBe('');

    await exportAs('JSON Lines');
    await page.getByText('Exported 5 events.').waitFor();
    const { items } = await tenant.viewer.listEvents({ type: 'member.changed' });
    expect(
      (await saved())
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toEqual(items);

    await page.evaluate(() => (globalThis.showSaveFilePicker = undefined));
    const [download] = await Promise.all([page.waitForEvent('download'), exportAs('CSV')]);
    expect(download.suggestedFilename()).toBe(`${tenant.id}-events.csv`);
    expect(await readFile(await download.path(), 'utf8')).toMatch(/^\uFEFFseq,at,.*\r\n(.*member\.changed.*\r\n){5}$/);
  });

  // The worker is off, so nothing is sent.
  test('adds a webhook, rotates its secret, queues a test and deletes it', async () => {
    const tenant = await bursar.tenant();
    const page = await signIn(tenant, 'owner', '/notifications');
    const url = `${bursar.url}/private-path`;
    const dialog = await openDialog(page, button(page, 'New destination'), { Name: 'hook' });
    async function saveForSecret() {
      await field(dialog, 'URL').fill(url);
      await button(dialog, 'Save').click();
      const secret = await dialog.getByText(/^whsec_/).innerText();
      await confirm(dialog, 'Done');
      return secret;
    }
    await field(dialog, 'Kind').selectOption('Webhook');
    await field(dialog, 'Approval decided').uncheck();
    const first = await saveForSecret();
    await button(row(page, 'hook'), 'Edit').click();
    await dialog.getByLabel('Rotate it').check();
    expect(await saveForSecret()).not.toBe(first);
    expect((await tenant.owner.listDestinations()).items[0].topics).toHaveLength(6);
    expect(await page.content()).not.toMatch(/whsec_|private-path/);

    await button(page, 'Send a test').click();
    await expect.poll(textOf(panel(page, 'Delivery log'))).toContain('Test Pending to hook');
    expect(await accessibilityFindings(page)).toEqual([]);
    await confirm(await openDialog(page, button(row(page, 'hook'), 'Delete')), 'Delete');
    expect((await tenant.owner.listDestinations()).items).toEqual([]);
  });

  test('lets the platform’s owner find and freeze another tenant', async () => {
    const [home, other] = [await bursar.tenant(), await bursar.tenant()];
    await spend(other, '1.25');
    const membership = { tenant: home.id, member: 'viewer', email: OWNER_EMAIL };
    await bursar.admin.putMember({ ...membership, roles: [] });
    const page = await visit(await bursar.runtime.internals.accounts.createEmailLink(membership), '/platform');
    await row(page, home.id).waitFor();
    await field(page, 'Tenant ID starts with').fill(other.id);
    await row(page, home.id).waitFor({ state: 'detached' });
    await expect.poll(textOf(row(page, other.id))).toContain('$1.25 today $1.25 in 30 days');

    await confirm(await openDialog(page, button(row(page, other.id), 'Freeze'), { Reason: 'Unpaid' }), 'Freeze');
    expect((await other.viewer.whoAmI()).frozen).toMatchObject({ by: `owner:${OWNER_EMAIL}`, reason: 'Unpaid' });
    expect(await accessibilityFindings(page)).toEqual([]);
    await confirm(await openDialog(page, button(row(page, other.id), 'Unfreeze'), { Reason: 'Paid' }), 'Unfreeze');
    expect((await other.viewer.whoAmI()).frozen).toBeNull();
  });

  test('says so when the server does not answer, and keeps what was typed', async () => {
    const page = await signIn(await bursar.tenant(), 'owner', '/budgets');
    const dialog = await openDialog(page, button(row(page, 'daily'), 'Raise'), {
      'Dollars to add': '5',
      Reason: 'Sale',
    });
    await page.route('**/v1/**', (route) => route.abort());
    await button(dialog, 'Raise').click();
    await dialog.getByText('This may or may not have gone through').waitFor();
    await page.getByText('What you see may be out of date').waitFor();
    expect(await field(dialog, 'Reason').inputValue()).toBe('Sale');
  });

  test('offers a member with no role nothing to change', async () => {
    const page = await signIn(await bursar.tenant(), 'viewer', '/');
    const shown = {
      budgets: 'Inherited',
      policy: 'decision: approve',
      members: 'View only',
      notifications: 'Only an admin',
      platform: 'Only the platform’s owner',
    };
    for (const [path, words] of Object.entries(shown)) {
      await page.goto(`${bursar.url}/console/${path}`);
      await page.getByText(words).waitFor();
      expect(await page.locator('main').locator('button:not([role=tab]), textarea').count()).toBe(0);
    }
  });
});
