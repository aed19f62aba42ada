// The commands that create a tenant and set its policy and budgets.
import { IANAZone } from 'luxon';
import type { Input, Output } from '../api/operations.ts';
import type { Policy } from '../api/policy.ts';
import type { JsonObject } from '../api/values.ts';
import { fromQuantity } from './amounts.ts';
import { budgetTerms } from './budgets.ts';
import type { Draft } from './draft.ts';
import { digest } from './hashing.ts';
import { schemaFlaw } from './json-schema.ts';
import { SETTINGS_ID, settingsOf } from './policy.ts';
import type { BudgetRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, notFound, refuse } from './refusal.ts';
import { toTimestamp } from './time.ts';

export const MAX_BUDGETS = 1000;

export function createTenant(draft: Draft, input: Input<'createTenant'>): Refusable<Output<'createTenant'>> {
  const { id, time_zone } = input;
  if (!IANAZone.isValidZone(time_zone)) return invalid('time_zone', 'must be a time zone such as "Europe/Amsterdam"');
  if (draft.find('settings', SETTINGS_ID)) return refuse('already_exists', `The tenant "${id}" already exists.`);
  const settings = { time_zone, policy_version: 0, budget_names: [], created_at_ms: draft.nowMs };
  draft.put('settings', { tenant_id: id, id: SETTINGS_ID, ...settings });
  draft.emit('tenant.created', {}, { time_zone });
  putPolicy(draft, { tenant: id });
  putBudget(draft, { tenant: id, name: 'daily', unit: 'usd', limit: '10', window: 'day' });
  return { id, time_zone, policy_version: settingsOf(draft).policy_version, created_at: toTimestamp(draft.nowMs) };
}

function checkTools(policy: Policy): Refusal | undefined {
  for (const [name, { schema, unique_by = [], safe_fields = [], money }] of Object.entries(policy.tools ?? {})) {
    const flaw = schema && schemaFlaw(schema);
    if (flaw) return invalid(`tools.${name}.schema`, flaw);
    // A schema without `type` may only be tightening a tool's code, and so list just some of its fields.
    if (schema?.type !== 'object' || !schema.properties || schema.allOf || schema.$ref) continue;
    const named = { unique_by, safe_fields, money: Object.values(money ?? {}) };
    for (const [setting, fields] of Object.entries(named)) {
      const stray = fields.find((field) => !Object.hasOwn(schema.properties as JsonObject, field));
      if (stray) return invalid(`tools.${name}.${setting}`, `names "${stray}", which the schema does not list`);
    }
  }
  return undefined;
}

export function putPolicy(draft: Draft, input: Input<'putPolicy'>): Refusable<Output<'putPolicy'>> {
  const { tenant: _tenant, ...document } = input;
  const flaw = checkTools(document);
  if (flaw) return flaw;
  const settings = settingsOf(draft);
  const version = settings.policy_version + 1;
  draft.put('policies', { tenant_id: draft.tenantId, id: String(version), document, created_at_ms: draft.nowMs });
  draft.put('settings', { ...settings, policy_version: version });
  draft.emit('policy.changed', {}, { policy_version: version, hash: digest(document) });
  return { version };
}

export function putBudget(draft: Draft, input: Input<'putBudget'>): Refusable<BudgetRecord> {
  const { name, unit, limit } = input;
  if (name.startsWith('run.')) return invalid('name', 'must not start with "run.", which names the limits of a run');
  if ((unit === 'usd') !== (typeof limit === 'string')) {
    return invalid('limit', unit === 'usd' ? 'must be a decimal string, such as "10"' : 'must be a whole number');
  }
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
  });
  draft.emit('budget.changed', {}, budgetTerms(draft, budget));
  return budget;
}

/** Its balances stay, so that calls in flight can settle and the same budget can come back. */
export function deleteBudget(draft: Draft, { name }: Input<'deleteBudget'>): Refusable<Output<'deleteBudget'>> {
  const settings = settingsOf(draft);
  if (!settings.budget_names.includes(name)) return notFound('budget');
  draft.put('settings', { ...settings, budget_names: settings.budget_names.filter((other) => other !== name) });
  draft.emit('budget.deleted', {}, { name });
  return { name };
}
