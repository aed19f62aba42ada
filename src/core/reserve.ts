// Decides whether a run's call may go ahead, for real or as a dry run.
import type { Caps } from '../api/caps.ts';
import type { Input, Output } from '../api/operations.ts';
import { type ToolCode, admitTool, resolveTool } from './actions/tools.ts';
import { type Scope, admit, scopeOfRun } from './admission.ts';
import { statedAmounts, toQuantities, unitsOf } from '../api/amounts.ts';
import { capsOf } from './caps.ts';
import { addOne, countOf } from './counters.ts';
import type { Draft } from './draft.ts';
import type { Principal } from './identity.ts';
import { openHold } from './ledger.ts';
import { type Call, type Sized, admitModelCall, checkNoModelFields } from './model-call.ts';
import { currentPolicy, policyVersions } from './policy.ts';
import { overridesFor } from './prices/index.ts';
import type { RunRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, isRefusal, refuse } from './refusal.ts';
import { reservationView } from './reservations.ts';
import { checkDispatch, findRun } from './run-lifecycle.ts';
import { checkRetries } from './run-limits.ts';
import { SECOND_MS } from './time.ts';

const DEFAULT_TTL_SECONDS = 300;

interface Verdict extends Sized {
  caps: Caps | undefined;
  /** The counters that going ahead adds to. */
  attemptsId?: string | undefined;
  stepsId?: string | undefined;
}

function admitStated(draft: Draft, scope: Scope, call: Call): Refusable<Sized> {
  const flaw = checkNoModelFields(call);
  if (flaw) return flaw;
  const stated = statedAmounts(call);
  if (unitsOf(stated).length === 0) return invalid('usd', 'is required, unless a model or another unit is given');
  const admission = admit(draft, scope, stated);
  return isRefusal(admission) ? admission : { admission };
}

function noStepsLeft({ budgets: [budget] }: Caps): Refusal {
  const detail = `The budget "${budget}" is running low, and this run has made the last model call that it allows.`;
  return refuse('budget_exceeded', detail, { budget, unit: 'steps', remaining: 0, resets_at: null });
}

/** An operation named after its first reservation did not count that one, which spares most calls a read. */
const uncounted = ({ operation_id }: Call): number => Number(operation_id?.startsWith('res_') === true);

function assess(draft: Draft, run: RunRecord, call: Call): Refusable<Verdict> {
  const scope = scopeOfRun(draft, run);
  const caps = capsOf(draft, scope);
  const { model } = call;
  const sized =
    model === undefined ? admitStated(draft, scope, call) : admitModelCall(draft, { run, scope, caps }, model, call);
  if (isRefusal(sized)) return sized;
  const attemptsId = call.operation_id === undefined ? undefined : `attempts/${run.id}/${call.operation_id}`;
  const noRetries =
    attemptsId === undefined ? undefined : checkRetries(run, countOf(draft, attemptsId) + uncounted(call));
  if (noRetries) return noRetries;
  if (caps?.max_steps_remaining === undefined) return { ...sized, caps, attemptsId };

  // Counted for the whole tree, or a child run would start afresh.
  const stepsId = `steps/${run.root_id ?? run.id}`;
  const isStep = model !== undefined;
  const remaining = Math.max(0, caps.max_steps_remaining - countOf(draft, stepsId)) - Number(isStep);
  if (remaining < 0) return noStepsLeft(caps);
  return {
    ...sized,
    caps: { ...caps, max_steps_remaining: remaining },
    attemptsId,
    stepsId: isStep ? stepsId : undefined,
  };
}

export const decisionOf = (caps: Caps | undefined): 'ALLOW' | 'ALLOW_WITH_CAPS' => (caps ? 'ALLOW_WITH_CAPS' : 'ALLOW');

export function reserve(draft: Draft, input: Input<'reserve'>, principal: Principal): Refusable<Output<'reserve'>> {
  const found = findRun(draft, principal, input.run_id);
  const run = isRefusal(found) ? found : checkDispatch(draft, principal, found);
  const verdict = isRefusal(run) ? run : assess(draft, run, input);
  if (isRefusal(verdict)) return verdict;

  const { admission, caps, fitted, hosted, attemptsId, stepsId } = verdict;
  const attempt = attemptsId && addOne(draft, attemptsId) + uncounted(input);
  if (stepsId) addOne(draft, stepsId);
  const { model, service_tier, ttl_seconds = DEFAULT_TTL_SECONDS } = input;
  const prices = model === undefined ? null : overridesFor(currentPolicy(draft), model);
  const hold = openHold(draft, admission, {
    model,
    service_tier,
    prices,
    hosted,
    due_at_ms: draft.nowMs + ttl_seconds * SECOND_MS,
  });
  const view = reservationView(hold);
  draft.emit('reservation.reserved', hold, {
    reservation_id: hold.id,
    model,
    estimate: view.estimate,
    attempt,
    caps,
    fitted,
    hosted_tools: hosted && Object.keys(hosted.costs),
    ...policyVersions(draft),
  });
  return Object.assign(view, { decision: decisionOf(caps), caps, fitted });
}

type DryRun = Input<'dryRun'> & { code?: ToolCode | undefined };

function assessTool(draft: Draft, run: RunRecord, name: string, code: ToolCode | undefined): Refusable<Verdict> {
  const tool = resolveTool(draft, run, name, code);
  const admission = isRefusal(tool) ? tool : admitTool(draft, run, tool, '1');
  return isRefusal(admission) ? admission : { admission, caps: capsOf(draft, admission.scope) };
}

export function dryRun(draft: Draft, input: DryRun, principal: Principal): Refusable<Output<'dryRun'>> {
  const found = findRun(draft, principal, input.run_id);
  if (isRefusal(found)) return found;
  const { tool, code, model } = input;
  if (tool !== undefined && (model !== undefined || unitsOf(statedAmounts(input)).length > 0)) {
    return invalid('tool', 'cannot be given with a model or an amount');
  }
  const flaw = tool === undefined ? undefined : checkNoModelFields(input);
  if (flaw) return flaw;
  const run = checkDispatch(draft, principal, found);
  const assessIn = (open: RunRecord): Refusable<Verdict> =>
    tool === undefined ? assess(draft, open, input) : assessTool(draft, open, tool, code);
  const verdict = isRefusal(run) ? run : assessIn(run);
  if (isRefusal(verdict) && verdict.problem.code === 'invalid_request') return verdict;

  const answer: Output<'dryRun'> = isRefusal(verdict)
    ? { decision: 'DENY', problem: verdict.problem }
    : {
        decision: decisionOf(verdict.caps),
        caps: verdict.caps,
        fitted: verdict.fitted,
        estimate: toQuantities(verdict.admission.amounts),
      };
  const { problem, ...decided } = answer;
  draft.emit('request.dry_run', draft.subject, {
    ...decided,
    tool,
    model,
    hosted_tools: input.hosted_tools,
    code: problem?.code,
    reason: problem?.detail,
    ...policyVersions(draft),
  });
  return answer;
}
