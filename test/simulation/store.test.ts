// The same histories through the real writer and PostgreSQL must give the same answers, events, jobs and records.
import { expect, it, onTestFinished } from 'vitest';
import { findChainBreak } from '../../src/core/events.ts';
import { isRefusal } from '../../src/core/refusal.ts';
import { createLogger } from '../../src/runtime/log.ts';
import { openDatabase, prepareDatabase } from '../../src/runtime/open.ts';
import { inTransaction, sqlOn } from '../../src/store/database.ts';
import { NO_JOBS } from '../../src/store/job-queue.ts';
import { checkKeys } from '../../src/store/payload-keys.ts';
import { PlatformCache } from '../../src/store/platform-cache.ts';
import { TABLES } from '../../src/store/tables.ts';
import { Transactor } from '../../src/store/transaction.ts';
import { Vault } from '../../src/store/vault.ts';
import { Writer } from '../../src/store/writer.ts';
import { newDatabase, suite } from '../helpers/databases.ts';
import { SECRET } from '../helpers/tenants.ts';
import { history } from './history.ts';
import { loadRules } from './rules.ts';
import { HISTORY_LENGTH } from './simulate.ts';
import { World } from './world.ts';

const HISTORIES = Number(process.env.SIMULATED_STORE_HISTORIES ?? 1);
const TABLES_BY_PREFIX = { run: 'agent_runs', res: 'agent_usage', act: 'agent_actions' };
const plain = (value) => JSON.parse(JSON.stringify(value));

async function openStore() {
  const [database, log, vault] = [await openDatabase(await newDatabase()), createLogger('error'), new Vault(SECRET)];
  onTestFinished(() => database.close());
  await prepareDatabase(database, undefined, log, NO_JOBS);
  await inTransaction(database, (sql) => checkKeys(sql, vault));
  const store = { database, sql: sqlOn(database), vault, nowMs: 0, jobs: [] };
  const sink = { insert: async () => {}, committed: (jobs) => store.jobs.push(...jobs) };
  const newWriter = () =>
    new Writer(
      new Transactor({ database, vault, platform: new PlatformCache(vault), clock: () => store.nowMs }, sink),
      log,
    );
  return Object.assign(store, { writers: [newWriter(), newWriter()] });
}

/** The store draws its own ids and secrets, so the rules in memory are handed the same ones. */
async function chanceOf({ sql }, step, answer, lastIds) {
  const selects = Object.entries(TABLES_BY_PREFIX).map(
    ([prefix, table]) => `select id from bursar.${table} where tenant_id = $1 and id > '${lastIds[prefix] ?? ''}'`,
  );
  const ids = (await sql(selects.join(' union all '), [step.tenant])).map(({ id }) => id).sort();
  return {
    newId: (prefix) => (lastIds[prefix] = ids.find((id) => id.startsWith(prefix) && id > (lastIds[prefix] ?? ''))),
    newSecret: () => answer.token.split('.')[2],
  };
}

/** A trigger refuses this to anyone but a superuser who turns triggers off. */
async function alter({ database, vault }, payload) {
  const { tenant_id, id, sealed } = vault.seal(payload, vault.keyId);
  await inTransaction(database, async (sql) => {
    await sql('set local session_replication_role = replica');
    await sql('update bursar.payloads set sealed = $3 where tenant_id = $1 and id = $2', [tenant_id, id, sealed]);
  });
}

async function expectSameState({ sql, vault }, tenant, tables, events) {
  const rowsOf = async (name, order) =>
    (await sql(`select to_json(r) from bursar.${name} r where tenant_id = $1 order by ${order}`, [tenant])).map(
      (row) => row.to_json,
    );
  for (const [table, { name }] of Object.entries(TABLES)) {
    const stored = (await rowsOf(name, 'id')).map((row) => [row.id, table === 'payloads' ? vault.open(row) : row]);
    expect(plain({ [table]: Object.fromEntries(stored) })).toEqual(
      plain({ [table]: Object.fromEntries(tables.get(table) ?? []) }),
    );
  }
  const logged = await rowsOf('agent_events', 'seq');
  expect(logged.map(({ type, actor, run_id, action_id, data }) => ({ type, actor, run_id, action_id, data }))).toEqual(
    plain(events),
  );
  const chain = logged.map((event) => ({ ...event, at: new Date(event.at).toISOString() }));
  expect(findChainBreak(tenant, chain)).toBeUndefined();
}

suite('the store', () => {
  it('agrees with the rules in memory', { timeout: HISTORIES * 60_000 }, async () => {
    const [store, rules] = await Promise.all([openStore(), loadRules()]);
    for (let seed = 1; seed <= HISTORIES; seed++) {
      const [world, lastIds, events] = [new World(rules), {}, {}];
      for (const step of history(seed, world)) {
        if (step.number > HISTORY_LENGTH) break;
        if (step.name === 'alter') {
          await alter(store, world.apply(step).altered);
          continue;
        }
        store.nowMs = step.at;
        // Taking turns makes each writer decide both from memory and, finding that out of date, under the lock.
        const result = await store.writers[Math.floor(step.number / 7) % 2].submit(world.commandOf(step));
        const outcome = world.apply(step, await chanceOf(store, step, result, lastIds));
        const stored = [isRefusal(result) ? result.problem : result, store.jobs.splice(0)];
        expect(plain(stored), `seed ${seed}: ${JSON.stringify(step)}`).toEqual(
          plain([outcome.problem ?? outcome.answer, outcome.jobs]),
        );
        (events[step.tenant] ??= []).push(...outcome.events);
      }
      for (const [tenant, tables] of world.records) await expectSameState(store, tenant, tables, events[tenant]);
    }
  });
});
