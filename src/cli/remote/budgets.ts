import { type Command, InvalidArgumentError } from 'commander';
import type { Budget, Labels, Request, Unit } from '../../api/types.ts';
import type { Quantity } from '../../api/values.ts';
import { defaultFlag, list, reasonFlag, wholeNumber } from './flags.ts';
import { collect } from '../../client/pages.ts';
import { type Session, remote } from './session.ts';
import { type Columns, inline, moment, pairs, table } from './text.ts';
import { formatQuantity } from '../../format/money.ts';

const SECONDS_BY_SUFFIX: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

function seconds(text: string): number {
  const [, count, suffix = ''] = /^(\d+)([smhd])$/.exec(text) ?? [];
  const scale = SECONDS_BY_SUFFIX[suffix];
  if (scale === undefined) throw new InvalidArgumentError('It must be a duration such as 30m, 2h or 7d.');
  return Number(count) * scale;
}

function addLabel(text: string, earlier: Labels | false | undefined): Labels {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('It must be label=value.');
  if (earlier && Object.hasOwn(earlier, name)) throw new InvalidArgumentError('A label can match only one value.');
  return { ...earlier, [name]: value };
}

/** Dollars stay text. So does anything that is not a count, for the server to refuse. */
const toQuantity = (unit: Unit, text: string): Quantity => (unit !== 'usd' && /^\d+$/.test(text) ? Number(text) : text);

const notesOn = ({ frozen, raises, mode, inherited }: Budget): string =>
  [
    frozen && `FROZEN: ${frozen.reason}`,
    ...raises.map(
      ({ amount, value, until }) => `+${formatQuantity(amount)}${value ? ` for ${value}` : ''} until ${moment(until)}`,
    ),
    mode === 'observe' && 'only observed',
    inherited && 'inherited',
  ]
    .filter(Boolean)
    .join('; ');

const COLUMNS: Columns<Budget> = {
  BUDGET: ({ name }) => name,
  LIMIT: ({ limit, unit, each }) =>
    [formatQuantity(limit), unit !== 'usd' && unit, each && `per ${each}`].filter(Boolean).join(' '),
  WINDOW: ({ window }) => window,
  SETTLED: ({ settled }) => formatQuantity(settled),
  RESERVED: ({ reserved }) => formatQuantity(reserved),
  MATCH: ({ match }) => pairs(match),
  NOTES: notesOn,
};

const printBudget = (session: Session, budget: Budget): Promise<void> =>
  session.print(budget, table([budget], COLUMNS));

const readBudgets = async (session: Session): Promise<Budget[]> =>
  collect(session.isForPlatform ? session.bursar.listDefaultBudgets : (await session.inTenant()).bursar.listBudgets);

const findBudget = async (session: Session, name: string): Promise<Budget | undefined> =>
  (await readBudgets(session)).find((budget) => budget.name === name);

async function listBudgets(session: Session): Promise<void> {
  await session.printList(await readBudgets(session), COLUMNS, 'No budgets.');
}

interface TermFlags extends Partial<Pick<Budget, 'unit' | 'window' | 'mode'>> {
  limit?: string;
  match?: Labels | false;
  each?: string | false;
  thresholds?: number[] | false;
}

/** The API replaces a budget whole, so whatever the flags leave out is copied from the current one. */
function termsFrom(name: string, flags: TermFlags, current: Budget | undefined): Request<'putDefaultBudget'> {
  const unit = flags.unit ?? current?.unit ?? 'usd';
  const window = flags.window ?? current?.window;
  const keptLimit = unit === current?.unit ? current.limit : undefined;
  const limit = flags.limit === undefined ? keptLimit : toQuantity(unit, flags.limit);
  if (limit === undefined || window === undefined) {
    throw new Error(
      current ? 'A new --unit needs a new --limit.' : `"${name}" is a new budget, so it needs --limit and --window.`,
    );
  }
  return {
    name,
    unit,
    limit,
    window,
    mode: flags.mode ?? current?.mode,
    match: flags.match === false ? {} : (flags.match ?? current?.match),
    each: flags.each === false ? undefined : (flags.each ?? current?.each ?? undefined),
    thresholds: flags.thresholds === false ? [] : (flags.thresholds ?? current?.thresholds),
  };
}

async function setBudget(session: Session, name: string, flags: TermFlags): Promise<void> {
  const terms = termsFrom(name, flags, await findBudget(session, name));
  const saved = session.isForPlatform
    ? await session.bursar.putDefaultBudget(terms)
    : await session.bursar.putBudget({ ...terms, tenant: (await session.inTenant()).tenant });
  await printBudget(session, saved);
}

async function deleteBudget(session: Session, name: string): Promise<void> {
  const deleted = session.isForPlatform
    ? await session.bursar.deleteDefaultBudget({ name })
    : await session.bursar.deleteBudget({ name, tenant: (await session.inTenant()).tenant });
  await session.print(deleted, inline(`Deleted the budget ${name}.`));
}

async function raiseBudget(
  session: Session,
  name: string,
  amountText: string,
  { for: seconds, value, reason }: { for: number; value?: string; reason: string },
): Promise<void> {
  const { bursar, tenant } = await session.inTenant();
  const amount = toQuantity((await findBudget(session, name))?.unit ?? 'usd', amountText);
  await printBudget(session, await bursar.raiseBudget({ tenant, name, amount, seconds, value, reason }));
}

const setFrozen =
  (frozen: boolean) =>
  async (session: Session, name: string, { reason }: { reason: string }): Promise<void> => {
    const { bursar, tenant } = await session.inTenant();
    await printBudget(session, await bursar.freezeBudget({ tenant, name, frozen, reason }));
  };

export function addBudgetCommands(budgets: Command): void {
  const inherited = defaultFlag('budgets, which tenants inherit');
  budgets
    .command('list')
    .description('list budgets, with their use in the current window')
    .addOption(inherited)
    .action(remote(listBudgets));
  budgets
    .command('set <name>')
    .description('create or change a budget; what you leave out is kept')
    .option('--limit <amount>', 'dollars such as 12.50, or a count of another unit')
    .option('--window <window>', 'hour, day, week, month or total')
    .option('--unit <unit>', 'usd (for a new budget), tokens, credits, risk_points, model_calls or tool_calls')
    .option('--match <label=value>', 'count only calls with this label; repeat it for several', addLabel)
    .option('--no-match', 'count every call')
    .option('--each <label>', 'give each value of this label the limit')
    .option('--no-each', 'share one limit')
    .option('--mode <mode>', 'enforce, or observe to deny nothing')
    .option('--thresholds <percents>', 'when to notify, such as 50,80,95', (text, earlier) =>
      list(text, earlier).map(wholeNumber),
    )
    .option('--no-thresholds', 'never notify')
    .addOption(inherited)
    .action(remote(setBudget));
  budgets.command('delete <name>').description('delete a budget').addOption(inherited).action(remote(deleteBudget));
  budgets
    .command('raise <name> <amount>')
    .description('add to a limit for a while, in place of an earlier raise')
    .requiredOption('--for <duration>', 'such as 30m, 2h or 7d', seconds)
    .option('--value <value>', "only for this value of the budget's --each label")
    .addOption(reasonFlag())
    .action(remote(raiseBudget));
  budgets
    .command('freeze <name>')
    .description('refuse every new call that a budget matches')
    .addOption(reasonFlag())
    .action(remote(setFrozen(true)));
  budgets
    .command('unfreeze <name>')
    .description('allow those calls again')
    .addOption(reasonFlag())
    .action(remote(setFrozen(false)));
}
