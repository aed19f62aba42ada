// The operations that change nothing.
import type { CyclesInput, CyclesName } from '../api/cycles.ts';
import type { Input, OperationName, Output } from '../api/operations.ts';
import { actionView, findAction, maySeeSecrets } from '../core/actions/proposal.ts';
import { toQuantity } from '../api/amounts.ts';
import {
  allBudgets,
  allowanceOf,
  budgetView,
  findBudget,
  runBalanceId,
  totalBalanceId,
  usedView,
} from '../core/budgets.ts';
import { enter, needs } from '../core/decide.ts';
import type { Draft } from '../core/draft.ts';
import { type Caller, type Permission, type Principal, authorize, hasRole } from '../core/identity.ts';
import type { RunRecord } from '../core/records.ts';
import { type Refusable, isRefusal, notFound } from '../core/refusal.ts';
import { findReservation, reservationView } from '../core/reservations.ts';
import type { CommandName } from '../core/rules.ts';
import { isOpen } from '../core/run-clock.ts';
import { findRun } from '../core/run-lifecycle.ts';
import { agentPayloadId, runView } from '../core/runs.ts';
import { listEvents } from '../store/event-search.ts';
import { listActionRecords, listAllowanceValues, listNewest } from '../store/queries.ts';
import { mapPage, toPage } from '../store/query-builder.ts';
import { type Snapshot, readInTurn } from '../store/reader.ts';
import type { Storage } from '../store/transaction.ts';
import { cyclesBalances, cyclesGet, cyclesList } from './cycles-reads.ts';
import {
  getPolicy,
  listDeliveries,
  listDestinations,
  listKeys,
  listMembers,
  listPolicyVersions,
  whoAmI,
} from './directory-reads.ts';
import { getOverview } from './reports.ts';
import { getToolReport } from './tool-report.ts';

export type ReadName = Exclude<OperationName | CyclesName, CommandName | 'listTenants' | 'listAgents'>;
type ReadInput<Name extends ReadName> = Name extends OperationName
  ? Input<Name>
  : Name extends CyclesName
    ? CyclesInput<Name>
    : never;
type ReadOutput<Name extends ReadName> = Name extends OperationName ? Output<Name> : object;

interface Read<Name extends ReadName> {
  by: Permission[];
  answer: (snapshot: Snapshot, input: ReadInput<Name>, principal: Principal) => Promise<Refusable<ReadOutput<Name>>>;
}

function outputOf(draft: Draft, principal: Principal, run: RunRecord): object | undefined {
  const maySee = principal.kind !== 'member' || principal.member.id === run.user_id || hasRole(principal, 'admin');
  if (run.hosting === null || isOpen(run)) return undefined;
  const kept = draft.find('payloads', agentPayloadId(run.id, run.status === 'succeeded' ? 'output' : 'input'));
  if (!kept) return { details_deleted: true };
  return maySee && run.status === 'succeeded' ? kept.value : undefined;
}

const STAFF: Permission[] = ['member', 'service'];
const STAFF_AND_AGENTS: Permission[] = [...STAFF, 'host', 'run'];

const ADMINS: Permission[] = ['admin', 'role:admin'];
const STAFF_AND_ADMIN: Permission[] = [...STAFF, 'admin'];

const listBudgets: Read<'listBudgets'>['answer'] = (snapshot, { cursor = '', limit }) =>
  snapshot.view((draft) => {
    const later = allBudgets(draft)
      .filter(({ id }) => id > cursor)
      .sort((a, b) => (a.id < b.id ? -1 : 1));
    const page = toPage(later, limit, ({ id }) => id);
    draft.need(
      'balances',
      page.items.map((budget) => totalBalanceId(draft, budget)),
    );
    return mapPage(page, (budget) => budgetView(draft, budget));
  });

