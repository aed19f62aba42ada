// Where each operation lives over HTTP. The client shares this file, so it imports only types.
import type { Bursar, OperationName } from './operations.ts';

export const API_PREFIX = '/api/v1';

export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  creates?: true;
}

export const ROUTES: Record<OperationName, Route> = {
  createTenant: { method: 'POST', path: '/tenants', creates: true },
  putMember: { method: 'PUT', path: '/tenants/:tenant/members/:member' },
  removeMember: { method: 'DELETE', path: '/tenants/:tenant/members/:member' },
  createSignInLink: { method: 'POST', path: '/tenants/:tenant/members/:member/sign-in-links', creates: true },
  createKey: { method: 'POST', path: '/tenants/:tenant/keys', creates: true },
  revokeKey: { method: 'DELETE', path: '/tenants/:tenant/keys/:key_id' },
  putPolicy: { method: 'PUT', path: '/tenants/:tenant/policy' },
  putBudget: { method: 'PUT', path: '/tenants/:tenant/budgets/:name' },
  deleteBudget: { method: 'DELETE', path: '/tenants/:tenant/budgets/:name' },
  raiseBudget: { method: 'POST', path: '/tenants/:tenant/budgets/:name/raise' },
  freezeBudget: { method: 'POST', path: '/tenants/:tenant/budgets/:name/freeze' },
  freezeTenant: { method: 'POST', path: '/tenants/:tenant/freeze' },
  putDefaultPolicy: { method: 'PUT', path: '/platform/policy' },
  getDefaultPolicy: { method: 'GET', path: '/platform/policy' },
  putDefaultBudget: { method: 'PUT', path: '/platform/budgets/:name' },
  deleteDefaultBudget: { method: 'DELETE', path: '/platform/budgets/:name' },
  listDefaultBudgets: { method: 'GET', path: '/platform/budgets' },
  createPlatformKey: { method: 'POST', path: '/platform/keys', creates: true },
  revokePlatformKey: { method: 'DELETE', path: '/platform/keys/:key_id' },
  listPlatformEvents: { method: 'GET', path: '/platform/events' },
  signIn: { method: 'POST', path: '/sign-in' },
  signOut: { method: 'POST', path: '/sign-out' },
  whoAmI: { method: 'GET', path: '/me' },
  getPolicy: { method: 'GET', path: '/policy' },
  listBudgets: { method: 'GET', path: '/budgets' },
  listBalances: { method: 'GET', path: '/budgets/:name/balances' },
  startRun: { method: 'POST', path: '/runs', creates: true },
  listRuns: { method: 'GET', path: '/runs' },
  getRun: { method: 'GET', path: '/runs/:run_id' },
  cancelRun: { method: 'POST', path: '/runs/:run_id/cancel' },
  finishRun: { method: 'POST', path: '/runs/:run_id/finish' },
  reserve: { method: 'POST', path: '/runs/:run_id/reservations', creates: true },
  dryRun: { method: 'POST', path: '/runs/:run_id/dry-run' },
  listReservations: { method: 'GET', path: '/reservations' },
  getReservation: { method: 'GET', path: '/reservations/:reservation_id' },
  settle: { method: 'POST', path: '/reservations/:reservation_id/settle' },
  release: { method: 'POST', path: '/reservations/:reservation_id/release' },
  markUnknown: { method: 'POST', path: '/reservations/:reservation_id/unknown' },
  resolveReservation: { method: 'POST', path: '/reservations/:reservation_id/resolution' },
  propose: { method: 'POST', path: '/runs/:run_id/actions', creates: true },
  listActions: { method: 'GET', path: '/actions' },
  getAction: { method: 'GET', path: '/actions/:action_id' },
  decide: { method: 'POST', path: '/actions/:action_id/decision' },
  claim: { method: 'POST', path: '/actions/:action_id/claim' },
  reportOutcome: { method: 'POST', path: '/actions/:action_id/outcome' },
  resolveAction: { method: 'POST', path: '/actions/:action_id/resolution' },
  editAction: { method: 'POST', path: '/actions/:action_id/edit', creates: true },
  cancelAction: { method: 'POST', path: '/actions/:action_id/cancel' },
  listAgents: { method: 'GET', path: '/agents' },
  listMembers: { method: 'GET', path: '/members' },
  listKeys: { method: 'GET', path: '/keys' },
  listPolicyVersions: { method: 'GET', path: '/policy/versions' },
  getOverview: { method: 'GET', path: '/overview' },
  getToolReport: { method: 'GET', path: '/tool-report' },
  listTenants: { method: 'GET', path: '/tenants' },
  putDestination: { method: 'PUT', path: '/tenants/:tenant/destinations/:name' },
  deleteDestination: { method: 'DELETE', path: '/tenants/:tenant/destinations/:name' },
  testDestination: { method: 'POST', path: '/tenants/:tenant/destinations/:name/test', creates: true },
  listDestinations: { method: 'GET', path: '/destinations' },
  listDeliveries: { method: 'GET', path: '/deliveries' },
  putPlatformDestination: { method: 'PUT', path: '/platform/destinations/:name' },
  deletePlatformDestination: { method: 'DELETE', path: '/platform/destinations/:name' },
  listPlatformDestinations: { method: 'GET', path: '/platform/destinations' },
  listEvents: { method: 'GET', path: '/events' },
};

export const OPERATION_NAMES = Object.keys(ROUTES) as OperationName[];

export const pathParameters = (route: Route): string[] => route.path.match(/(?<=:)\w+/g) ?? [];

export const hasBody = (route: Route): boolean => route.method === 'POST' || route.method === 'PUT';

/** Builds the `Bursar` interface over one function that performs any operation. */
export function implementBursar(perform: (name: OperationName, request: object) => Promise<unknown>): Bursar {
  const methods = OPERATION_NAMES.map((name) => [name, (request: object = {}) => perform(name, request)]);
  return Object.fromEntries(methods) as Bursar;
}
