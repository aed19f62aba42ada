// The public types, shared by `bursar` and `bursar/client`.
export type { Action, ActionState, Claim, Outcome } from './actions.ts';
export type { Budget } from './budgets.ts';
export type { Caps } from './caps.ts';
export type { Event } from './events.ts';
export type { Delivery, Destination, Topic } from './notifications.ts';
export type { Overview, StageTotals, TenantSummary, ToolReport, ToolSummary } from './reports.ts';
export type { Bursar, OperationName, Output, Request } from './operations.ts';
export type { CodeStage, Limits, Policy, Stage, ToolPolicy } from './policy.ts';
export type { Problem, ProblemCode } from './problem.ts';
export type { Reservation, Usage } from './reservations.ts';
export type { Run, RunStatus } from './runs.ts';
export type { Identity, Member, Tenant } from './tenants.ts';
export type { Json, JsonObject, Labels, Page, Unit } from './values.ts';
