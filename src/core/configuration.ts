// The commands that create a tenant and set its policy and budgets.
import { IANAZone } from 'luxon';
import type { Budget } from '../api/budgets.ts';
import type { Input, Output } from '../api/operations.ts';
import type { Policy } from '../api/policy.ts';
import { type JsonObject, type Quantity, UNITS, type Unit } from '../api/values.ts';
import { fromQuantity } from '../api/amounts.ts';
import { budgetView, controlsOf, findBudget } from './budgets.ts';
import type { Draft } from './draft.ts';
import { digest } from './hashing.ts';
import { schemaFlaw } from './json-schema.ts';
import { SETTINGS_ID, settingsOf } from './policy.ts';
import { type Refusable, type Refusal, invalid, notFound, refuse } from './refusal.ts';
import { toTimestamp } from './time.ts';

export const MAX_BUDGETS = 1000;
const DEFAULT_THRESHOLDS = [50, 80, 95];

export function createTenant(draft: Draft, input: Input<'createTenant'>): Refusable<Output<'createTenant'>> {
  const { id, time_zone } = input;
  // An abbreviation such as "IST" means different zones to different people.
  if (!/^UTC$|\//.test(time_zone) || !IANAZone.isValidZone(time_zone)) {
    return invalid('time_zone', 'must be "UTC" or a time zone such as "Europe/Amsterdam"');
  }
  if (draft.find('settings', SETTINGS_ID)) return refuse('already_exists', `The tenant "${id}" already exists.`);
  const settings = {
    time_zone,
    policy_version: 0,
    budget_names: [],
    budget_controls: {},
    frozen: null,
    destinations: [],
    created_at_ms: draft.nowMs,
  };
  draft.put('settings', { tenant_id: id, id: SETTINGS_ID, ...settings });
  draft.emit('tenant.created', {}, { tenant: draft.tenantId, time_zone });
  putPolicy(draft, {});
  return { id, time_zone, policy_version: settingsOf(draft).policy_version, created_at: toTimestamp(draft.nowMs) };
}

function checkTools(policy: Policy): Refusal | undefined {
  for (const [
    name,
    { schema, unique_by = [], safe_fields = [], money, auto_approve = [], approvers, decision },
  ] of Object.entries(policy.tools ?? {})) {
    if (decision === 'allow' && (auto_approve.length > 0 || approvers !== undefined)) {
      return invalid(`tools.${name}.decision`, 'must be "approve" for a tool that has approvers or auto_approve');
    }
    const flaw = schema && schemaFlaw(schema);
    if (flaw) return invalid(`tools.${name}.schema`, flaw);
    // A schema without `type` may only be tightening a tool's code, and so list just some of its fields.
    if (schema?.type !== 'object' || !schema.properties || schema.allOf || schema.$ref) continue;
    const named = {
      unique_by,
      safe_fields,
      money: Object.values(money ?? {}),
      auto_approve: auto_approve.flatMap(({ when }) => Object.keys(when)),
    };
    for (const [setting, fields] of Object.entries(named)) {
      const stray = fields.find((field) => !Object.hasOwn(schema.properties as JsonObject, field));
      if (stray) return invalid(`tools.${name}.${setting}`, `names "${stray}", which the schema does not list`);
    }
  }
  return undefined;
}

/** A cap on a misspelt budget would never apply, and nobody would notice. */
function checkCaps(draft: Draft, { caps = [] }: Policy): Refusal | undefined {
  const at = caps.findIndex(
    ({ budget }) => !UNITS.some((unit) => budget === `run.${unit}`) && !findBudget(draft, budget),
  );
  return at < 0
    ? undefined
    : invalid(`caps.${at}.budget`, 'must name a budget that exists, or a limit such as "run.usd"');
}

export function putPolicy(
  draft: Draft,
  input: Policy & { tenant?: string; base_version?: number },
): Refusable<Output<'putPolicy'>> {
  const { tenant: _tenant, base_version, ...document } = input;
  const flaw = checkTools(document) ?? checkCaps(draft, document);
  if (flaw) return flaw;
  const settings = settingsOf(draft);
  if ((base_version ?? settings.policy_version) !== settings.policy_version) {
    return refuse(
      'wrong_state',
      `The policy has changed since version ${base_version}: it is now version ${settings.policy_version}.`,
    );
  }
  const version = settings.policy_version + 1;
  draft.put('policies', {
    tenant_id: draft.tenantId,
    id: String(version),
    document,
    author: draft.actor,
    created_at_ms: draft.nowMs,
  });
  draft.put('settings', { ...settings, policy_version: version });
  draft.emit('policy.changed', {}, { policy_version: version, hash: digest(document) });
  return { version };
}

export function checkQuantity(field: string, unit: Unit, quantity: Quantity): Refusal | undefined {
  if ((unit === 'usd') === (typeof quantity === 'string')) return undefined;
  return invalid(field, unit === 'usd' ? 'must be a decimal string, such as "10"' : 'must be a whole number');
}

/** Changing what a frozen budget matches, or deleting it, would lift the freeze without saying so. */
const checkNotHeld = (draft: Draft, name: string): Refusal | undefined =>
  controlsOf(draft, name).frozen && findBudget(draft, name)
    ? refuse('wrong_state', `The budget "${name}" is frozen. Unfreeze it before changing it.`)
    : undefined;

export function putBudget(draft: Draft, input: Input<'putDefaultBudget'>): Refusable<Budget> {
  const { name, unit, limit, thresholds = DEFAULT_THRESHOLDS } = input;
  if (name.startsWith('run.')) return invalid('name', 'must not start with "run.", which names the limits of a run');
  const flaw = checkQuantity('limit', unit, limit) ?? checkNotHeld(draft, name);
  if (flaw) return flaw;
  const settings = settingsOf(draft);
  if (!settings.budget_names.includes(name)) {
    if (settings.budget_names.length >= MAX_BUDGETS) {
      return refuse('limit_reached', `A tenant may have at most ${MAX_BUDGETS} budgets. Use "each" for many alike.`);
    }
    draft.put('settings', { ...settings, budget_names: [...settings.budget_names, name].sort() });
  }
  const budget = draft.put('budgets', {
    tenant_id: draft.tenantId,
    id: name,
    unit,
    limit_amount: String(fromQuantity(limit)),
    period: input.window,
    match_labels: input.match ?? {},
    each_label: input.each ?? null,
    mode: input.mode ?? 'enforce',
    thresholds: [...new Set(thresholds)].sort((a, b) => a - b),
  });
  const view = budgetView(draft, budget);
  const { window, match, each, mode } = view;
  draft.emit(
    'budget.changed',
    {},
    { budget: name, unit, limit: view.limit, window, match, each, mode, thresholds: view.thresholds },
  );
  return view;
}

/** Its balances stay, so that calls in flight can settle and the same budget can come back. */
export function deleteBudget(draft: Draft, { name }: { name: string }): Refusable<Output<'deleteBudget'>> {
  const settings = settingsOf(draft);
  if (!findBudget(draft, name)) return notFound('budget');
  if (!settings.budget_names.includes(name)) {
    return refuse('wrong_state', `The budget "${name}" is inherited. Replace it with one of the same name instead.`);
  }
  const held = checkNotHeld(draft, name);
  if (held) return held;
  draft.put('settings', { ...settings, budget_names: settings.budget_names.filter((other) => other !== name) });
  draft.emit('budget.deleted', {}, { budget: name });
  return { name };
}
