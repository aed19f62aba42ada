// The example approval page in Chromium, on another origin than Bursar's. Supabase's sign-in is a mock.
import fs from 'node:fs';
import { json } from 'node:stream/consumers';
import { AxeBuilder } from '@axe-core/playwright';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { PHONE, button, lacksChromium, textOf, useBrowser } from '../helpers/browser.ts';
import { useExampleBursar } from '../helpers/examples.ts';
import { listenOnLoopback } from '../helpers/sign-in.ts';

const FOLDER = 'examples/supabase/approvals';

describe.skipIf(lacksChromium)('the example approval page', () => {
  let site, tenant;
  beforeAll(async () => void (site = await listenOnLoopback((...exchange) => void serve(...exchange))));
  afterAll(() => site?.close());
  const bursar = useExampleBursar(() => [site.url]);
  const open = useBrowser();
  beforeEach(async () => void (tenant = await bursar.tenant()));

  async function serve(request, response) {
    if (request.url === '/auth/v1/token?grant_type=password') {
      const { email, password } = await json(request);
      if (password !== 'right') return response.writeHead(400).end('{"msg": "Invalid login credentials"}');
      return response.end(JSON.stringify({ access_token: await bursar.issuer.sign({ sub: email.split('@')[0] }) }));
    }
    const config = fs
      .readFileSync(`${FOLDER}/config.js`, 'utf8')
      .replace('https://bursar.example.com', bursar.url)
      .replace('https://your-project.supabase.co', site.url)
      .replace('acme', tenant.id);
    const script = {
      '/config.js': config,
      '/page.js': fs.readFileSync(`${FOLDER}/page.js`),
      '/bursar-client.js': fs.readFileSync('dist/bursar-client.js'),
    }[request.url];
    response.setHeader('content-type', script ? 'text/javascript' : 'text/html');
    return response.end(script ?? fs.readFileSync(`${FOLDER}/index.html`));
  }

  async function signIn(member, password = 'right') {
    const page = await open(site.url, PHONE);
    onTestFinished(() => page.close());
    await page.getByLabel('Email').fill(`${member}@example.com`);
    await page.getByLabel('Password').fill(password);
    await button(page, 'Sign in').click();
    return page;
  }

  test('shows what a model wrote as text, and decides it', async () => {
    const run = await tenant.startRun();
    const reason = '<img src=x onerror=alert(1)> broken\u202Epmal';
    const first = await tenant.propose(run, { amount_minor: 4900, reason }, { facts: { item: 'Desk lamp' } });
    const second = await tenant.propose(run, { payment_id: 'pay_2', amount_minor: 5 });
    const page = await signIn('finance');
    const [large, small] = ['49.00', '0.05'].map((sum) => page.locator('article', { hasText: `refund ${sum} USD` }));

    expect(await textOf(large)()).toMatch(/<img src=x onerror=alert\(1\)> brokenU\+202Epmal .* item Desk lamp/);
    expect(await page.locator('img').count()).toBe(0);
    expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);

    await button(large, 'Approve').click();
    await large.getByText('It is approved.').waitFor();
    await button(small, 'Reject').click();
    await small.getByText('It is rejected.').waitFor();
    expect(await tenant.action(first)).toMatchObject({ state: 'approved', decided_by: ['finance'] });
    expect(await tenant.action(second)).toMatchObject({ state: 'rejected' });
  });

  test('does not approve what was edited after it was shown', async () => {
    const { id: action_id, hash, arguments: shown } = await tenant.propose(await tenant.startRun());
    const page = await signIn('finance');
    await button(page, 'Approve').waitFor();
    await tenant.finance2.editAction({ action_id, hash, arguments: { ...shown, amount_minor: 5000 } });
    await button(page, 'Approve').click();
    await expect.poll(textOf(page.getByRole('status'))).toContain('canceled');
    expect(await tenant.actions()).toMatchObject([{ state: 'canceled' }, { state: 'pending' }]);
  });

  test.each([
    ['finance', 'wrong', 'Invalid login credentials'],
    ['stranger', 'right', 'unknown'],
    ['viewer', 'right', 'Nothing waits for you.'],
    ['operator', 'right', 'Nothing waits for you.'],
  ])('offers nothing to %s with the %s password', async (member, password, said) => {
    await tenant.propose(await tenant.startRun());
    const page = await signIn(member, password);
    await expect.poll(textOf(page.getByRole('main'))).toContain(said);
    expect(await page.locator('article').count()).toBe(0);
  });
});
