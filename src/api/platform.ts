// What is set once for every tenant. It is kept like a tenant's own settings, under a reserved id.
import { z } from 'zod';
import { BudgetTerms, budgetOperations } from './budgets.ts';
import { eventOperations } from './events.ts';
import { Policy } from './policy.ts';
import { tenantOperations } from './tenants.ts';
import { Id, idempotent } from './values.ts';

export const platformOperations = {
  putDefaultPolicy: {
    ...tenantOperations.putPolicy,
    summary: 'Replace the policy that tenants inherit',
    input: Policy,
  },
  getDefaultPolicy: { ...tenantOperations.getPolicy, summary: 'Read the policy that tenants inherit' },
  putDefaultBudget: { ...budgetOperations.putBudget, summary: 'Give every tenant a budget', input: BudgetTerms },
  deleteDefaultBudget: {
    ...budgetOperations.deleteBudget,
    summary: 'Delete a budget that tenants inherit',
    input: z.strictObject({ name: Id }),
  },
  listDefaultBudgets: { ...budgetOperations.listBudgets, summary: 'List the budgets that tenants inherit' },
  createPlatformKey: {
    ...tenantOperations.createKey,
    summary: 'Mint a key that acts as a service key in any tenant',
    input: z.strictObject(idempotent),
  },
  revokePlatformKey: {
    ...tenantOperations.revokeKey,
    summary: 'Revoke a platform key',
    input: z.strictObject({ key_id: Id }),
  },
  listPlatformEvents: { ...eventOperations.listEvents, summary: 'List changes to the defaults and platform keys' },
};
