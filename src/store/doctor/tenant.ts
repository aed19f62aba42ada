// Checks one tenant's books, chain and payloads against each other, in one snapshot and without a lock.
import { formatUsd } from '../../api/amounts.ts';
import type { Sql } from '../../api/definitions.ts';
import type { Event } from '../../api/events.ts';
import { ChainCheck, type Checkpoint } from '../../core/chain-check.ts';
import type { BalanceRecord, ReservationRecord } from '../../core/records.ts';
import { type Database, pagesOf } from '../database.ts';
import type { SealedPayload, Vault } from '../vault.ts';

const PAGE_SIZE = 5000;
/** A payload can be megabytes. */
const PAYLOAD_PAGE_SIZE = 50;

export interface Finding {
  check: 'balances' | 'chain' | 'payloads' | 'privileges' | 'durability';
  tenant?: string;
  detail: string;
}

export type Counts = Record<'reservations' | 'balances' | 'events' | 'payloads', number>;

export interface Examination {
  vault: Vault;
  checkpoints: Checkpoint[];
  counts: Counts;
  report(finding: Finding): void;
}

interface Visit extends Examination {
  sql: Sql;
  tenant: string;
}

/** Returns how many rows it visited. The query's $1 is the tenant. */
async function scan<Row>(
  { sql, tenant }: Visit,
  query: string,
  visit: (row: Row) => void,
  size = PAGE_SIZE,
): Promise<number> {
  let count = 0;
  for await (const rows of pagesOf<Row>(sql, query, [tenant], size)) {
    for (const row of rows) visit(row);
    count += rows.length;
  }
  return count;
}

type Hold = Pick<ReservationRecord, 'state' | 'estimate' | 'actual' | 'balance_ids'>;

/** By figure, such as "settled usd". */
type Figures = Record<string, bigint>;

function add(figures: Figures, side: string, amounts: Record<string, string | number> | null): void {
  for (const unit in amounts)
    figures[`${side} ${unit}`] = (figures[`${side} ${unit}`] ?? 0n) + BigInt(amounts[unit] ?? 0);
}

function inWords(figure: string, amount = 0n): string {
  if (!figure.endsWith(' usd')) return String(amount);
  return amount < 0n ? `-$${formatUsd(-amount)}` : `$${formatUsd(amount)}`;
}

async function checkBalances(visit: Visit): Promise<void> {
  const { tenant, counts } = visit;
  const report = (detail: string): void => visit.report({ check: 'balances', tenant, detail });
  const sums = new Map<string, Figures>();
  const sumOf = (id: string): Figures => sums.get(id) ?? (sums.set(id, {}).get(id) as Figures);
  const holds = 'select state, estimate, actual, balance_ids from bursar.agent_usage where tenant_id = $1';
  counts.reservations += await scan<Hold>(visit, holds, ({ state, estimate, actual, balance_ids }) => {
    for (const sum of balance_ids.map(sumOf)) {
      if (state === 'settled') add(sum, 'settled', actual);
      else if (state !== 'released') add(sum, 'reserved', estimate);
      if (state === 'reserved') add(sum, 'in flight', { calls: 1 });
    }
  });
  await scan<{ id: string; unit: string; amount: string }>(
    visit,
    'select id, unit, amount::text from bursar.pruned_amounts where tenant_id = $1',
    ({ id, unit, amount }) => add(sumOf(id), 'settled', { [unit]: amount }),
  );
  counts.balances += await scan<BalanceRecord>(
    visit,
    'select * from bursar.balances where tenant_id = $1',
    (balance) => {
      const [stated, sum]: [Figures, Figures] = [{}, sums.get(balance.id) ?? {}];
      sums.delete(balance.id);
      add(stated, 'settled', balance.settled);
      add(stated, 'reserved', balance.reserved);
      add(stated, 'in flight', { calls: balance.in_flight });
      for (const figure of Object.keys({ ...stated, ...sum })) {
        if ((stated[figure] ?? 0n) === (sum[figure] ?? 0n)) continue;
        const [has, should] = [stated, sum].map((figures) => inWords(figure, figures[figure]));
        report(`The balance ${balance.id} has ${has} as ${figure}, but its reservations add up to ${should}.`);
      }
    },
  );
  for (const id of sums.keys()) report(`The balance ${id} is missing, though reservations count against it.`);
}

