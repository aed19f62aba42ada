// Promise 1. The model keeps no balances: what has been used is summed from the holds every time.
const UNITS = ['usd', 'tokens', 'credits', 'risk_points', 'model_calls', 'tool_calls'];

/** Dollars are strings on the wire, and counts of 10^-8 here. */
export const count = (quantity) => (typeof quantity === 'string' ? Math.round(Number(quantity) * 1e8) : quantity);

export function amountsIn(source) {
  const amounts = {};
  for (const unit of UNITS) if (source[unit] !== undefined) amounts[unit] = count(source[unit]);
  return amounts;
}

export const tokenCost = (price, input, output) => ({
  usd: (input * count(price.input) + output * count(price.output)) / 1e6,
  tokens: input + output,
  model_calls: 1,
});

export const isHeld = (hold) => hold.state === 'reserved' || hold.state === 'unknown';

export function sum(holds, unit) {
  let [settled, reserved] = [0, 0];
  for (const hold of holds) {
    if (isHeld(hold)) reserved += hold.estimate[unit] ?? 0;
    else if (hold.state === 'settled') settled += hold.actual[unit] ?? 0;
  }
  return { settled, reserved, used: settled + reserved };
}

const [clocks, calendars] = [new Map(), new Map()];

/** Names the windows that hold this moment, from the tenant's wall clock. */
export function windowsNow({ zone, now }) {
  const quarterHour = Math.floor(now / 900_000);
  const key = zone + quarterHour;
  if (!calendars.has(key)) {
    if (!clocks.has(zone))
      clocks.set(zone, new Intl.DateTimeFormat('sv-SE', { timeZone: zone, dateStyle: 'short', timeStyle: 'short' }));
    const [day, time] = clocks.get(zone).format(now).split(' ');
    const hour = quarterHour - Math.floor(time.slice(3, 5) / 15);
    const week = Math.floor((Date.parse(day) - Date.parse('2024-01-01')) / (7 * 86_400_000));
    calendars.set(key, { hour, day, week, month: day.slice(0, 7), total: 0 });
  }
  return calendars.get(key);
}

/** The holds that count for a budget in its present window: all of them, or those of one value of `each`. */
export function holdsOf(tenant, { name, window, each }, value) {
  const key = `${name} ${window} ${windowsNow(tenant)[window]} ${value === undefined ? '' : `${each}=${value}`}`;
  if (!tenant.accounts.has(key)) tenant.accounts.set(key, []);
  return tenant.accounts.get(key);
}

const budgetsFor = (tenant, run) =>
  [...tenant.budgets.values()].filter(
    ({ match }) => !match || run.lineage.some(({ labels }) => labels.agent === match.agent),
  );

const valuesFor = ({ each }, run) => {
  const values = each ? run.lineage.map(({ labels }) => labels[each]).filter(Boolean) : [undefined];
  return values.length > 0 ? [...new Set(values)] : [''];
};

/** Every limit that is enforced on a run's call. */
function limitsOn(tenant, run) {
  const limits = [];
  for (const member of run.lineage) {
    const kind = member === run ? 'run limit' : 'ancestor limit';
    for (const unit of UNITS) {
      const limit = count(member.limits[unit] ?? null);
      if (limit !== null) limits.push({ kind, name: `run.${unit}`, unit, limit, holds: member.holds });
    }
  }
  for (const budget of budgetsFor(tenant, run)) {
    if (budget.mode === 'observe') continue;
    const { name, unit } = budget;
    const raise = tenant.raises.get(name);
    const limit = count(budget.limit) + (raise?.unit === unit && tenant.now < raise.until ? raise.amount : 0);
    for (const value of valuesFor(budget, run))
      limits.push({ kind: 'budget', name, unit, limit, holds: holdsOf(tenant, budget, value) });
  }
  return limits;
}

export const freezes = (tenant, run) => ({
  'frozen tenant': tenant.frozen,
  'frozen budget': budgetsFor(tenant, run).some(({ name }) => tenant.frozenBudgets.has(name)),
});

export function spending(tenant, run, amounts, tool) {
  const objections = freezes(tenant, run);
  const cap = tenant.policy.caps?.find(({ deny_tools }) => deny_tools.includes(tool));
  for (const { kind, name, unit, limit, holds } of limitsOn(tenant, run)) {
    if (amounts[unit] === undefined && cap?.budget !== name) continue;
    const { used } = sum(holds, unit);
    if (used + amounts[unit] > limit) objections[kind] = true;
    if (used + amounts[unit] === limit && amounts[unit] > 0) tenant.saw('a call that exactly fills a limit');
    if (cap?.budget === name && used * 100 >= limit * cap.above_percent) objections.capped = true;
  }
  return objections;
}

export function addHold(tenant, run, terms) {
  const hold = { run, state: 'reserved', window: windowsNow(tenant).hour, ...terms };
  for (const member of run.lineage) member.holds.push(hold);
  for (const budget of budgetsFor(tenant, run)) {
    for (const value of new Set([undefined, ...valuesFor(budget, run)])) holdsOf(tenant, budget, value).push(hold);
  }
  if (hold.id) tenant.reservations.set(hold.id, hold);
  return hold;
}
