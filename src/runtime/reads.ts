// The operations that change nothing.
import type { Budget } from '../api/budgets.ts';
import type { Input, OperationName, Output } from '../api/operations.ts';
import type { Page } from '../api/values.ts';
import { actionView, findAction, maySeeSecrets } from '../core/actions/proposal.ts';
import { allBudgets, budgetBalancePrefix, budgetTerms, currentSpan, runBalanceId, usedView } from '../core/budgets.ts';
import { needs } from '../core/decide.ts';
import type { Draft } from '../core/draft.ts';
import { type Caller, type Permission, type Principal, authenticate, authorize, hasRole } from '../core/identity.ts';
import { currentPolicy, settingsOf } from '../core/policy.ts';
import type { BudgetRecord, RunRecord } from '../core/records.ts';
import { type Refusable, isRefusal, notFound } from '../core/refusal.ts';
import { findReservation, reservationView } from '../core/reservations.ts';
import type { CommandName } from '../core/rules.ts';
import { findRun } from '../core/run-lifecycle.ts';
import { agentPayloadId, runView } from '../core/runs.ts';
import { listBalances, listEvents, listNewest, sumBalances, toPage } from '../store/queries.ts';
import { type Snapshot, read } from '../store/reader.ts';
import type { Storage } from '../store/transaction.ts';

export type ReadName = Exclude<OperationName, CommandName>;

interface Read<Name extends ReadName> {
  by: Permission[];
  answer(snapshot: Snapshot, input: Input<Name>, principal: Principal): Promise<Refusable<Output<Name>>>;
}

const mapPage = <From, To>(page: Page<From>, view: (item: From) => To): Page<To> => ({
  items: page.items.map(view),
  next_cursor: page.next_cursor,
});

const currentPrefix = (draft: Draft, budget: BudgetRecord): string =>
  budgetBalancePrefix(budget, currentSpan(draft, budget));

export async function viewBudgets(snapshot: Snapshot, budgets: BudgetRecord[]): Promise<Budget[]> {
  const described = await snapshot.view((draft) =>
    budgets.map((budget) => ({ terms: budgetTerms(draft, budget), prefix: currentPrefix(draft, budget) })),
  );
  return Promise.all(
    described.map(async ({ terms, prefix }) => ({
      ...terms,
      ...usedView(terms.unit, await sumBalances(snapshot, prefix, terms.unit)),
    })),
  );
}

function outputOf(draft: Draft, principal: Principal, run: RunRecord): object | undefined {
  const maySee = principal.kind !== 'member' || principal.member.id === run.user_id || hasRole(principal, 'admin');
  const hasOutput = run.hosting !== null && run.status === 'succeeded';
  return maySee && hasOutput ? draft.find('payloads', agentPayloadId(run.id, 'output'))?.value : undefined;
}

const STAFF: Permission[] = ['member', 'service'];
const STAFF_AND_AGENTS: Permission[] = [...STAFF, 'host', 'run'];

export const READS: { [Name in ReadName]: Read<Name> } = {
  whoAmI: {
    by: STAFF,
    answer({ tenantId: tenant }, _input, principal) {
      const member = principal.kind === 'member' ? principal.member : undefined;
      const kind = member ? 'member' : 'service';
      return Promise.resolve({ tenant, kind, member: member?.id ?? null, roles: member?.roles ?? [] });
    },
  },
  getPolicy: {
    by: STAFF,
    answer: (snapshot) =>
      snapshot.view((draft) => ({ version: settingsOf(draft).policy_version, policy: currentPolicy(draft) })),
  },
  listBudgets: {
    by: STAFF,
    async answer(snapshot, { cursor = '', limit }) {
      const later = (await snapshot.view(allBudgets)).filter(({ id }) => id > cursor);
      const page = toPage(later, limit, ({ id }) => id);
      return { ...page, items: await viewBudgets(snapshot, page.items) };
    },
  },
  listBalances: {
    by: STAFF,
    async answer(snapshot, input) {
      const budget = (await snapshot.view(allBudgets)).find(({ id }) => id === input.name);
      if (!budget) return notFound('budget');
      const prefix = await snapshot.view((draft) => currentPrefix(draft, budget));
      return mapPage(await listBalances(snapshot, prefix, input), (balance) => ({
        value: balance.id.slice(prefix.length) || null,
        ...usedView(budget.unit, balance),
      }));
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
    async answer(snapshot, input) {
      const page = await listNewest(snapshot, 'runs', { status: input.status }, input);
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
    async answer(snapshot, { state, run_id, ...paging }, principal) {
      const page = await listNewest(snapshot, 'actions', { state, run_id }, paging);
      return snapshot.view((draft) => {
        const payloadIds = page.items.flatMap((action) =>
          maySeeSecrets(draft, principal, action) ? action.payload_ids : [],
        );
        draft.need('payloads', payloadIds);
        return mapPage(page, (action) => actionView(draft, principal, action));
      });
    },
  },
  listEvents: { by: STAFF, answer: listEvents },
};

export function performRead<Name extends ReadName>(
  storage: Storage,
  request: { name: Name; tenantId: string; caller: Caller; input: Input<Name> },
): Promise<Refusable<Output<Name>>> {
  const handler: Read<Name> = READS[request.name];
  return read(storage, request.tenantId, needs(request), async (snapshot) => {
    const principal = await snapshot.view((draft) => authenticate(draft, request.caller));
    if (isRefusal(principal)) return principal;
    return authorize(principal, handler.by) ?? handler.answer(snapshot, request.input, principal);
  });
}
