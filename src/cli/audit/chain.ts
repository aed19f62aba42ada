// Takes checkpoints through the API, and verifies an export with no server or database.
import { itemsOf } from '../../client/pages.ts';
import { ChainCheck, type Verdict } from '../../core/chain-check.ts';
import { PLATFORM_ID } from '../../core/platform.ts';
import { formatCount } from '../../format/money.ts';
import type { Session } from '../remote/session.ts';
import { write } from '../remote/streams.ts';
import { inline, toJsonLine } from '../remote/text.ts';
import { readCheckpoints, readExport } from './json-lines.ts';
import type { Outcome, SharedFlags } from './outcome.ts';

async function* tenantsOf(session: Session, all: boolean | undefined): AsyncGenerator<string> {
  if (all) for await (const { id } of itemsOf((paging) => session.bursar.listTenants(paging))) yield id;
  yield all || session.isForPlatform ? PLATFORM_ID : (await session.inTenant()).tenant;
}

export async function checkpoint(session: Session, { all }: { all?: boolean }): Promise<void> {
  for await (const tenant of tenantsOf(session, all)) {
    const list = tenant === PLATFORM_ID ? session.bursar.listPlatformEvents : session.clientFor(tenant).listEvents;
    const [last] = (await list({ order: 'desc', limit: 1 })).items;
    if (last) await write(toJsonLine({ tenant, seq: last.seq, hash: last.hash, taken_at: new Date().toISOString() }));
  }
}

function verdictText({ tenant, count, first_seq, last_seq, vouched_seq, flaw }: Verdict): string[] {
  if (flaw) return [`NOT VERIFIED${flaw.line === undefined ? '' : `, at line ${flaw.line}`}. ${flaw.detail}`];
  const pruned = first_seq === 1 ? '' : ' Those before were pruned, as the log records.';
  const later = vouched_seq === last_seq ? '' : ' Later events could have been rewritten or cut off.';
  return [
    `The chain of "${tenant}" is whole: ${formatCount(count)} events, ${first_seq} to ${last_seq}.${pruned}`,
    vouched_seq === undefined
      ? 'Without --checkpoints, a log that was cut short or wholly rewritten looks the same.'
      : `It matches the checkpoints, up to event ${vouched_seq}.${later}`,
  ];
}

export async function verify(flags: SharedFlags & { checkpoints?: string }, file: string): Promise<Outcome> {
  const check = new ChainCheck(flags.tenant, await readCheckpoints(flags.checkpoints), 'export');
  await readExport(file, check);
  const verdict = check.finish();
  const isGood = verdict.flaw === undefined;
  return { isGood, value: { ok: isGood, ...verdict }, text: verdictText(verdict).map(inline).join('\n') };
}
