// npm run bench breadth [words]: times each feature through each interface, on a small input and on one near its limit.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { chromium } from 'playwright-core';
import { createClient, exportEvents } from '../dist/client/index.js';
import { findChromium } from '../test/helpers/programs.ts';
import { deploy } from './deployment.ts';
import { median } from './load.ts';

const ROUNDS = process.env.ROUNDS
  ? { library: 1, HTTP: 1, CLI: 1, console: 1 }
  : { library: 7, HTTP: 7, CLI: 3, console: 3 };
const NO_LIMITS = { usd: null, tool_calls: null, model_calls: null, active_seconds: null };
const NOTE = {
  decision: 'approve',
  role: 'finance',
  schema: { properties: { body: { items: { properties: { id: {}, sku: {}, cents: {} } } } } },
};

const deployment = await deploy();
const [url] = deployment.urls;
const runtime = await deployment.library();
const browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-background-networking'] });
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-bench-'));
process.on('exit', () => fs.rmSync(scratch, { recursive: true }));

const key = () => ({ idempotency_key: crypto.randomUUID() });

async function times(count, work) {
  const results = [];
  while (results.length < count) {
    const group = Array.from({ length: Math.min(100, count - results.length) }, (_, index) => results.length + index);
    results.push(...(await Promise.all(group.map(work))));
  }
  return results;
}

async function newTenant(tenant) {
  const { admin } = deployment;
  await admin.createTenant({ id: tenant });
  await admin.putPolicy({ tenant, limits: NO_LIMITS, tools: { note: NOTE } });
  await admin.putMember({ tenant, member: 'owner', roles: ['admin', 'finance', 'operator'] });
  const { token: service } = await admin.createKey({ tenant, kind: 'service' });
  const { token: member } = await admin.createKey({ tenant, kind: 'member', member: 'owner' });
  const through = (as) => ({ backend: as(service), owner: as(member) });
  const HTTP = through((token) => createClient({ url, token }));
  const { id: run_id } = await HTTP.backend.startRun({ agent: 'bench' });
  const propose = (body, backend = HTTP.backend) =>
    backend.propose({ run_id, ...key(), tool: 'note', arguments: { body } });
  return { tenant, member, run_id, propose, ...HTTP, doors: { HTTP, library: through((token) => runtime.as(token)) } };
}

/** An action's whole life, and looking at it. */
const actionWith =
  (bodyOf) =>
  async ({ propose }, size) => {
    const { id } = await propose(bodyOf(size));
    return {
      async call({ backend, owner }) {
        const { id: action_id, hash } = await propose(bodyOf(size), backend);
        await owner.decide({ action_id, hash, decision: 'approve' });
        await backend.claim({ action_id, ...key() });
        await backend.reportOutcome({ action_id, attempt: 1, outcome: 'succeeded', result: bodyOf(size) });
      },
      command: ['approvals', 'show', id],
      page: `/actions/${id}`,
    };
  };

const inboxOf =
  (bodyOf) =>
  async ({ propose }, size) => {
    await times(size, (index) => propose(bodyOf(index)));
    return { call: ({ owner }) => owner.listActions({ state: 'pending' }), command: ['approvals', 'list'], page: '/' };
  };

