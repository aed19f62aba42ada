// Every command: who may send it, and the rule that decides it.
import type { ProblemFacts } from '../api/problem.ts';
import { createKey, createPlatformKey, putMember, removeMember, revokeKey } from './access.ts';
import { claim, replayClaim } from './actions/claim.ts';
import { decideAction } from './actions/decision.ts';
import { cancelAction, editAction } from './actions/edit.ts';
import { callTool } from './actions/gateway-call.ts';
import { tickAction } from './actions/lapse.ts';
import { noteLateNews, reportOutcome, resolveAction } from './actions/outcome.ts';
import { replayProposal, propose } from './actions/propose.ts';
import { createTenant, deleteBudget, putBudget, putPolicy } from './configuration.ts';
import { freezeBudget, freezeTenant, raiseBudget } from './controls.ts';
import {
  cyclesCommit,
  cyclesDecide,
  cyclesExtend,
  cyclesRecord,
  cyclesRelease,
  cyclesReserve,
  withTimeLeft,
} from './cycles/commands.ts';
import type { Draft } from './draft.ts';
import { endLease, renewLease, takeLease, tickRun } from './hosting.ts';
import type { Permission, Principal } from './identity.ts';
import {
  deleteDestination,
  endDelivery,
  putDestination,
  startDelivery,
  testDestination,
  tickDelivery,
} from './notifications.ts';
import type { TimedTable } from './records.ts';
import { type Refusable, type Refusal, refuse } from './refusal.ts';
import { expireReservation, markUnknown, release, resolveReservation, settle } from './reservations.ts';
import { dryRun, reserve } from './reserve.ts';
import { haltRestored, noteRestore } from './restore.ts';
import { cancelRun, finishRun, startRun } from './runs.ts';
import { createEmailLink, createSignInLink, openSession, signIn, signOut } from './sessions.ts';

export interface Rule<Input, Result> {
  by: Permission[];
  apply(draft: Draft, input: Input, principal: Principal): Refusable<Result>;
  /** Its answer holds a token or a private payload, so a copy for repeats is kept encrypted. */
  secret?: true;
  /** It stops or accounts for work, so a full queue still takes it. */
  brake?: true;
  /** It notifies nobody. */
  quiet?: true;
  /** A denial leaves its idempotency key unused, as the Cycles protocol asks. */
  forgetsDenials?: true;
  /** Updates or refuses a repeat whose first answer may no longer be true. */
  replay?(draft: Draft, input: Input, first: Result): Refusable<Result>;
  /** Names what a key first made, for a backend that repeats the key with another body. */
  pointTo?: (first: Result) => ProblemFacts;
}

const rule = <Input, Result>(
  by: Permission[],
  apply: (draft: Draft, input: Input, principal: Principal) => Refusable<Result>,
  traits?: Omit<Rule<NoInfer<Input>, NoInfer<Result>>, 'by' | 'apply'>,
): Rule<Input, Result> => ({ by, apply, ...traits });

/** Lets time act on a record, if it is still due. */
function tick(draft: Draft, { table, id }: { table: TimedTable; id: string }): null {
  if (draft.nowMs < (draft.get(table, id).due_at_ms ?? Infinity)) return null;
  if (table === 'runs') tickRun(draft, draft.get(table, id));
  else if (table === 'deliveries') tickDelivery(draft, draft.get(table, id));
  else if (table === 'actions') tickAction(draft, draft.get(table, id));
  else expireReservation(draft, draft.get(table, id));
  return null;
}

function notePayloadKey(draft: Draft, { change, key_id }: { change: 'changed' | 'retired'; key_id: string }): null {
  draft.emit(`payload_key.${change}`, {}, { key_id });
  return null;
}

const ADMINS: Permission[] = ['admin', 'role:admin'];
const BACKENDS: Permission[] = ['service', 'host'];
const SPENDERS: Permission[] = [...BACKENDS, 'gateway'];

