import type { Destination } from '../api/notifications.ts';
import type { Policy } from '../api/policy.ts';
import type { BudgetRecord, CredentialRecord } from './records.ts';

/** No tenant can have this id. The platform's defaults, keys and events are stored under it. */
export const PLATFORM_ID = '_platform';

/** What every tenant inherits, at one revision. */
export interface Platform {
  revision: string;
  policyVersion: number;
  policy: Policy;
  budgets: BudgetRecord[];
  destinations: Destination[];
  keys: CredentialRecord[];
}
