import type { z } from 'zod';
import { actionOperations } from './actions.ts';
import { budgetOperations } from './budgets.ts';
import { eventOperations } from './events.ts';
import { notificationOperations } from './notifications.ts';
import { platformOperations } from './platform.ts';
import { reportOperations } from './reports.ts';
import { reservationOperations } from './reservations.ts';
import { runOperations } from './runs.ts';
import { tenantOperations } from './tenants.ts';

export const operations = {
  ...tenantOperations,
  ...budgetOperations,
  ...runOperations,
  ...reservationOperations,
  ...actionOperations,
  ...eventOperations,
  ...notificationOperations,
  ...reportOperations,
  ...platformOperations,
};

export type OperationName = keyof typeof operations;
/** What a caller passes: the path's parameters and the body or query, in one object. */
export type Request<Name extends OperationName> = z.input<(typeof operations)[Name]['input']>;
/** A request after validation, with its defaults. */
export type Input<Name extends OperationName> = z.output<(typeof operations)[Name]['input']>;
export type Output<Name extends OperationName> = z.output<(typeof operations)[Name]['output']>;

/** The one interface, in-process or remote. A refusal rejects with a `BursarError`. */
export type Bursar = {
  [Name in OperationName]: Record<string, never> extends Request<Name>
    ? (request?: Request<Name>) => Promise<Output<Name>>
    : (request: Request<Name>) => Promise<Output<Name>>;
};
