import { setTimeout } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import {
  type Bursar,
  BursarError,
  type Event,
  type EventFilter,
  type ExportFormat,
  exportEvents,
} from '../../client/index.ts';
import { formatCount } from '../../format/money.ts';
import { escapeHidden } from '../../format/text.ts';
import { limitFlag } from './flags.ts';
import { collect, itemsOf } from '../../client/pages.ts';
import { type Session, remote } from './session.ts';
import { warn, writeAll } from './streams.ts';
import { inline, moment, toJsonLine } from './text.ts';
import { writeWholeFile } from './whole-file.ts';

const POLL_MS = 1000;

type Log = Pick<Bursar, 'listEvents'>;
type FilterFlags = Omit<EventFilter, 'run_id' | 'action_id'> & { run?: string; action?: string };

const filterFrom = ({ run, action, type, actor, text, from, to }: FilterFlags): EventFilter => ({
  run_id: run,
  action_id: action,
  type,
  actor,
  text,
  from,
  to,
});

const openLog = async (session: Session): Promise<Log> =>
  session.isForPlatform ? { listEvents: session.bursar.listPlatformEvents } : (await session.inTenant()).bursar;

const lastSeqOf = async (log: Log): Promise<number> =>
  (await log.listEvents({ order: 'desc', limit: 1 })).items[0]?.seq ?? 0;

/** Outlasts a restart of the server, and misses and repeats nothing. */
async function* eventsAfter(log: Log, filter: EventFilter, startSeq: number): AsyncGenerator<Event> {
  let [seenSeq, isAnswering] = [startSeq, true];
  for (;;) {
    await setTimeout(POLL_MS);
    try {
      const lastSeq = await lastSeqOf(log);
      if (!isAnswering) warn('Bursar answers again.\n');
      isAnswering = true;
      if (lastSeq === seenSeq) continue;
      for await (const event of itemsOf(
        (paging) => log.listEvents({ ...filter, ...paging }),
        Infinity,
        String(seenSeq),
      )) {
        seenSeq = event.seq;
        yield event;
      }
      // What the filter passed over need not be searched again.
      seenSeq = Math.max(seenSeq, lastSeq);
    } catch (error) {
      if (!(error instanceof BursarError) || error.code !== 'unavailable') throw error;
      if (isAnswering) warn('Bursar does not answer. Still trying.\n');
      isAnswering = false;
    }
  }
}

function eventLine({ seq, at, type, actor, run_id, action_id, data }: Event): string {
  const parts = [
    String(seq).padStart(6),
    moment(at),
    type.padEnd(20),
    actor,
    action_id ?? run_id,
    JSON.stringify(data),
  ];
  return `${inline(parts.filter(Boolean).join('  '))}\n`;
}

async function tail(session: Session, flags: FilterFlags & { limit: number; follow?: boolean }): Promise<void> {
  const [log, filter] = [await openLog(session), filterFrom(flags)];
  const toLine = session.wantsJson ? toJsonLine : eventLine;
  const lastSeq = await lastSeqOf(log);
  const latest = await collect(
    (paging) => log.listEvents({ ...filter, ...paging, order: 'desc' }),
    flags.limit,
    String(lastSeq + 1),
  );
  if (latest.length === 0 && !flags.follow && !session.wantsJson) warn('No such events.\n');
  async function* lines(): AsyncGenerator<string> {
    yield* latest.reverse().map(toLine);
    if (flags.follow) for await (const event of eventsAfter(log, filter, lastSeq)) yield toLine(event);
  }
  await writeAll(lines());
}

/** Standard output may end at a terminal, even through a pipe. CSV keeps its line ends. */
const escapeRows = (text: string): string => text.split('\r\n').map(escapeHidden).join('\r\n');

interface ExportFlags extends FilterFlags {
  format?: ExportFormat;
  output?: string;
  progress?: boolean;
}

async function exportLog(session: Session, flags: ExportFlags): Promise<void> {
  const { output } = flags;
  const format = flags.format ?? (/\.csv$/i.test(output ?? '') ? 'csv' : 'jsonl');
  const chunks = exportEvents(await openLog(session), format, filterFrom(flags));
  const wouldMixWithEvents = output === undefined && process.stdout.isTTY;
  const showsProgress = flags.progress ?? (process.stderr.isTTY && !wouldMixWithEvents);
  let total = 0;
  async function* texts(): AsyncGenerator<string> {
    for await (const { text, count, progress } of chunks) {
      total = count;
      const isHeader = count === 0;
      yield output !== undefined || isHeader ? text : escapeRows(text);
      const status = `${Math.floor(progress * 100)}%, ${formatCount(count)} events`;
      if (showsProgress) warn(process.stderr.isTTY ? `\r${status}` : `${status}\n`);
    }
  }
  try {
    await (output === undefined ? writeAll(texts()) : writeWholeFile(output, texts()));
  } finally {
    if (showsProgress && process.stderr.isTTY) warn('\n');
  }
  if (output === undefined) return;
  await session.print({ output, format, count: total }, inline(`Events written to ${output}: ${formatCount(total)}.`));
}

const withFilters = (command: Command): Command =>
  command
    .option('--type <type>', 'such as action.approved')
    .option('--run <id>', 'only those of this run')
    .option('--action <id>', 'only those of this action')
    .option('--actor <actor>', 'such as admin or member:<id>')
    .option('--text <text>', 'anywhere in the event, in any case')
    .option('--from <time>', 'such as 2027-03-01T00:00:00Z')
    .option('--to <time>', 'such as 2027-03-31T23:59:59+01:00')
    .option('--platform', "the platform's log: changes to its defaults and keys");

export function addEventCommands(events: Command): void {
  withFilters(events.command('tail'))
    .description('print the latest events, oldest first')
    .addOption(limitFlag(20))
    .option('-f, --follow', 'keep printing new ones')
    .action(remote(tail));
  withFilters(events.command('export'))
    .description('write out the whole log, or what matches')
    .addOption(
      new Option('--format <format>', 'the default is jsonl, or csv for a .csv file').choices(['jsonl', 'csv']),
    )
    .option('-o, --output <file>', 'a file, which is replaced only once the export is complete')
    .option('--progress', 'show progress on standard error, even if that is not a terminal')
    .option('--no-progress', 'never show it')
    .action(remote(exportLog));
}