const EVENTS = `
  select seq, at, type, actor, run_id, action_id, data, hash from bursar.agent_events
  where tenant_id = $1 and seq > coalesce((select seq from bursar.anchors where tenant_id = $1), 0) order by seq`;

async function checkChain(visit: Visit): Promise<void> {
  const { sql, tenant, counts } = visit;
  const report = (detail: string): void => visit.report({ check: 'chain', tenant, detail });
  const [head] = (await sql(
    'select tenant_id as tenant, event_seq as seq, event_hash as hash from bursar.tenants where tenant_id = $1',
    [tenant],
  )) as [Checkpoint];
  const kept = visit.checkpoints.filter((point) => point.tenant === tenant);
  const check = new ChainCheck(tenant, [...kept, head], 'database');
  counts.events += await scan<Omit<Event, 'at'> & { at: Date }>(visit, EVENTS, (row) =>
    check.add({ ...row, at: new Date(row.at).toJSON(), data: row.data ?? {} }),
  );
  const { flaw, first_seq = 1, last_seq = 0, count } = check.finish();
  if (count === 0 && head.seq === 0 && kept.length === 0) return;
  if (flaw) report(flaw.detail);
  else if (last_seq > head.seq) report(`The log goes on past its head: events from ${head.seq + 1} were inserted.`);
  else if (kept.length > 0 && kept.every(({ seq }) => seq < first_seq - 1))
    report(`Every checkpoint is of an event before ${first_seq}, where the log now starts, so none vouches for it.`);
}

const MISSING_PAYLOADS = `
  select listed.id from bursar.agent_actions, json_array_elements_text(payload_ids) listed (id)
  where tenant_id = $1 and not exists (select from bursar.payloads where tenant_id = $1 and id = listed.id offset 0)`;

async function checkPayloads(visit: Visit): Promise<void> {
  const { tenant, vault, counts } = visit;
  const report = (detail: string): void => visit.report({ check: 'payloads', tenant, detail });
  const open = (payload: SealedPayload): unknown => {
    try {
      return vault.open(payload).value;
    } catch {
      return report(
        `The payload ${payload.id} does not open: it is damaged, or neither BURSAR_SECRET nor BURSAR_OLD_SECRET is its key.`,
      );
    }
  };
  counts.payloads += await scan(visit, 'select * from bursar.payloads where tenant_id = $1', open, PAYLOAD_PAGE_SIZE);
  await scan<{ id: string }>(visit, MISSING_PAYLOADS, ({ id }) => report(`The payload ${id} is missing.`));
}

const CHECKS = { balances: checkBalances, chain: checkChain, payloads: checkPayloads };

export const examineTenant = (database: Database, tenant: string, examination: Examination): Promise<void> =>
  database.connect(async (sql) => {
    // With row security off, a user whom it would confine gets an error instead of an empty, healthy database.
    await sql('begin isolation level repeatable read read only; set local row_security = off; set local jit = off');
    for (const [check, perform] of Object.entries(CHECKS)) {
      await sql('savepoint before_check');
      await perform({ ...examination, sql, tenant }).catch(async (error: unknown) => {
        if (!(error instanceof TypeError || error instanceof SyntaxError || error instanceof RangeError)) throw error;
        await sql('rollback to before_check');
        examination.report({
          check: check as keyof typeof CHECKS,
          tenant,
          detail: `A row is malformed: ${error.message}`,
        });
      });
    }
    await sql('commit');
  });