export const RULES = {
  createTenant: rule(['admin', 'platform'], createTenant),
  putPolicy: rule(ADMINS, putPolicy),
  putBudget: rule(ADMINS, putBudget),
  deleteBudget: rule(ADMINS, deleteBudget),
  raiseBudget: rule(ADMINS, raiseBudget),
  freezeBudget: rule(ADMINS, freezeBudget, { brake: true }),
  freezeTenant: rule([...ADMINS, 'owner'], freezeTenant, { brake: true }),
  putMember: rule([...ADMINS, 'platform'], putMember, { brake: true }),
  removeMember: rule([...ADMINS, 'platform'], removeMember, { brake: true }),
  createKey: rule(ADMINS, createKey, { secret: true }),
  revokeKey: rule(ADMINS, revokeKey, { brake: true }),
  createSignInLink: rule(ADMINS, createSignInLink, { secret: true }),
  signIn: rule(['link'], signIn, {
    secret: true,
    replay: () => refuse('idempotency_mismatch', 'A sign-in cannot be repeated.'),
  }),
  signOut: rule(['member'], signOut),
  createEmailLink: rule(['system'], createEmailLink),
  openSession: rule(['system'], openSession),

  putDestination: rule(ADMINS, putDestination),
  deleteDestination: rule(ADMINS, deleteDestination),
  testDestination: rule(ADMINS, testDestination),
  putPlatformDestination: rule(['admin'], putDestination),
  deletePlatformDestination: rule(['admin'], deleteDestination),
  startDelivery: rule(['system'], startDelivery),
  endDelivery: rule(['system'], endDelivery),

  putDefaultPolicy: rule(['admin'], putPolicy),
  putDefaultBudget: rule(['admin'], putBudget),
  deleteDefaultBudget: rule(['admin'], deleteBudget),
  createPlatformKey: rule(['admin'], createPlatformKey, { secret: true }),
  revokePlatformKey: rule(['admin'], revokeKey, { brake: true }),

  startRun: rule([...BACKENDS, 'role:operator'], startRun, { secret: true }),
  cancelRun: rule([...BACKENDS, 'role:operator', 'role:admin'], cancelRun, { brake: true }),
  finishRun: rule(BACKENDS, finishRun, { brake: true }),

  reserve: rule(SPENDERS, reserve),
  dryRun: rule(BACKENDS, dryRun),
  settle: rule(SPENDERS, settle, { brake: true }),
  release: rule(SPENDERS, release, { brake: true }),
  markUnknown: rule(SPENDERS, markUnknown, { brake: true }),
  resolveReservation: rule(['role:admin'], resolveReservation),

  propose: rule([...BACKENDS, 'run'], propose, {
    secret: true,
    replay: replayProposal,
    pointTo: ({ id }) => ({ action_id: id }),
  }),
  callTool: rule(['run'], callTool),
  decide: rule(['member'], decideAction, { secret: true }),
  editAction: rule(['member'], editAction, { secret: true }),
  cancelAction: rule(['member', 'service', 'system'], cancelAction, { secret: true, brake: true }),
  claim: rule([...BACKENDS, 'system'], claim, { secret: true, replay: replayClaim }),
  reportOutcome: rule([...BACKENDS, 'system'], reportOutcome, { secret: true, brake: true }),
  resolveAction: rule(['role:admin'], resolveAction, { secret: true }),
  noteLateNews: rule(['system'], noteLateNews),

  cyclesDecide: rule(['service'], cyclesDecide, { forgetsDenials: true }),
  cyclesReserve: rule(['service'], cyclesReserve, { forgetsDenials: true, replay: withTimeLeft }),
  cyclesCommit: rule(['service'], cyclesCommit, { forgetsDenials: true, brake: true }),
  cyclesRelease: rule(['service'], cyclesRelease, { forgetsDenials: true, brake: true }),
  cyclesExtend: rule(['service'], cyclesExtend, { forgetsDenials: true, brake: true, replay: withTimeLeft }),
  cyclesRecord: rule(['service'], cyclesRecord, { forgetsDenials: true, brake: true }),

  // A restore may be a rehearsal, and its receivers the real ones.
  noteRestore: rule(['system'], noteRestore, { quiet: true }),
  haltRestored: rule(['system'], haltRestored, { quiet: true }),
  notePayloadKey: rule(['system'], notePayloadKey),

  takeLease: rule(['system'], takeLease),
  renewLease: rule(['system'], renewLease, { brake: true }),
  endLease: rule(['system'], endLease, { brake: true }),
  tick: rule(['system'], tick),
};

export type CommandName = keyof typeof RULES;
export type CommandInput<Name extends CommandName> = Parameters<(typeof RULES)[Name]['apply']>[1];
export type CommandResult<Name extends CommandName> = Exclude<ReturnType<(typeof RULES)[Name]['apply']>, Refusal>;
