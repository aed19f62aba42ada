// Lays values out as text that cannot act on a terminal.
import Table from 'cli-table3';
import type { Labels } from '../../api/values.ts';
import { escapeHidden } from '../../format/text.ts';

type Cell = string | number | null | undefined;
export type Columns<Item> = Record<string, (item: Item) => Cell>;

/** Line breaks are marked too, or a value could pass for the next row. */
export const inline = (text: string): string => escapeHidden(text).replaceAll('\n', '\\n');

export const toJsonLine = (value: unknown): string => `${escapeHidden(JSON.stringify(value))}\n`;

const BORDERS = `top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right
  left left-mid mid mid-mid right right-mid middle`.split(/\s+/);

function align(rows: Cell[][]): string {
  const aligned = new Table({
    chars: Object.fromEntries(BORDERS.map((border) => [border, ''])),
    style: { border: [], 'padding-left': 0, 'padding-right': 2 },
  });
  for (const row of rows) aligned.push(row.map((cell) => inline(String(cell ?? '')) || '-'));
  return aligned.toString().replace(/ +$/gm, '');
}

/** The layout takes quadratic time, so a long table is cut into parts, each with the headings. */
const MAX_TABLE_ROWS = 200;

export function table<Item>(items: Item[], columns: Columns<Item>): string {
  const rows = items.map((item) => Object.values(columns).map((cellOf) => cellOf(item)));
  const parts: string[] = [];
  while (rows.length > 0) parts.push(align([Object.keys(columns), ...rows.splice(0, MAX_TABLE_ROWS)]));
  return parts.join('\n\n');
}

/** A label and a value on each line. Those without a value are left out. */
export const fields = (values: Record<string, Cell>): string =>
  align(Object.entries(values).filter(([, value]) => (value ?? '') !== ''));

export const paragraphs = (...texts: (string | false | undefined)[]): string => texts.filter(Boolean).join('\n\n');

/** To the second, in UTC. */
export const moment = (timestamp: string | null): string | undefined => timestamp?.replace(/\.\d+Z$/, 'Z');

export const pairs = (labels: Labels): string =>
  Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join(', ');
