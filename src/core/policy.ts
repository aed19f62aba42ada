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

export const policyAt = (draft: Draft, version: number): Policy => draft.get('policies', String(version)).document;

export const currentPolicy = (draft: Draft): Policy => policyAt(draft, settingsOf(draft).policy_version);
