// Exports the event log a page at a time, so that its size never matters.
import type { Bursar, Event, Request } from '../api/types.ts';

export type ExportFormat = 'jsonl' | 'csv';
export type EventFilter = Omit<Request<'listEvents'>, 'cursor' | 'limit' | 'order'>;

export interface ExportChunk {
  text: string;
  /** How many events have been written so far. */
  count: number;
  /** From 0 to 1. */
  progress: number;
}

const PAGE_SIZE = 1000;
const COLUMNS = ['seq', 'at', 'type', 'actor', 'run_id', 'action_id', 'data', 'hash'] as const;

/** A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe comes first. */
function cell(value: Event[keyof Event]): string {
  const text = typeof value === 'object' && value !== null ? JSON.stringify(value) : String(value ?? '');
  return `"${text.replace(/^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

const FORMATS: Record<ExportFormat, { header: string; line: (event: Event) => string }> = {
  jsonl: { header: '', line: (event) => `${JSON.stringify(event)}\n` },
  // Without the byte order mark, Excel does not read the file as UTF-8.
  csv: {
    header: `\ufeff${COLUMNS.join()}\r\n`,
    line: (event) => `${COLUMNS.map((column) => cell(event[column])).join()}\r\n`,
  },
};

/** Oldest first, up to the last event that existed when it began. */
export async function* exportEvents(
  bursar: Pick<Bursar, 'listEvents'>,
  format: ExportFormat,
  filter: EventFilter = {},
): AsyncGenerator<ExportChunk> {
  const { header, line } = FORMATS[format];
  const lastSeq = (await bursar.listEvents({ order: 'desc', limit: 1 })).items[0]?.seq ?? 0;
  const isWhole = Object.values(filter).every((value) => value === undefined);
  let [cursor, count] = [0, 0];
  yield { text: header, count, progress: 0 };
  while (cursor < lastSeq) {
    const { items, next_cursor } = await bursar.listEvents({ ...filter, cursor: String(cursor), limit: PAGE_SIZE });
    const events = items.filter(({ seq }) => seq <= lastSeq);
    if (isWhole && count > 0 && items[0]?.seq !== cursor + 1)
      throw new Error('The log was pruned during the export. Export it again.');
    cursor = Math.min(lastSeq, Number(next_cursor ?? lastSeq));
    count += events.length;
    yield { text: events.map(line).join(''), count, progress: cursor / lastSeq };
  }
}
