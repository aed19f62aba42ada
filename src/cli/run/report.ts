// What `bursar run` tells the user. All of it goes to standard error, since standard output is the program's.
import { formatUsd as toDollars } from '../../api/amounts.ts';
import type { Limits } from '../../api/policy.ts';
import { formatCount, formatUsd } from '../../format/money.ts';
import type { Upstreams } from '../../server/gateway/index.ts';
import { writeTo } from '../remote/streams.ts';
import { type Columns, inline, table } from '../remote/text.ts';
import type { Bill, ModelTotal, Refusal } from './bill.ts';

export const say = (...lines: string[]): Promise<unknown> =>
  writeTo(process.stderr, lines.map((line) => `${line.startsWith(' ') ? '' : 'bursar: '}${inline(line)}\n`).join(''));

const dollars = (amount: bigint): string => formatUsd(toDollars(amount));
const calls = (count: number): string => `${formatCount(count)} ${count === 1 ? 'call' : 'calls'}`;

const COLUMNS: Columns<ModelTotal> = {
  MODEL: (total) => total.model,
  CALLS: (total) => formatCount(total.calls),
  TOKENS: (total) => formatCount(total.tokens),
  SPENT: (total) => dollars(total.spent),
};

const UNKNOWN_COLUMN: Columns<ModelTotal> = {
  UNKNOWN: (total) => (total.unknownCalls > 0 ? `${dollars(total.held)} held for ${calls(total.unknownCalls)}` : null),
};

function describeSpending(models: ModelTotal[], { usd }: Limits): string[] {
  const sum = (amount: 'spent' | 'held'): string => dollars(models.reduce((sum, total) => sum + total[amount], 0n));
  const hasUnknown = models.some((total) => total.unknownCalls > 0);
  const spent = `Spent ${sum('spent')}${usd ? ` of ${formatUsd(usd)}` : ''}.`;
  const rows = table(models, { ...COLUMNS, ...(hasUnknown && UNKNOWN_COLUMN) }).split('\n');
  return [
    hasUnknown ? `${spent} Another ${sum('held')} is held for calls whose cost is not known.` : spent,
    ...rows.filter(Boolean).map((row) => `  ${row}`),
  ];
}

function describeRefusal({ problem, calls: count }: Refusal): string {
  const { code, budget, unit, state, detail } = problem;
  const limit = state === 'expired' ? 'active_seconds' : budget?.replace('run.', '');
  if (limit) {
    const what = budget && !unit ? 'cut short the answer to' : 'stopped';
    return `The limit --${limit.replace('_', '-')} ${what} ${calls(count)}. ${detail}`;
  }
  const refused = `Refused ${calls(count)}.`;
  if (code === 'unauthenticated') {
    return `${refused} The program sent no key, or one of its own, perhaps from a .env file. Export the provider's key before bursar run, and have the program read that variable.`;
  }
  if (code !== 'not_priced' && code !== 'tool_not_allowed') return `${refused} ${detail}`;
  return `${refused} ${detail} With bursar run, use ${/\btool "/.test(detail) ? '--hosted-tool' : '--price or --prices'}.`;
}

function describeSilence({ openai, anthropic }: Upstreams): string[] {
  return [
    'No call passed through Bursar. If the program did call a model, that call was not limited.',
    '  It may have a hard-coded URL, load a .env file over its variables, or use another provider.',
    ...(openai || anthropic
      ? []
      : ['  Neither OPENAI_API_KEY nor ANTHROPIC_API_KEY is set. Bursar reads no .env file.']),
  ];
}

export const describeBill = ({ requests, models, refusals }: Bill, limits: Limits, upstreams: Upstreams): string[] =>
  requests === 0 ? describeSilence(upstreams) : [...describeSpending(models, limits), ...refusals.map(describeRefusal)];
