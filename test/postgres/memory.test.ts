import { setImmediate } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startBursar } from '../helpers/bursar.ts';
import { suite, withPostgres } from '../helpers/databases.ts';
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

  test('a record read before the last batch has committed is not decided on', async () => {
    const bursar = await startBursar();
    onTestFinished(() => bursar.close());
    const [tenant, other] = [await bursar.tenant(), await bursar.tenant()];
    const [run, otherRun, repeated] = [await tenant.startRun(), await other.startRun(), { ...key(), usd: '0' }];
    await other.reserve(otherRun, repeated);
    const hold = await tenant.reserve(run, { usd: '0.1' });
    await tenant.reserve(run, { usd: '0.1' });
    const settle = () => bursar.runtime.as(tenant.tokens.service).settle({ reservation_id: hold.id, usd: '0.01' });

    await withPostgres(bursar.database.databaseUrl, async (gates) => {
      await gates.query(`
        create function gate() returns trigger language plpgsql as
          'begin perform pg_advisory_xact_lock(hashtext(new.tenant_id)); return new; end';
        create trigger gate before update on bursar.tenants for each row execute function gate();
        select pg_advisory_lock(hashtext(tenant_id)) from bursar.tenants`);
      const open = ({ id }) => gates.query('select pg_advisory_unlock(hashtext($1))', [id]);
      const blocked = () =>
        bursar.sql(`select from pg_stat_activity where wait_event = 'advisory' and datname = current_database()`);

      // The repeated key fails its write, so what follows the first settlement takes a new connection.
      const repeat = other.reserve(otherRun, repeated);
      await expect.poll(blocked).toHaveLength(1);
      const first = settle();
      await setImmediate();
      await open(other);
      await repeat;

      const everyClient = Object.getPrototypeOf(gates);
      const { query } = everyClient;
      everyClient.query = async function (statement, values) {
        const result = await query.call(this, statement, values);
        if (String(statement).includes(`'reservations', to_json`)) await Promise.all([open(tenant), first]);
        return result;
      };
      await settle().finally(() => (everyClient.query = query));
    });
    expect(await tenant.budget()).toMatchObject({ settled: '0.01', reserved: '0.1' });
  });

  test("a process whose clock is wrong goes by the database's", async () => {
    const { tenant, run } = await remembered();
    const realNow = Date.now;
    Date.now = () => realNow() + 86_400_000;
    const hold = await tenant.reserve(run, { usd: '0.01' }).finally(() => (Date.now = realNow));
    expect(Date.parse(hold.created_at)).toBeLessThanOrEqual(Date.now());
  });
});
