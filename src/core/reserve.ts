// Decides whether a run's call may go ahead, for real or as a dry run.
import type { Caps } from '../api/caps.ts';
import type { Input, Output } from '../api/operations.ts';
import { type ToolCode, admitTool, resolveTool } from './actions/tools.ts';
import { type Admission, admit, scopeOfRun } from './admission.ts';
import { type Amounts, statedAmounts, toQuantities, unitsOf } from '../api/amounts.ts';
import { capsOf } from './caps.ts';
import { addOne, countOf } from './counters.ts';
import type { Draft } from './draft.ts';
import type { Principal } from './identity.ts';
import { openHold } from './ledger.ts';
import { currentPolicy, policyVersions } from './policy.ts';
import { overridesFor, priceBound } from './prices/index.ts';
import type { RunRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, isRefusal, refuse } from './refusal.ts';
import { reservationView } from './reservations.ts';
import { checkDispatch, findRun } from './run-lifecycle.ts';
import { checkRetries } from './run-limits.ts';
import { SECOND_MS } from './time.ts';

const DEFAULT_TTL_SECONDS = 300;

type Call = Omit<Input<'reserve'>, 'idempotency_key'>;

interface Verdict {
  admission: Admission;
  caps: Caps | undefined;
  /** The counters that going ahead adds to. */
  attemptsId?: string | undefined;
  stepsId?: string | undefined;
}

function estimateOf(draft: Draft, call: Call, caps: Caps | undefined): Refusable<Amounts> {
  const stated = statedAmounts(call);
  const { model, input_tokens, max_output_tokens, service_tier } = call;
  if (model === undefined) {
    if ((input_tokens ?? max_output_tokens ?? service_tier) !== undefined) {
      return invalid('model', 'is required with input_tokens, max_output_tokens or service_tier');
    }
    return unitsOf(stated).length > 0 ? stated : invalid('usd', 'is required, unless a model or another unit is given');
  }
  if (stated.usd ?? stated.tokens) return invalid(stated.usd ? 'usd' : 'tokens', 'cannot be given with a model');
  if (input_tokens === undefined) return invalid('input_tokens', 'is required with a model');
  if (max_output_tokens === undefined) return invalid('max_output_tokens', 'is required with a model');
  // Only a caller who will apply the cap may be given the smaller hold.
  const outputTokens = Math.min(max_output_tokens, (call.accept_caps && caps?.max_output_tokens) || Infinity);
  const priced = { prices: currentPolicy(draft).prices, model, serviceTier: service_tier ?? null, atMs: draft.nowMs };
  const bound = priceBound(priced, input_tokens, outputTokens);
  return isRefusal(bound) ? bound : { ...stated, ...bound };
}

function noStepsLeft({ budgets: [budget] }: Caps): Refusal {
  const detail = `The budget "${budget}" is running low, and this run has made the last model call that it allows.`;
  return refuse('budget_exceeded', detail, { budget, unit: 'steps', remaining: 0, resets_at: null });
}

function assess(draft: Draft, run: RunRecord, call: Call): Refusable<Verdict> {
  const scope = scopeOfRun(draft, run);
  const caps = capsOf(draft, scope);
  const estimate = estimateOf(draft, call, caps);
  const admission = isRefusal(estimate) ? estimate : admit(draft, scope, estimate);
  if (isRefusal(admission)) return admission;
  const attemptsId = call.operation_id === undefined ? undefined : `attempts/${run.id}/${call.operation_id}`;
  const noRetries = attemptsId === undefined ? undefined : checkRetries(run, countOf(draft, attemptsId));
  if (noRetries) return noRetries;
  if (caps?.max_steps_remaining === undefined) return { admission, caps, attemptsId };

  // Counted for the whole tree, or a child run would start afresh.
  const stepsId = `steps/${run.root_id ?? run.id}`;
  const isStep = call.model !== undefined;
  const remaining = Math.max(0, caps.max_steps_remaining - countOf(draft, stepsId)) - Number(isStep);
  if (remaining < 0) return noStepsLeft(caps);
  return {
    admission,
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

  const { admission, caps, attemptsId, stepsId } = verdict;
  const attempt = attemptsId && addOne(draft, attemptsId);
  if (stepsId) addOne(draft, stepsId);
  const { model, service_tier, ttl_seconds = DEFAULT_TTL_SECONDS } = input;
  const prices = model === undefined ? null : overridesFor(currentPolicy(draft), model);
  const hold = openHold(draft, admission, {
    model,
    service_tier,
    prices,
    due_at_ms: draft.nowMs + ttl_seconds * SECOND_MS,
  });
  const view = reservationView(hold);
  draft.emit('reservation.reserved', hold, {
    reservation_id: hold.id,
    model,
    estimate: view.estimate,
    attempt,
    caps,
    ...policyVersions(draft),
  });
  return Object.assign(view, { decision: decisionOf(caps), caps });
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
  const run = checkDispatch(draft, principal, found);
  const assessIn = (open: RunRecord): Refusable<Verdict> =>
    tool === undefined ? assess(draft, open, input) : assessTool(draft, open, tool, code);
  const verdict = isRefusal(run) ? run : assessIn(run);
  if (isRefusal(verdict) && verdict.problem.code === 'invalid_request') return verdict;

  const answer: Output<'dryRun'> = isRefusal(verdict)
    ? { decision: 'DENY', problem: verdict.problem }
    : { decision: decisionOf(verdict.caps), caps: verdict.caps, estimate: toQuantities(verdict.admission.amounts) };
  const { problem, ...decided } = answer;
  draft.emit('request.dry_run', draft.subject, {
    ...decided,
    tool,
    model,
    code: problem?.code,
    reason: problem?.detail,
    ...policyVersions(draft),
  });
  return answer;
}