export const READS: { [Name in ReadName]: Read<Name> } = {
  whoAmI: { by: STAFF, answer: whoAmI },
  listMembers: { by: STAFF_AND_ADMIN, answer: listMembers },
  listKeys: { by: ADMINS, answer: listKeys },
  listPolicyVersions: { by: STAFF_AND_ADMIN, answer: listPolicyVersions },
  listDestinations: { by: ADMINS, answer: listDestinations },
  listPlatformDestinations: { by: ['admin'], answer: listDestinations },
  listDeliveries: { by: ADMINS, answer: listDeliveries },
  getOverview: { by: STAFF_AND_ADMIN, answer: getOverview },
  getToolReport: { by: STAFF_AND_ADMIN, answer: getToolReport },
  getPolicy: { by: STAFF_AND_ADMIN, answer: getPolicy },
  getDefaultPolicy: { by: ['admin'], answer: getPolicy },
  listBudgets: { by: STAFF_AND_ADMIN, answer: listBudgets },
  listDefaultBudgets: { by: ['admin'], answer: listBudgets },
  listBalances: {
    by: STAFF_AND_ADMIN,
    async answer(snapshot, { name, cursor, limit }) {
      const budget = await snapshot.view((draft) => findBudget(draft, name));
      if (!budget) return notFound('budget');
      // A cursor has a first character of its own, since a value may be empty.
      const page = toPage(
        await listAllowanceValues(snapshot, budget, cursor?.slice(1), limit + 1),
        limit,
        (value) => `=${value}`,
      );
      return snapshot.view((draft) => {
        draft.need(
          'balances',
          page.items.map((value) => allowanceOf(draft, budget, value).balanceId),
        );
        return mapPage(page, (value) => {
          const { unit, limit: allowed, balanceId } = allowanceOf(draft, budget, value);
          return {
            value: value || null,
            limit: toQuantity(unit, allowed),
            ...usedView(unit, draft.find('balances', balanceId)),
          };
        });
      });
    },
  },
  getRun: {
    by: STAFF_AND_AGENTS,
    answer: (snapshot, input, principal) =>
      snapshot.view((draft) => {
        const run = findRun(draft, principal, input.run_id);
        return isRefusal(run) ? run : { ...runView(draft, run), ...outputOf(draft, principal, run) };
      }),
  },
  listRuns: {
    by: STAFF,
    async answer(snapshot, { status, agent, user, root_id, ...paging }) {
      const page = await listNewest(snapshot, 'runs', { status, agent, user_id: user, root_id }, paging);
      const balanceIds = page.items.map(({ id }) => runBalanceId(id));
      return snapshot.view((draft) => {
        draft.need('balances', balanceIds);
        return mapPage(page, (run) => runView(draft, run));
      });
    },
  },
  getReservation: {
    by: [...STAFF, 'host'],
    answer: (snapshot, input, principal) =>
      snapshot.view((draft) => {
        const reservation = findReservation(draft, principal, input.reservation_id);
        return isRefusal(reservation) ? reservation : reservationView(reservation);
      }),
  },
  listReservations: {
    by: STAFF,
    answer: async (snapshot, { state, run_id, ...paging }) =>
      mapPage(await listNewest(snapshot, 'reservations', { state, run_id }, paging), reservationView),
  },
  getAction: {
    by: STAFF_AND_AGENTS,
    answer: (snapshot, input, principal) =>
      snapshot.view((draft) => {
        const action = findAction(draft, principal, input.action_id);
        return isRefusal(action) ? action : actionView(draft, principal, action);
      }),
  },
  listActions: {
    by: STAFF,
    async answer(snapshot, input, principal) {
      const page = await listActionRecords(snapshot, input);
      return snapshot.view((draft) => {
        const payloadIds = page.items.flatMap((action) =>
          maySeeSecrets(draft, principal, action) ? action.payload_ids : [],
        );
        draft.need('payloads', payloadIds);
        return mapPage(page, (action) => actionView(draft, principal, action));
      });
    },
  },
  listEvents: { by: STAFF_AND_ADMIN, answer: listEvents },
  listPlatformEvents: { by: ['admin'], answer: listEvents },
  cyclesGet: { by: ['service'], answer: cyclesGet },
  cyclesList: { by: ['service'], answer: cyclesList },
  cyclesBalances: { by: ['service'], answer: cyclesBalances },
};

export function performRead<Name extends ReadName>(
  storage: Storage,
  request: { name: Name; tenantId: string; caller: Caller; input: ReadInput<Name> },
): Promise<Refusable<ReadOutput<Name>>> {
  const handler: Read<Name> = READS[request.name];
  return readInTurn(storage, request.tenantId, needs(request), async (snapshot) => {
    const principal = await snapshot.view((draft) => enter(draft, request.caller));
    if (isRefusal(principal)) return principal;
    return authorize(principal, handler.by) ?? handler.answer(snapshot, request.input, principal);
  });
}

/** Runs a pure check as the caller, who must be one of `by`. */
export function viewAs<Result>(
  storage: Storage,
  request: { tenantId: string; caller: Caller; input: unknown },
  by: Permission[],
  check: (draft: Draft, principal: Principal) => Refusable<Result>,
): Promise<Refusable<Result>> {
  return readInTurn(storage, request.tenantId, needs(request), (snapshot) =>
    snapshot.view((draft) => {
      const principal = enter(draft, request.caller);
      return isRefusal(principal) ? principal : (authorize(principal, by) ?? check(draft, principal));
    }),
  );
}