/** By name: the small and the large size, and what to do at a size. */
const FEATURES = {
  'an action, bytes of text': [100, 1e6, actionWith((size) => 'Pay me. '.repeat(size / 8))],
  'an action, rows of data': [
    1,
    5000,
    actionWith((size) => Array.from({ length: size }, (_, id) => ({ id, sku: `s${id}`, cents: 5 }))),
  ],
  'the inbox, actions': [1, 990, inboxOf(String)],
  'the inbox, actions of 200 kB': [1, 100, inboxOf((index) => `${index} ${'Pay me. '.repeat(25_000)}`)],
  'applying policy, tools': [
    1,
    1000,
    async ({ tenant, owner }, size) => {
      const tools = Object.fromEntries(
        Array.from({ length: size }, (_, index) => [
          `tool${index}`,
          { ...NOTE, schema: { properties: { [`field${index}`]: { type: 'string' } } } },
        ]),
      );
      const file = path.join(scratch, `${tenant}.json`);
      fs.writeFileSync(file, JSON.stringify({ tools }, null, 2));
      await owner.putPolicy({ tenant, tools });
      return {
        call: (door) => door.owner.putPolicy({ tenant, tools }),
        command: ['policy', 'apply', file],
        page: '/policy',
      };
    },
  ],
  'the tool report, tools': [
    1,
    1000,
    async ({ tenant, owner }, size) => {
      await owner.putPolicy({
        tenant,
        tools: Object.fromEntries(Array.from({ length: size }, (_, index) => [`tool${index}`, NOTE])),
      });
      return { call: (door) => door.owner.getToolReport(), command: ['tools', 'report'], page: '/tools' };
    },
  ],
  'reserving, and listing budgets': [
    1,
    990,
    async ({ tenant, owner, run_id }, size) => {
      await times(size, (index) =>
        owner.putBudget({
          tenant,
          name: `b${index}`,
          unit: 'usd',
          limit: '9',
          window: 'day',
          match: { agent: index ? `a${index}` : 'bench' },
        }),
      );
      const call = async ({ backend }) =>
        backend.settle({ reservation_id: (await backend.reserve({ run_id, ...key(), usd: '0.01' })).id, usd: '0' });
      return { call, command: ['budgets', 'list'], page: '/budgets' };
    },
  ],
  'a run, children': [
    1,
    990,
    async ({ backend, run_id }, size) => {
      await times(size, () => backend.startRun({ agent: 'child', parent_id: run_id }));
      const call = async (door) => {
        await door.backend.finishRun({
          run_id: (await door.backend.startRun({ agent: 'child', parent_id: run_id })).id,
          status: 'succeeded',
        });
        await door.backend.listEvents({ run_id });
      };
      return { call, command: ['runs', 'show', run_id], page: `/runs/${run_id}` };
    },
  ],
  'exporting a run, calls': [
    1,
    5000,
    async ({ backend, run_id }, size) => {
      await times(size, async () =>
        backend.settle({ reservation_id: (await backend.reserve({ run_id, ...key(), usd: '0.0001' })).id, usd: '0' }),
      );
      const call = async (door) => {
        for await (const _chunk of exportEvents(door.owner, 'jsonl', { run_id }));
      };
      return { call, command: ['events', 'export'], page: `/runs/${run_id}` };
    },
  ],
  members: [
    1,
    3000,
    async ({ tenant, owner }, size) => {
      await times(size, (index) => owner.putMember({ tenant, member: `m${index}`, roles: ['support'] }));
      return { call: (door) => door.owner.listMembers(), command: ['members', 'list'], page: '/members' };
    },
  ],
};

async function timeMs(rounds, work) {
  const takenMs = [];
  for (let round = 0; round < rounds; round++) {
    const startMs = performance.now();
    await work();
    takenMs.push(performance.now() - startMs);
  }
  return Math.round(median(takenMs));
}

async function measure(prepare, size) {
  const tenant = await newTenant(`t${crypto.randomUUID().slice(0, 8)}`);
  const { call, command, page: address } = await prepare(tenant, size);
  const env = { BURSAR_URL: url, BURSAR_TOKEN: tenant.member };
  const page = await browser.newPage();
  await page.goto(url + (await deployment.admin.createSignInLink({ tenant: tenant.tenant, member: 'owner' })).path);
  await page.getByRole('heading', { name: 'Inbox' }).waitFor();
  const work = {
    library: () => call(tenant.doors.library),
    HTTP: () => call(tenant.doors.HTTP),
    CLI: () => promisify(execFile)(process.execPath, ['dist/cli/main.js', ...command], { env, maxBuffer: Infinity }),
    async console() {
      await page.goto(`${url}/console${address}`);
      await page.waitForFunction(
        () => document.querySelector('main h1') && !document.querySelector('[aria-busy]'),
        null,
        { timeout: 0 },
      );
      await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))));
    },
  };
  const figures = {};
  // The console goes first, before the calls add to what it shows.
  for (const door of Object.keys(work).toReversed()) figures[door] = await timeMs(ROUNDS[door], work[door]);
  await page.close();
  return figures;
}

const rows = {};
for (const [name, [small, large, prepare]] of Object.entries(FEATURES)) {
  if (!process.argv.slice(2).every((word) => name.includes(word))) continue;
  const [few, many] = [await measure(prepare, small), await measure(prepare, large)];
  const row = Object.fromEntries(Object.keys(ROUNDS).map((door) => [`${door}, ms`, `${few[door]}, ${many[door]}`]));
  rows[`${name}: ${[small, large].map(Number).join(', ')}`] = row;
  console.error(name, row);
}
console.table(rows);
await browser.close();
process.exit(0);
