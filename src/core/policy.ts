import type { Limits, Policy } from '../api/policy.ts';
import type { Draft } from './draft.ts';
import type { SettingsRecord } from './records.ts';

export const SETTINGS_ID = 'current';

export const BUILT_IN_LIMITS: Required<Limits> = {
  usd: '0.25',
  tokens: null,
  credits: null,
  risk_points: null,
  model_calls: 8,
  tool_calls: 12,
  active_seconds: 120,
  retries: 2,
};

export const DEFAULT_APPROVAL_SECONDS = 900;

export const settingsOf = (draft: Draft): SettingsRecord => draft.get('settings', SETTINGS_ID);

/** Entry by entry, a tenant's policy replaces the default. */
function inherit(defaults: Policy, own: Policy): Policy {
  const merged = { ...defaults, ...own };
  for (const section of ['limits', 'max_limits', 'tools', 'prices'] as const) {
    if (defaults[section] && own[section])
      Object.assign(merged, { [section]: { ...defaults[section], ...own[section] } });
  }
  return merged;
}

const merges = new WeakMap<Policy, { defaults: Policy; merged: Policy }>();

export const currentPolicy = (draft: Draft): Policy =>
  effectivePolicy(draft, draft.get('policies', String(settingsOf(draft).policy_version)).document);

export function effectivePolicy(draft: Draft, own: Policy): Policy {
  const defaults = draft.environment.platform.policy;
  const known = merges.get(own);
  if (known?.defaults === defaults) return known.merged;
  const merged = inherit(defaults, own);
  merges.set(own, { defaults, merged });
  return merged;
}

/** For events. The default's version is left out while it is still the built-in one. */
export function policyVersions(draft: Draft): { policy_version: number; default_policy_version: number | undefined } {
  const { policyVersion } = draft.environment.platform;
  return {
    policy_version: settingsOf(draft).policy_version,
    default_policy_version: policyVersion > 1 ? policyVersion : undefined,
  };
}
