import { afterAll, beforeAll, expect, test } from 'vitest';
import { startBursar } from '../helpers/bursar.ts';
import { suite } from '../helpers/databases.ts';
import { key, refusal } from '../helpers/tenants.ts';

// A process that has had a tenant to itself decides from memory, and only the write can catch it out.
suite('deciding from memory', () => {
  let here;
  let there;
  beforeAll(async () => {
    here = await startBursar({ clock: undefined });
    there = await startBursar({ clock: undefined, database: here.database });
  });
  afterAll(() => Promise.all([here.close(), there.close()]));

  async function remembered() {
    const tenant = await here.tenant();
    const run = await tenant.startRun();
    const first = { ...key(), usd: '0.1' };
    const hold = await tenant.reserve(run, first);
    return { tenant, run, first, hold, elsewhere: there.as(tenant.tokens.service) };
  }

  test('money that another process has taken is not given out again', async () => {
    const { tenant, run, elsewhere } = await remembered();
    await elsewhere.reserve({ run_id: run.id, ...key(), usd: '0.1' });
    expect(await refusal(tenant.reserve(run, { usd: '0.1' }))).toMatchObject({ remaining: '0.05' });
  });

  test('an answer that writes nothing is checked too', async () => {
    const { tenant, hold, elsewhere } = await remembered();
    await tenant.service.release({ reservation_id: hold.id });
    await elsewhere.settle({ reservation_id: hold.id, usd: '0.1' });
    expect(await refusal(tenant.service.release({ reservation_id: hold.id }))).toMatchObject({ state: 'settled' });
  });

  test('a key that was taken for new gets its first answer, whatever the rule would say now', async () => {
    const { tenant, run, first, hold } = await remembered();
    expect(await tenant.reserve(run, first)).toEqual(hold);
    await tenant.reserve(run, { usd: '0.1' });
    await tenant.reserve(run, { usd: '0.01' });
    expect(await tenant.reserve(run, first)).toEqual(hold);
    await tenant.service.cancelRun({ run_id: run.id });
    await tenant.startRun();
    expect(await tenant.reserve(run, first)).toEqual(hold);
    expect((await tenant.run(run)).reserved_usd).toBe('0.21');
  });

  test("a process whose clock is wrong goes by the database's", async () => {
    const { tenant, run } = await remembered();
    const realNow = Date.now;
    Date.now = () => realNow() + 86_400_000;
    const hold = await tenant.reserve(run, { usd: '0.01' }).finally(() => (Date.now = realNow));
    expect(Date.parse(hold.created_at)).toBeLessThanOrEqual(Date.now());
  });
});
