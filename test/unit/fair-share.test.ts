import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Worker } from '../../src/runtime/worker.ts';
import { FairShare, MAX_TURN_WAIT_MS } from '../../src/store/fair-share.ts';
import { MAX_BATCH, Writer } from '../../src/store/writer.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

describe('a fair share', () => {
  function shareOf(limits) {
    const share = new FairShare({ what: 'reads', total: 3, perTenant: 2, waitingPerTenant: 3, ...limits });
    const [granted, releases, refused] = [[], [], []];
    const take = (tenant, amount = 1) =>
      void share.take(tenant, amount).then(
        (release) => granted.push(tenant) && releases.push(release),
        ({ message }) => refused.push(`${tenant}: ${message}`),
      );
    return { take, granted, releases, refused };
  }

  test('keeps room for others, bounds the queue, and serves tenants in turn', async () => {
    const { take, granted, releases, refused } = shareOf();
    for (const tenant of 'aaaaaabbcc') take(tenant);
    await pass();
    expect([granted.join(''), refused]).toEqual(['aab', ['a: This tenant has too many reads waiting.']]);
    for (const release of releases) await pass(release());
    expect(granted.join('')).toBe('aababcaca');
  });

  test('ends a long wait, and lets through what stood behind it', async () => {
    const { take, granted, refused } = shareOf();
    take('a', 2);
    take('b', 2);
    await pass(1);
    take('c');
    await pass(MAX_TURN_WAIT_MS - 2);
    expect(granted).toEqual(['a']);
    await pass(1);
    expect([granted, refused]).toEqual([['a', 'c'], ["b: This tenant's reads have waited too long."]]);
  });

  test('takes back a part, and nothing twice', async () => {
    const { take, granted, releases } = shareOf({ perTenant: 3 });
    for (const amount of [3, 2, 1, 1]) take('a', amount);
    await pass();
    await pass(releases[0](1));
    expect(granted).toHaveLength(2);
    await pass(times(3, () => releases[0]()).length);
    expect(granted).toHaveLength(3);
  });

  test('takes a burst whole, then refuses at once what it could not serve in two seconds', async () => {
    const { take, releases, refused } = shareOf({ waitingPerTenant: 2000 });
    times(500, () => take('a'));
    await pass(1000);
    take('a');
    await pass();
    expect(refused).toHaveLength(1);
    for (const release of releases) if (releases.length < 300) await pass(release());
    take('a');
    await pass();
    expect(refused).toHaveLength(1);
  });
});

describe('the writer', () => {
  /** The database is a mock that takes `msPerCommand`. */
  function writerOf(msPerCommand) {
    const batches = [];
    async function run(batch) {
      const entries = [...batch.values()].flat();
      batches.push([...batch.keys()].join(''));
      await new Promise((resolve) => setTimeout(resolve, entries.length * msPerCommand));
      for (const entry of entries) entry.outcome = { result: 'done' };
    }
    const writer = new Writer({ run, canDecideAhead: () => false }, console);
    return { batches, submit: (tenantId, name = 'reserve') => writer.submit({ tenantId, name }) };
  }

  test('puts a quiet tenant in the first batch, behind any number of calls from busy ones', async () => {
    const { batches, submit } = writerOf(1);
    for (const tenant of 'abcd') times(2 * MAX_BATCH, () => submit(tenant));
    void submit('q');
    await pass();
    expect(batches[0]).toBe('abcdq');
  });

  test('makes its batches smaller on a slow database, so that a quiet tenant is soon answered', async () => {
    const { submit } = writerOf(2);
    times(4 * MAX_BATCH, () => submit('a'));
    await pass(MAX_BATCH * 2 + 5);
    let answer;
    for (const tenant of 'bc') times(MAX_BATCH, () => submit(tenant));
    void submit('q').then((result) => (answer = result));
    await pass(255);
    expect(answer).toBe('done');
  });

  test("learns a tenant's pace from the smallest share of a batch", async () => {
    const { submit } = writerOf(10);
    await Promise.all([...times(64, () => submit('a')), pass(700)]);
    times(2 * MAX_BATCH, () => submit('a'));
    void submit('q');
    await pass(200);
    expect(await submit('a')).toMatchObject({ problem: { status: 503 } });
  });

  test('refuses what has waited twenty seconds, when the batch before it ends', async () => {
    const { batches, submit } = writerOf(50);
    const calls = Promise.all(times(3 * MAX_BATCH, () => submit('a')));
    await pass(MAX_BATCH * 50 + 5);
    expect((await calls).slice(MAX_BATCH - 1, MAX_BATCH + 1)).toMatchObject(['done', { problem: { status: 503 } }]);
    const next = submit('a');
    await pass(100);
    expect([await next, batches]).toEqual(['done', ['a', 'a']]);
  });

  test.each([
    [0.1, 'done'],
    [2, { problem: { status: 503 } }],
  ])('at %d ms a command, a backlog of 2,000 answers a new call with %j, and takes a brake', async (ms, answer) => {
    const { submit } = writerOf(ms);
    times(2000 + 2 * MAX_BATCH, () => submit('a'));
    await pass(MAX_BATCH * ms + 5);
    const calls = Promise.all([submit('a'), submit('a', 'settle'), submit('b')]);
    await pass(10_000);
    expect(await calls).toMatchObject([answer, 'done', 'done']);
  });
});

describe("the worker's places", () => {
  /** The job queue is a mock. A job runs until the test ends it. */
  function workerOn(tenants) {
    const waiting = [...tenants].map((tenant_id, id) => ({ id, data: { tenant_id } }));
    const running = [];
    const take = async (_name, count, except = []) =>
      waiting
        .filter(({ data }) => !except.includes(data.tenant_id))
        .slice(0, count)
        .map((job) => waiting.splice(waiting.indexOf(job), 1)[0]);
    const services = { storage: { database: { connect: async () => [] } }, log: console };
    new Worker(
      services,
      { take, on() {}, finish: async () => {} },
      {
        concurrency: { runs: 0, actions: 8, notifications: 0 },
        perform: ({ tenant_id }) => new Promise((end) => running.push({ tenant_id, end })),
      },
    ).start();
    return {
      tenants: () =>
        running
          .map(({ tenant_id }) => tenant_id)
          .sort((a, b) => a.localeCompare(b))
          .join(''),
      endOldest: () => pass(running.shift().end()),
    };
  }

  test('a few are spare, for tenants with nothing running', async () => {
    const worker = workerOn(`${'a'.repeat(50)}bbcd`);
    await pass();
    expect(worker.tenants()).toBe('aaaaaaaabc');
  });

  test('two backlogs come to share them equally, whichever is older', async () => {
    const worker = workerOn('a'.repeat(50) + 'b'.repeat(50));
    await pass();
    for (let ended = 0; ended < 20; ended++) await worker.endOldest();
    expect(worker.tenants()).toBe('aaaabbbb');
  });
});
